"""Under the dashboard a job writes to a pipe, where it would have had the user's terminal. This makes up for that."""

from __future__ import annotations

import os
import sys

from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.importing import import_apart_from_project


def _keep_relay(device: int, inode: int, relay_command: str) -> None:
    """The script's folder is not on the path yet, so these modules are forgotten in case it has its own."""
    borrowed = {"fcntl", "termios"} - set(sys.modules)
    keeper = import_apart_from_project("dltui.probe.job.relay_keeper")
    for name in borrowed:
        sys.modules.pop(name, None)
    keeper.keep_from_inside(device, inode, relay_command)


def write_as_to_a_terminal(description: str) -> None:
    """`description` is the output pipe's device and inode, and the terminal's columns and rows."""
    device, inode, columns, rows = map(int, description.split())
    if relay_command := os.environ.get("DLTUI_RELAY"):  # `protocol.wire` names it, but would import `json`
        _keep_relay(device, inode, relay_command)
    real_size = os.get_terminal_size

    def is_the_pipe(descriptor: int) -> bool:
        with ignoring(OSError):
            found = os.fstat(descriptor)
            return (found.st_dev, found.st_ino) == (device, inode)
        return False

    def get_terminal_size(fd: int = 1, /) -> os.terminal_size:
        if not is_the_pipe(fd):
            return real_size(fd)
        return os.terminal_size((columns, rows))

    if is_the_pipe(1) or is_the_pipe(2):
        os.get_terminal_size = get_terminal_size
    # Lines that wait in a buffer would not show on the dashboard, and would be lost if the job were killed.
    if is_the_pipe(1) and hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(line_buffering=True)
