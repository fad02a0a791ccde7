"""The indexes of a large dataset's videos in a cached file, so that no sample has to parse an MP4's tables."""

from __future__ import annotations

import functools
import marshal
from typing import Any

import numpy as np

from dltui.datasets.disk_cache import MARSHAL_VERSION, CachedFile, Progress, Recipe, Writer
from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot.catalog import Catalog
from dltui.datasets.stores import Store
from dltui.datasets.video.index import VideoIndex
from dltui.datasets.video.mp4 import index_video

INDEX_BYTES = 64 << 20
"""How much of its own indexes a process keeps."""
_FORMAT = 1
"""It must go up with each change to the file, or to what a `VideoIndex` holds."""
_BYTES_A_FRAME = 33
_BYTES_A_FILE = 2000


class UnpackedIndexes:
    def __init__(self, file: CachedFile, store: Store) -> None:
        self._file = file
        self._store = store

    def __contains__(self, path: str) -> bool:
        return path in self._file.contents

    def video(self, path: str) -> VideoIndex:
        plain, arrays = marshal.loads(self._file.read(*self._file.contents[path]))
        video = VideoIndex.__new__(VideoIndex)
        vars(video).update(plain, store=self._store, name=self._store.locate(path))
        for name, (shape, dtype, start) in arrays.items():
            setattr(video, name, np.ndarray(shape, dtype, self._file.memory, start))
        return video


def _add_index(writer: Writer, video: VideoIndex) -> tuple[int, int]:
    plain: dict[str, Any] = {}
    arrays = {}
    for name, value in vars(video).items():
        if isinstance(value, np.ndarray):
            arrays[name] = value.shape, value.dtype.str, writer.add(value.tobytes())
        elif name != "store":
            plain[name] = _plain(value)
    entry = marshal.dumps((plain, arrays), MARSHAL_VERSION)
    return writer.add(entry), len(entry)


def _plain(value: Any) -> Any:
    """marshal would store one of NumPy's numbers as bytes."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, np.generic):
        return value.item()
    return value


def _write(store: Store, paths: list[str], writer: Writer) -> dict[str, tuple[int, int]]:
    contents = {}
    for done, path in enumerate(paths):
        if not done % max(1, len(paths) // 100):
            writer.progress(f"Indexing videos, once: {done:,} of {len(paths):,}")
        try:
            video = index_video(store, path)
        except DatasetError:  # That fault is raised when the video is read.
            continue
        contents[path] = _add_index(writer, video)
    return contents


def unpacked_indexes(catalog: Catalog, progress: Progress) -> UnpackedIndexes | None:
    """None if the indexes fit in each process's own cache, or if each video is one episode, and so quick to index."""
    needed = {episode.videos[key][0] for episode in catalog.episodes for key in catalog.cameras}
    paths = sorted(needed & catalog.sharing.keys())
    expected_bytes = sum(_BYTES_A_FILE + _BYTES_A_FRAME * int(catalog.sharing[path].rows.sum()) for path in paths)
    if expected_bytes <= INDEX_BYTES:
        return None
    recipe = Recipe(
        what="video indexes",
        root=catalog.store.name,
        sources=list(map(catalog.store.locate, paths)),
        choice=paths,
        details=_FORMAT,
        expected_bytes=expected_bytes,
        write=functools.partial(_write, catalog.store, paths),
    )
    return UnpackedIndexes(CachedFile(recipe, progress), catalog.store)
