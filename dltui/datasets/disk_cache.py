"""Files that are made once from a dataset, and that every process which reads it then maps into its memory.

A file's name comes from the state of the files that it was made from, so a stale one is never found. It gets that name
only when it is whole, and never changes afterwards. It is not removed while it may be in use.
"""

from __future__ import annotations

import contextlib
import hashlib
import marshal
import mmap
import os
import shutil
import socket
import struct
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from dltui.datasets.cache_locks import keep, keep_part, remove_if_unused, remove_part, turn_to_make
from dltui.datasets.errors import DatasetError
from dltui.model import units
from dltui.model.cache_folder import cache_folder
from dltui.model.cgroup import memory_available
from dltui.version import VERSION

MARSHAL_VERSION = 4
_ENDING = struct.Struct("<q8s")  # Where the table of contents starts, and a mark.
_MARK = b"dltui\0\0\1"
_ALIGNMENT = 8
_SHARE_OF_THE_ROOM = 0.25
_ENOUGH_LEFT_BYTES = 100 << 30
_CHECKED_EVERY_BYTES = 64 << 20
_MOST_READ_AHEAD_BYTES = 8 << 30
_READ_AHEAD_STEP = 128 << 10  # Linux may ignore the rest of a longer request.
_UNUSED_S = 30 * 24 * 3600
_ABANDONED_S = 600
_CURE = "Set DLTUI_CACHE to a folder on another disk, or choose fewer episodes."

Progress = Callable[[str], None]


class CacheError(DatasetError):
    """The fault is with the cache's folder, and not with the dataset."""


class Writer:
    """It appends to a new file, for as long as the disk has room to spare."""

    def __init__(self, file: BinaryIO, check_room: Callable[[int], None], progress: Progress) -> None:
        self._file = file
        self._check_room = check_room
        self.progress = progress
        self._length = self._allowed = 0

    def add(self, data: Any) -> int:
        """Returns where the data starts."""
        start, size = self._length, memoryview(data).nbytes
        padding = -size % _ALIGNMENT
        self._length += size + padding
        if self._length > self._allowed:
            self._file.flush()
            self._check_room(size)
            self._allowed = self._length + _CHECKED_EVERY_BYTES
        self._file.write(data)
        self._file.write(bytes(padding))
        return start


@dataclass(frozen=True)
class Recipe:
    what: str
    """For messages, such as `rows`."""
    root: str
    sources: Sequence[str]
    """The paths of the files that it is made from, in an order that does not vary."""
    choice: object
    """With `what` and `root`, it tells apart files that are kept side by side. Its repr counts."""
    details: object
    """All else that decides the content. Its repr counts."""
    expected_bytes: int
    write: Callable[[Writer], Any]
    """It returns the table of contents, as plain values."""


