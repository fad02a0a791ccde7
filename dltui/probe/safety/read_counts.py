"""The kernel's count of the bytes that were read, without those that the probe has read itself."""

from __future__ import annotations

import os
import threading

from dltui.probe.safety.faults import ignoring


class _OwnReads(threading.local):
    bytes = 0


own_reads = _OwnReads()
"""What this thread has read of /proc for the probe. The kernel counts that among the thread's reads."""


def bytes_read(whose: str = "thread-self") -> int | None:
    """By system calls, from the page cache too. A socket's `recv` and mapped files are not among them."""
    with ignoring(OSError, ValueError, IndexError):
        descriptor = os.open(f"/proc/{whose}/io", os.O_RDONLY)
        try:
            text = os.read(descriptor, 32)
        finally:
            os.close(descriptor)
        read = int(text.split()[1]) - own_reads.bytes
        own_reads.bytes += len(text)
        return read
    return None
