"""What the calling thread has read, and which file it has just opened. Both come from /proc, and touch no storage."""

from __future__ import annotations

import os

from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.mapped import own_reads

_COUNTERS = "/proc/thread-self/io"


class BytesRead:
    """By system calls, from the page cache too. Mapped files and sockets' `recv` are not counted."""

    def so_far(self) -> int | None:
        with ignoring(OSError, ValueError, IndexError):
            descriptor = os.open(_COUNTERS, os.O_RDONLY)
            try:
                text = os.read(descriptor, 64)
            finally:
                os.close(descriptor)
            read = int(text.split()[1]) - own_reads.bytes
            own_reads.bytes += len(text)
            return read
        return None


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
