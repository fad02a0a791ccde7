"""Walking folders of media files as people have them. Standard library only: source detection runs it."""

from __future__ import annotations

import heapq
import itertools
import os
from collections.abc import Callable, Iterator, Sequence

IMAGE_SUFFIXES = frozenset({"jpg", "jpeg", "jfif", "png", "webp", "bmp", "gif", "tif", "tiff", "ppm", "pgm", "avif"})
VIDEO_SUFFIXES = frozenset({"mp4", "m4v", "mov", "mkv", "webm", "avi"})
AUDIO_SUFFIXES = frozenset({"wav", "flac", "mp3", "ogg", "opus", "sph", "aif", "aiff", "au"})
MEDIA_SUFFIXES = {"images": IMAGE_SUFFIXES, "video": VIDEO_SUFFIXES, "audio": AUDIO_SUFFIXES}
"""By kind. Tables and shards hold such files too."""
_JUNK_FOLDERS = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found"})


def first_few(names: Sequence[str], most: int = 4) -> str:
    listed = ", ".join(names[:most])
    if len(names) > most:
        return f"{listed}, and more"
    return listed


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


class FolderWalk:
    """Reads the folders of a tree in the order that its caller chooses.

    It enters none twice, so links that lead to each other cost nothing. Only a root that cannot be read is an error.
    """

    def __init__(self, root: str, most_entries: int | None = None, skips_junk: bool = True) -> None:
        self._root = root
        self._most_entries = most_entries
        self._skips_junk = skips_junk
        self._entered: set[tuple[int, int]] = set()

    def _is_new(self, folder: str) -> bool:
        status = os.stat(folder)
        identity = (status.st_dev, status.st_ino)
        if identity in self._entered:
            return False
        if status.st_ino:  # Some network file systems number nothing.
            self._entered.add(identity)
        return True

    def enter(self, folder: str, on_subfolder: Callable[[os.DirEntry[str]], None]) -> Iterator[os.DirEntry[str]]:
        """Yields the folder's files, and passes its subfolders to `on_subfolder`."""
        try:
            if not self._is_new(folder):
                return
            with os.scandir(folder) as entries:
                for entry in itertools.islice(entries, self._most_entries):
                    if is_junk(entry.name) and self._skips_junk:
                        continue
                    try:
                        is_folder = entry.is_dir()
                    except OSError:  # It is a link that leads to itself, or that may not be followed.
                        is_folder = False
                    if is_folder:
                        on_subfolder(entry)
                    else:
                        yield entry
        except OSError:
            if folder == self._root:
                raise


def peek(folder: str, most_entries: int, skips_junk: bool = True) -> tuple[list[str], list[str]]:
    """The names of some subfolders, sorted, and of some files. A folder that cannot be read has none."""
    subfolders: list[os.DirEntry[str]] = []
    try:
        files = [entry.name for entry in FolderWalk(folder, most_entries, skips_junk).enter(folder, subfolders.append)]
    except OSError:
        return [], []
    return sorted(entry.name for entry in subfolders), files


def walk_files(root: str, suffixes: frozenset[str] | None = None) -> Iterator[str]:
    """Files with these suffixes, or all, at any depth, relative to `root`, unsorted. Links are followed last."""
    root = os.path.join(root, "")
    walk = FolderWalk(root)
    pending = [root]
    links: list[str] = []

    def put_off(subfolder: os.DirEntry[str]) -> None:
        if subfolder.is_symlink():
            heapq.heappush(links, subfolder.path + os.sep)
        else:
            pending.append(subfolder.path + os.sep)

    while pending or links:
        if not pending:
            pending.append(heapq.heappop(links))
        folder = pending.pop()
        prefix = folder[len(root) :]
        for entry in walk.enter(folder, put_off):
            try:
                # A broken link is listed, so that it is named as a failure. A pipe would hang its reader.
                is_listed = entry.is_symlink() or entry.is_file()
            except OSError:
                continue
            if is_listed and (suffixes is None or suffix_of(entry.name) in suffixes):
                yield prefix + entry.name
