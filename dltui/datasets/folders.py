"""Walking folders of media files as people have them. Standard library only: source detection runs it."""

from __future__ import annotations

import heapq
import os
import time
from collections.abc import Iterator, Sequence

IMAGE_SUFFIXES = frozenset({"jpg", "jpeg", "jfif", "png", "webp", "bmp", "gif", "tif", "tiff", "ppm", "pgm", "avif"})
VIDEO_SUFFIXES = frozenset({"mp4", "m4v", "mov", "mkv", "webm", "avi"})
_JUNK_FOLDERS = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found"})


def first_few(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + ", and more" * (len(names) > most)


def suffix_of(name: str) -> str:
    """A compressed file has two, such as `jsonl.gz`."""
    stem, _, suffix = name[name.rfind("/") + 1 :].lower().rpartition(".")
    if not stem:
        return ""
    if suffix in ("gz", "zst") and "." in stem:
        return f"{stem.rpartition('.')[2]}.{suffix}"
    return suffix


def is_junk(name: str) -> bool:
    """Hidden files, such as `.DS_Store` and `._x.jpg`, and the folders that archivers and file servers leave."""
    return name.startswith(".") or name in _JUNK_FOLDERS


def walk_files(root: str, suffixes: frozenset[str] | None = None, deadline: float | None = None) -> Iterator[str]:
    """Files with these suffixes, or all, at any depth, relative to `root`, unsorted.

    Links are followed last, and no folder is entered twice, so links that lead to each other cost nothing.
    """
    pending, links, seen = [""], list[str](), set[tuple[int, int]]()
    while (pending or links) and (deadline is None or time.monotonic() < deadline):
        prefix = pending.pop() if pending else heapq.heappop(links)
        try:
            status = os.stat(os.path.join(root, prefix))
            if (identity := (status.st_dev, status.st_ino)) in seen:
                continue
            seen.update([identity] * bool(status.st_ino))  # some network file systems number nothing
            with os.scandir(os.path.join(root, prefix)) as entries:
                for entry in entries:
                    if is_junk(entry.name):
                        continue
                    if _is_folder(entry):
                        folder = prefix + entry.name + os.sep
                        heapq.heappush(links, folder) if entry.is_symlink() else pending.append(folder)
                    # A broken link is listed, so that it is named as a failure; a pipe would hang its reader.
                    elif not (entry.is_symlink() or entry.is_file()):
                        continue
                    elif suffixes is None or suffix_of(entry.name) in suffixes:
                        yield prefix + entry.name
        except OSError:
            if not prefix:
                raise


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False
