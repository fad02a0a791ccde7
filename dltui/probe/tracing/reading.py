"""Which file has just been opened. That comes from /proc, and touches no storage."""

from __future__ import annotations

import os

from dltui.probe.safety.faults import ignoring


def next_descriptor() -> int | None:
    """The number that the next file to be opened will get."""
    with ignoring(OSError):
        descriptor = os.open(os.devnull, os.O_RDONLY)
        os.close(descriptor)
        return descriptor
    return None


def file_at(descriptor: int | None) -> str | None:
    with ignoring(OSError):
        path = os.readlink(f"/proc/self/fd/{descriptor}")
        if path.startswith(os.sep) and not path.startswith(("/proc/", "/sys/")):
            return path
    return None
