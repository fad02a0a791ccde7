"""Old files that code opens for writing without meaning to replace them: logs, locks and databases."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from dltui.guard import processes
from dltui.guard.made_files import TIME_TO_OPEN_S

LARGEST_COPY_BYTES = 64 << 20


class _Copy(NamedTuple):
    path: str
    made: float


class StandIns:
    def __init__(self, folder: Path) -> None:
        self.locks: set[str] = set()
        """Empty files that were really opened, so that a lock on one still keeps out the user's other jobs."""
        self._open_locks: dict[str, float] = {}
        self._folder = folder
        self._copies: dict[str, _Copy] = {}
        self._sinks: dict[str, Path] = {}

    def sink_for(self, path: str) -> str:
        """It takes what is written to that file. Each has its own, or a lock on one would block a lock on another."""
        if path not in self._sinks:
            self._sinks[path] = self._folder / f"sink-{len(self._sinks)}"
            self._sinks[path].touch()
        return str(self._sinks[path])

    def copy_of(self, path: str) -> str:
        if path not in self._copies:
            copy = shutil.copyfile(path, str(self._folder / f"copy-{len(self._copies)}"))
            os.utime(copy, (0, 0))  # Any later time shows that it was written to.
            self._copies[path] = _Copy(copy, time.monotonic())
        return self._copies[path].path

    def changed(self) -> dict[str, float]:
        """The files whose copies were written to, each with the time at which it was copied."""
        changed = {}
        for path, copy in self._copies.items():
            with contextlib.suppress(OSError):
                if os.stat(copy.path).st_mtime:
                    changed[path] = copy.made
        return changed

    def note_lock(self, path: str) -> None:
        self.locks.add(path)
        self._open_locks[path] = time.monotonic()

    def empty_the_locks(self, is_end: bool = False) -> None:
        """Takes back what the guarded code wrote into those that it has closed. Later contents are another job's."""
        if not self._open_locks:
            return
        still_open = {path for process in processes.guarded() for path in processes.written_by(process.pid)}
        for path, opened in list(self._open_locks.items()):
            if not is_end and (path in still_open or time.monotonic() - opened < TIME_TO_OPEN_S):
                continue
            del self._open_locks[path]
            with contextlib.suppress(OSError):
                if os.stat(path).st_size and not processes.is_written_from_outside(path):
                    os.truncate(path, 0)
