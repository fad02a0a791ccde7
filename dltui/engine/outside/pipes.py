"""The pipes between a trainer and its workers, and how much lies in them. Nothing is ever taken out."""

from __future__ import annotations

import array
import contextlib
import fcntl
import os
import termios
from collections.abc import Sequence
from typing import NamedTuple

from dltui.engine.system import procfs


class Pipe(NamedTuple):
    pid: int
    descriptor: int
    inode: int

    @property
    def path(self) -> str:
        return f"/proc/{self.pid}/fd/{self.descriptor}"

    def backlog(self) -> int | None:
        """The unread bytes. The job may have reused the number, so only what is known to be this pipe is opened."""
        try:
            handle = os.open(self.path, os.O_PATH)
            try:
                if os.fstat(handle).st_ino != self.inode or os.readlink(f"/proc/self/fd/{handle}")[:5] != "pipe:":
                    return None
                amount = array.array("i", [0])
                reader = os.open(f"/proc/self/fd/{handle}", os.O_RDONLY | os.O_NONBLOCK)
                try:
                    fcntl.ioctl(reader, termios.FIONREAD, amount)
                finally:
                    os.close(reader)
            finally:
                os.close(handle)
        except OSError:
            return None
        return amount[0]

    def last_changed(self) -> int:
        """When it was made; on older kernels, when it was last written to."""
        with contextlib.suppress(OSError):
            return os.stat(self.path).st_ctime_ns
        return 0


def pipes_of(trainer: int, workers: Sequence[int], earlier: Sequence[Pipe]) -> tuple[Pipe | None, dict[int, Pipe]]:
    """The pipe that brings the results, and each worker's for its indices. `earlier` are other loaders'.

    A worker has its own and that of the results. A forked one also has all that were made before it.
    """
    known, own = {pipe.inode for pipe in earlier}, procfs.queue_pipes(trainer)
    results, indices = None, dict[int, Pipe]()
    for worker in workers:
        inodes = (procfs.queue_pipes(worker).keys() & own.keys()) - known
        known |= inodes
        new = sorted(
            (Pipe(trainer, own[inode], inode) for inode in inodes), key=lambda pipe: (pipe.last_changed(), pipe)
        )
        if not indices and len(new) > 1:
            results, indices[worker] = sorted(new[-2:])
        elif indices and len(new) == 1:
            indices[worker] = new[0]
    return results, indices
