"""Where a dataset's files are. Only listed files can be read, so no path in its metadata leads outside it."""

from __future__ import annotations

import io
import os
from typing import Any

from dltui.datasets.errors import DatasetError, LfsPointer, MissingFile
from dltui.datasets.folders import VIDEO_SUFFIXES, walk_files
from dltui.probe.measure.spans import count, span

DATASET_SUFFIXES = VIDEO_SUFFIXES | {"parquet", "json", "jsonl"}
LFS_MARK = b"version https://git-lfs"
_LONGEST_POINTER = 1024


class Store:
    remote = False

    def __init__(self, name: str, files: set[str]) -> None:
        self.name = name
        self.files = files

    def locate(self, path: str) -> str:
        return f"{self.name}/{path}"

    def _size(self, path: str) -> int:
        raise NotImplementedError

    def _read(self, path: str, start: int, length: int) -> bytes:
        raise NotImplementedError

    def size(self, path: str) -> int:
        if path not in self.files:
            raise MissingFile(f"{self.locate(path)} is missing")
        return self._size(path)

    def read(self, path: str, start: int, length: int) -> bytes:
        """Fewer bytes only at the end of the file."""
        with span("fetch"):
            data = self._read(path, start, length)
        count("bytes_fetched", len(data))
        return data

    def is_pointer(self, path: str) -> bool:
        return self.size(path) < _LONGEST_POINTER and self._read(path, 0, len(LFS_MARK)) == LFS_MARK

    def refuse_pointer(self, path: str) -> None:
        if self.is_pointer(path):
            raise LfsPointer(f"{self.locate(path)} is only a Git LFS pointer; run `git lfs pull` in the dataset")

    def open(self, path: str) -> io.RawIOBase:
        return _RangedFile(self, path)


class LocalStore(Store):
    def __init__(self, root: str) -> None:
        try:
            super().__init__(root, set(walk_files(root, DATASET_SUFFIXES)))
        except OSError as error:
            raise _unreadable(root, error) from None

    def _size(self, path: str) -> int:
        try:
            return os.stat(self.locate(path)).st_size
        except OSError as error:
            raise _unreadable(self.locate(path), error) from None

    def _read(self, path: str, start: int, length: int) -> bytes:
        try:
            descriptor = os.open(self.locate(path), os.O_RDONLY)
            try:
                return os.pread(descriptor, length, start)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise _unreadable(self.locate(path), error) from None


def _unreadable(path: str, error: OSError) -> DatasetError:
    if isinstance(error, FileNotFoundError):
        return MissingFile(f"{path} is missing")
    return DatasetError(f"cannot read {path}: {error.strerror}")


class _RangedFile(io.RawIOBase):
    def __init__(self, store: Store, path: str) -> None:
        self._store = store
        self._path = path
        self._size = store.size(path)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._size - self._position)
        length = left if size < 0 else min(size, left)
        data = b""
        if length:
            data = self._store.read(self._path, self._position, length)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
