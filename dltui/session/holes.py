"""NUL bytes in a log that grows.

NFS may show a file's new size before its new bytes, which then read as NULs for a while. So a reader waits at such a
hole. If it lasts, the reader goes on past it as past damage, and begins again should the hole ever be filled.
"""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from dltui.session.engines import is_being_written
from dltui.session.log import last_event

PATIENCE_S = 10
_NEWEST_BYTES = 1 << 20  # A hole further from the end than this is not waited at.
_GROWING_S = 60
_MOST_WATCHED = 16


def _may_be_growing(log: Path) -> bool:
    if is_being_written(log):
        return True
    return time.time() - log.stat().st_mtime < _GROWING_S and last_event(log).get("type") != "closed"


def _is_filled(path: Path, offset: int) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(offset)
        return file.read(1) not in (b"\0", b"")
    return False


class Holes:
    """Those of one machine's event log and of its recent parts."""

    def __init__(self, log: Path) -> None:
        self.is_waiting = False
        self._log = log
        self._passed: list[tuple[Path, int]] = []
        self._seen = log, 0, 0.0
        """A file, its size and when it had that. Every hole below that size is at least so old."""

    def waits_at(self, path: Path, offset: int) -> bool:
        """Whether to stop before the NUL at that offset, and try again at the next reading."""
        size, now = path.stat().st_size, time.monotonic()
        if path != self._seen[0] or offset >= self._seen[1]:
            self._seen = path, size, now
        is_new = size - offset <= _NEWEST_BYTES and now - self._seen[2] < PATIENCE_S
        self.is_waiting = is_new and _may_be_growing(self._log)
        if not self.is_waiting and (path, offset) not in self._passed:
            self._passed = [*self._passed[1 - _MOST_WATCHED :], (path, offset)]
        return self.is_waiting

    @property
    def may_yet_be_filled(self) -> bool:
        """A state that lacks what they hide must not be saved."""
        return bool(self._passed) and _may_be_growing(self._log)

    def forget_filled(self) -> bool:
        """Whether any hole that was passed has been filled since."""
        left = [hole for hole in self._passed if not _is_filled(*hole)]
        were_filled, self._passed = len(left) < len(self._passed), left
        return were_filled
