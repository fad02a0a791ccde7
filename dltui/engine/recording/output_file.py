"""The file that keeps a job's output. It stays within its share of the disk by leaving out the middle."""

from __future__ import annotations

import errno
import os
from pathlib import Path

from dltui.session.budget import MIB, free_bytes, output_budget

# A shortened file keeps these shares of its limit.
_START_SHARE = 1 / 8
_END_SHARE = 1 / 2


def left_out(what: str) -> bytes:
    return f"(dltui left out {what})\n".encode()


def _from_a_lines_start(data: bytes) -> bytes:
    return data[data.find(b"\n", 0, len(data) // 2) + 1 :]


class OutputFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._largest = 0

    def append(self, data: bytes, is_last_chance: bool) -> bool:
        """Returns whether older output had to go. After an OSError, the same data can be tried again.

        A full disk may be freed again, so only the job's last words take the place of what is stored there.
        """
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        file = self._descriptor
        size, free = os.fstat(file).st_size, free_bytes(file)
        self._largest = max(self._largest, size)
        limit = max(output_budget(free + size), self._largest)
        try:
            if size + len(data) <= limit:
                _write_from(file, size, data)
                return False
            if free < MIB and not is_last_chance:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError:
            os.ftruncate(file, size)
            if not is_last_chance:
                raise
            limit = size
        _shorten(file, size, data, limit)
        return True


def _shorten(file: int, size: int, data: bytes, limit: int) -> None:
    """In place, so that it needs no more room."""
    start = os.pread(file, int(limit * _START_SHARE), 0).rfind(b"\n") + 1
    room = int(limit * _END_SHARE)
    if not room:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    old = max(0, min(room - len(data), size - start))
    end = _from_a_lines_start(os.pread(file, old, size - old) + data[-room:])
    kept = left_out("output here, to keep this file within its share of the disk") + end
    _write_from(file, start, kept)
    os.ftruncate(file, start + len(kept))


def _write_from(file: int, offset: int, data: bytes) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(file, data[done:], offset + done)
