"""Writing lines into a log that the job shares, and that may block."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
import termios
from collections.abc import Sequence
from concurrent.futures import Future, wait

from dltui.engine.client.launch import signals_blocked
from dltui.model.waiting import in_thread

_MOST_WAITING = 8


def _is_filling_up(descriptor: int) -> bool:
    """The rest of a pipe that nobody empties is left to the job, which would wait once it was full."""
    with contextlib.suppress(OSError):  # It is not a pipe.
        capacity = fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ)
        (unread,) = struct.unpack("i", fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
        return bool(unread > capacity // 2)
    return False


class BatchLog:
    """Threads do the writing, since the job's own writes would fail if the descriptor were made non-blocking."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._writes: Sequence[Future[int]] = ()

    def say(self, text: str) -> None:
        """It never waits. The line is dropped if the log does not keep up."""
        self._writes = [each for each in self._writes if not each.done()]
        if len(self._writes) >= _MOST_WAITING or _is_filling_up(self._descriptor):
            return
        line = f"dltui: {text}\n".encode(errors="replace")
        with contextlib.suppress(RuntimeError), signals_blocked():
            self._writes = [*self._writes, in_thread(lambda: os.write(self._descriptor, line))]

    def flush(self, patience_s: float) -> None:
        wait(self._writes, patience_s)
