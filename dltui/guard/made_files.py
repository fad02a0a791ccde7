"""Which files the guarded code has made itself, and which of those it has not finished."""

from __future__ import annotations

import contextlib
import functools
import os
import stat
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dltui.guard import processes

TIME_TO_OPEN_S = 1.0  # The guard hears of a call before the kernel makes it.


@dataclass
class _Made:
    writer: int
    """The thread that opened it."""
    opened: float
    is_link_to_old: bool = False
    is_whole: bool = False
    left_as: tuple[int, int, int] | None = None
    """What its writer left. If that changes, the file has been taken over, as by a real run of the script."""


def _stamp(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_ino, found.st_mtime_ns, found.st_size


def is_text(path: str) -> bool:
    """It is judged by its first bytes."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return b"\0" not in file.read(4096)
    return False


def _files_in(path: str) -> list[str]:
    """That path, and all below it."""
    paths = [path]
    if not os.path.islink(path):
        for folder, folders, files in os.walk(path):
            paths += [os.path.join(folder, name) for name in (*folders, *files)]
    return paths


class MadeFiles:
    def __init__(self) -> None:
        self.has_written = False
        """Since the last trial's processes were ended."""
        self._made: dict[str, _Made] = {}
        self._in_use: set[str] = set()

    def note(self, path: str, writer: int, is_link_to_old: bool = False) -> None:
        self._made[path] = _Made(writer, time.monotonic(), is_link_to_old)
        self._in_use.add(path)
        if "__pycache__" not in Path(path).parts:  # An import leaves nothing that a trial needs time to finish.
            self.has_written = True

    def note_move(self, source: str, target: str, writer: int, is_all_new: bool) -> None:
        """`is_all_new` is for a source in the temporary folder, of which no list is kept."""
        self._made.pop(target, None)
        for path in _files_in(source):
            moved = target + path.removeprefix(source)
            if is_all_new:
                self.note(moved, writer)
            elif self.has(path):
                self.note(moved, writer, self._made[path].is_link_to_old)

    def is_in_use(self, path: str) -> bool:
        return path in self._in_use

    def has(self, path: str) -> bool:
        """Whether that name is the guarded code's to remove."""
        made = self._made.get(path)
        if made is None:
            return False
        with contextlib.suppress(OSError):
            found = os.lstat(path)
            return stat.S_ISDIR(found.st_mode) or made.left_as in (None, _stamp(found))
        return False

    def has_contents_of(self, path: str) -> bool:
        """Whether it is also the guarded code's to change. A new link to an old file is not."""
        return self.has(path) and not self._made[path].is_link_to_old

    def has_all_of(self, path: str) -> bool:
        return all(map(self.has, _files_in(path)))

    def look_at_closed_files(self) -> None:
        """Notes how each file that is no longer open was left, and forgets those that have gone."""
        written_by, now = functools.cache(processes.written_by), time.monotonic()
        for path in list(self._in_use):
            made = self._made.get(path)
            if made and (now - made.opened < TIME_TO_OPEN_S or path in written_by(made.writer)):
                continue
            self._in_use.remove(path)
            try:
                self._made[path].left_as = _stamp(os.lstat(path))
            except (OSError, KeyError):
                self._made.pop(path, None)

    def note_rest(self, pid: int) -> None:
        """That process is between batches. The kernel has all that it wrote into mapped files, so they are whole."""
        if mapped := processes.written_by(pid) & self._made.keys():
            for path in mapped & processes.mapped_by(pid):
                self._made[path].is_whole = True

    def unfinished(self, pids: Iterable[int]) -> list[str]:
        """The files that would be half-written if these processes were killed now."""
        paths = []
        for path in {path for pid in pids for path in processes.written_by(pid)}:
            made = self._made.get(path)
            if made is None or made.is_whole or not os.path.isfile(path):
                continue
            paths.append(path)
            if not is_text(path):  # Nothing rests on a log.
                paths += [each for each in self.beside(path, made.opened) if self._made[each].writer == made.writer]
                paths += reversed(self._folder_made_for(path))
        return paths

    def _folder_made_for(self, path: str) -> list[str]:
        """All of the new folder that its writer made round it. A script may take that folder for a finished cache."""
        writer, top = self._made[path].writer, None
        for folder in map(str, Path(path).parents):
            if not (self.has(folder) and self._made[folder].writer == writer and self.has_all_of(folder)):
                break
            top = folder
            if len(os.listdir(os.path.dirname(folder))) > 1:
                break
        return _files_in(top) if top else []

    def beside(self, path: str, since: float) -> list[str]:
        """Later files in the same folder. They may vouch for that one, as an index or a mark of completion does."""
        folder = os.path.dirname(path)
        later = (each for each, made in self._made.items() if made.opened >= since and os.path.dirname(each) == folder)
        return list(filter(self.has, later))