class CachedFile:
    """A copy in another process maps the same file, or makes it anew if it is gone."""

    def __init__(self, recipe: Recipe, progress: Progress) -> None:
        self._recipe = recipe
        slot = _digest((recipe.what, os.path.realpath(recipe.root), recipe.choice))
        self._state = _state_of(recipe)
        self._path = cache_folder() / f"{slot}-{_digest((self._state, recipe.details, VERSION))}.unpacked"
        self._open(progress)
        self._read_ahead()

    def __getstate__(self) -> tuple[Recipe, str, Path]:
        return self._recipe, self._state, self._path

    def __setstate__(self, state: tuple[Recipe, str, Path]) -> None:
        self._recipe, self._state, self._path = state
        self._open(lambda _: None)

    def read(self, start: int, length: int) -> bytes:
        """From a cold disk, this is one request, where `memory` would make one for each page."""
        self.memory.madvise(mmap.MADV_WILLNEED, start - start % mmap.PAGESIZE, length + start % mmap.PAGESIZE)
        return self.memory[start : start + length]

    def _read_ahead(self) -> None:
        """To fetch a file in order costs far less than a request for each sample. It is done if memory is plentiful."""
        if len(self.memory) <= min(_MOST_READ_AHEAD_BYTES, (memory_available() or 0) // 2):
            for start in range(0, len(self.memory), _READ_AHEAD_STEP):
                self.memory.madvise(mmap.MADV_WILLNEED, start, _READ_AHEAD_STEP)

    def _open(self, progress: Progress) -> None:
        recipe, folder = self._recipe, self._path.parent
        if folder.resolve().is_relative_to(Path(recipe.root).resolve()):
            raise CacheError(f"dltui's cache {folder} is inside {recipe.root}. Set DLTUI_CACHE to another folder.")
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if not _is_trusted(folder):
                raise CacheError(f"dltui's cache {folder} belongs to another user. Set DLTUI_CACHE to another folder.")
            if self._map():
                return
            progress(f"Unpacking {recipe.what}")
            with turn_to_make(folder / f"{_slot_of(self._path)}.lock"):
                if not self._map():
                    self._make(progress)
            progress("")
        except OSError as error:
            raise CacheError(
                f"cannot unpack the {recipe.what} of {recipe.root} in {folder}: {error.strerror}. {_CURE}"
            ) from None

    def _map(self) -> bool:
        """False if the file is absent, or if something has cut it short."""
        with contextlib.suppress(FileNotFoundError), open(self._path, "rb") as file:
            keep(file, self._path)
            size = os.fstat(file.fileno()).st_size
            if size < _ENDING.size:
                return False
            # The mapping keeps the file open, and so keeps the lock.
            memory = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
            start, mark = _ENDING.unpack_from(memory, size - _ENDING.size)
            if mark != _MARK:
                return False
            self.contents = marshal.loads(memory[start : -_ENDING.size])
            self.memory = memory
            memory.madvise(mmap.MADV_RANDOM)
            with contextlib.suppress(OSError):  # The time only decides which files are removed first.
                os.utime(self._path)
            return True
        return False

    def _make(self, progress: Progress) -> None:
        recipe = self._recipe
        # Some cluster file systems lock only within a machine, so only this machine's parts are known to be abandoned.
        stem = f"{_slot_of(self._path)}-{_digest(socket.gethostname())}"
        for abandoned in self._path.parent.glob(f"{stem}-*.part"):
            remove_if_unused(abandoned)
        part = self._path.with_name(f"{stem}-{uuid.uuid4().hex}.part")
        _remove_outdated(self._path)
        self._make_room(recipe.expected_bytes)
        try:
            with open(part, "x+b", buffering=1 << 20) as file:
                keep_part(file)
                writer = Writer(file, self._make_room, progress)
                start = writer.add(marshal.dumps(recipe.write(writer), MARSHAL_VERSION))
                writer.add(_ENDING.pack(start, _MARK))
                file.flush()
                os.fsync(file.fileno())
                if _state_of(recipe) != self._state:
                    raise DatasetError(f"{recipe.root} has changed since it was opened; open it again")
                self._publish(part)
        finally:
            part.unlink(missing_ok=True)

    def _publish(self, part: Path) -> None:
        """A whole file that another has made meanwhile stays. On NFS, its readers would crash if it were replaced."""
        with contextlib.suppress(OSError):
            os.link(part, self._path)
        if self._map():
            return
        part.replace(self._path)
        if not self._map():
            raise CacheError(f"{self._path} was removed as soon as it was made. {_CURE}")

    def _make_room(self, needed: int) -> None:
        """Remove the files that were used longest ago, until `needed` more bytes keep the cache within its share."""
        folder = self._path.parent
        files = _files_in(folder)
        taken = sum(found.st_size for found in files.values())
        room = shutil.disk_usage(folder).free + taken
        allowed = max(int(room * _SHARE_OF_THE_ROOM), room - _ENOUGH_LEFT_BYTES)
        for path in sorted(files, key=lambda path: files[path].st_mtime):
            if needed > allowed or taken + needed <= allowed:
                break
            if path.suffix == ".unpacked" and remove_if_unused(path):
                taken -= files[path].st_size
        if taken + needed > allowed:
            recipe = self._recipe
            raise CacheError(
                f"the {recipe.what} of {recipe.root} need {units.size(max(needed, recipe.expected_bytes))} or more in "
                f"{folder}. To leave room for checkpoints, dltui takes at most {units.size(allowed)} of that disk, "
                f"of which it has {units.size(taken)}. {_CURE} You can delete that folder while no job reads from it."
            )


def _is_trusted(folder: Path) -> bool:
    """In a place where all may write, another user could have made it first. Under sudo, it may be the caller's."""
    return folder.lstat().st_uid in (os.getuid(), int(os.environ.get("SUDO_UID") or os.getuid()))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]


def _slot_of(path: Path) -> str:
    """What all the versions of one file have in common."""
    return path.name.partition("-")[0]


def _state_of(recipe: Recipe) -> str:
    """It differs after any change to the sources, even one that restores their size and time."""
    states, newest_ns = [], 0
    for source in recipe.sources:
        try:
            found = os.stat(source)
        except OSError as error:
            raise DatasetError(f"cannot read {source}: {error.strerror}") from None
        states.append((found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
        newest_ns = max(newest_ns, found.st_ctime_ns)
    # A second change within one tick of the file system's clock would not show, so that tick must be over first.
    tick_s = 0.02 if newest_ns % 10**9 else 2
    time.sleep(min(tick_s, max(0, newest_ns / 1e9 + tick_s - time.time())))
    return _digest(states)


def _files_in(folder: Path) -> dict[Path, os.stat_result]:
    files = {}
    for path in (*folder.glob("*.unpacked"), *folder.glob("*.part")):
        with contextlib.suppress(FileNotFoundError):
            files[path] = path.stat()
    return files


def _remove_outdated(new: Path) -> None:
    """Remove its earlier versions, what a killed writer has left, and what has long been unused."""
    for path, found in _files_in(new.parent).items():
        age_s = time.time() - found.st_mtime
        if path.suffix == ".part":
            if age_s > _ABANDONED_S:
                remove_part(path)
        elif age_s > _UNUSED_S or (_slot_of(path) == _slot_of(new) and path != new):
            remove_if_unused(path)
