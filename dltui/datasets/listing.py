"""A folder's files as a list that workers share."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from dltui.datasets.folders import walk_files

_WORTH_CACHING_S = 0.5


class PathList:
    """Paths in two flat buffers. A list of strings would be copied into every worker as it is read."""

    def __init__(self, root: str, names: Sequence[str]) -> None:
        encoded = [os.fsencode(name) for name in names]
        self.root = root
        self._bytes = b"".join(encoded)
        self._offsets = np.cumsum([0, *map(len, encoded)])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def name(self, index: int) -> str:
        return os.fsdecode(self._bytes[self._offsets[index] : self._offsets[index + 1]])

    def __getitem__(self, index: int) -> str:
        return os.path.join(self.root, self.name(index))


def keep(path: Path, data: bytes) -> None:
    """Whole or not at all. It only saves time, so a full disk is no error."""
    partial = path.with_suffix(".partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)


def list_files(root: str, cache: Path | None, progress: Callable[[str], None]) -> list[str]:
    """Sorted names below `root`. A slow scan is kept in `cache`, so that a change of settings does not repeat it."""
    key = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    kept = cache / f"listing-{key}" if cache else None
    if kept and kept.exists():
        return os.fsdecode(kept.read_bytes()).split("\0")
    began, names = time.monotonic(), []
    for name in walk_files(root):
        names.append(name)
        if len(names) % 2000 == 0:
            progress(f"Listing files: {len(names):,} so far")
    names.sort()
    if kept and names and time.monotonic() - began > _WORTH_CACHING_S:
        keep(kept, os.fsencode("\0".join(names)))
    return names
