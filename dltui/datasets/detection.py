"""What a file or folder holds, by its bytes. Standard library only: it runs before the first paint."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass

from dltui.datasets.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, first_few, is_junk, suffix_of
from dltui.model.units import size

FORMATS: dict[str, dict[str, frozenset[str]]] = {
    "images": {"image": IMAGE_SUFFIXES},
    "video": {"video": VIDEO_SUFFIXES},
    "audio": {"audio": frozenset({"wav", "flac", "mp3", "ogg", "opus"})},
    "shards": {"tar": frozenset({"tar", "tar.gz", "tgz"})},
    "table": {
        "parquet": frozenset({"parquet", "pq"}),
        "Arrow": frozenset({"arrow", "feather"}),
        "JSON Lines": frozenset({"jsonl", "ndjson", "json", "jsonl.gz", "ndjson.gz", "json.gz", "jsonl.zst"}),
        "CSV": frozenset({"csv", "tsv", "csv.gz", "tsv.gz", "csv.zst"}),
        "text": frozenset({"txt", "txt.gz"}),
    },
    "arrays": {"npy": frozenset({"npy"}), "HDF5": frozenset({"h5", "hdf5", "hdf"}), "token": frozenset({"bin"})},
}
"""By kind, the formats that it reads, and their suffixes."""
_OF_SUFFIX = {suffix: (kind, name) for kind, own in FORMATS.items() for name, each in own.items() for suffix in each}
# These lie beside datasets, and say nothing of what the dataset is.
_BESIDE = frozenset(
    {"zip", "7z", "rar", "ckpt", "safetensors", "pth", "onnx", "pdf", "md", "log", "other json", "weights"}
)
_SIZED_IN_A_FOLDER, _COUNTED_IN_A_FOLDER, _MOST_SIZED = 64, 20_000, 4000
_PATIENCE_S, _MANY_FILES = 1.5, 8


def _looks_like_lines(path: str) -> bool:
    """Whether a `.json` file has one object on each line."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        text = file.read(1 << 18).removeprefix(b"\xef\xbb\xbf")
        first, second = [*filter(None, map(bytes.strip, text.split(b"\n", 64))), b"", b""][:2]
        return first[:1] == b"[" or (first[:1] == second[:1] == b"{" and first[-1:] == b"}")
    return False


def _is_archive(path: str) -> bool:
    """A `.bin` that torch saved holds weights, and no tokens."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(14).startswith((b"PK\x03\x04", b"\x80\x02\x8a\x0al\xfc"))
    return False


def type_of(path: str) -> str:
    """Its suffix, unless its first bytes show that it is something else."""
    suffix = suffix_of(path)
    if suffix == "json" and not _looks_like_lines(path):
        return "other json"
    return "weights" if suffix == "bin" and _is_archive(path) else suffix


def _files_in(root: str) -> Iterator[tuple[str, int, float]]:
    """Some files with their bytes, and how many each stands for. A folder may hold millions."""
    pending, seen, sized, deadline = deque([root]), set[tuple[int, int]](), 0, time.monotonic() + _PATIENCE_S
    while pending and (not sized or (sized < _MOST_SIZED and time.monotonic() < deadline)):
        folder, by_suffix = pending.popleft(), dict[str, list[str]]()
        with contextlib.suppress(*[OSError] * (folder != root)):
            found = os.stat(folder)
            if found.st_ino and (found.st_dev, found.st_ino) in seen:
                continue
            seen.add((found.st_dev, found.st_ino))
            with os.scandir(folder) as entries:
                for entry in itertools.islice(entries, _COUNTED_IN_A_FOLDER):
                    if not is_junk(entry.name):
                        is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                        (pending if is_folder else by_suffix.setdefault(suffix_of(entry.name), [])).append(entry.path)
        for paths in by_suffix.values():
            some = paths[:: -(-len(paths) // _SIZED_IN_A_FOLDER)]
            sized += len(some)
            for path in some:
                yield path, os.path.getsize(path) if os.path.isfile(path) else 0, len(paths) / len(some)
        if sized and len(pending) > 1:  # both ends in turn, so that a huge branch does not hide the others
            pending.reverse()


@dataclass(frozen=True)
class Contents:
    """In a large folder these are estimates."""

    files: Counter[str]
    bytes: Counter[str]
    """Both are by `type_of`."""

    def _sum(self, amounts: Counter[str], kind: str, form: str | None = None) -> float:
        return sum(amounts[suffix] for name, each in FORMATS[kind].items() if form in (None, name) for suffix in each)

    @functools.cached_property
    def kind(self) -> str | None:
        """The one that reads most of the bytes. Files that no kind reads can outweigh only a few."""
        kind = max(FORMATS, key=lambda each: (self._sum(self.bytes, each), self._sum(self.files, each)))
        files, images = self._sum(self.files, kind), self._sum(self.files, "images")
        if kind in ("video", "table") and files <= 2 and images >= _MANY_FILES * files > 0:
            has_few_bytes = self._sum(self.bytes, "images") < self._sum(self.bytes, kind) / 100
            is_beside = kind == "video" or self.format_of(kind) in ("CSV", "JSON Lines")  # a stray clip, or the labels
            kind, files = ("images", images) if is_beside and not has_few_bytes else (kind, files)
        unread = [name for name in self.files if name not in _OF_SUFFIX and name not in _BESIDE]
        is_most = self._sum(self.bytes, kind) >= sum(self.bytes[name] for name in unread)
        is_many = files >= _MANY_FILES and 3 * files >= sum(self.files[name] for name in unread)
        return kind if files and (is_most or is_many) else None

    def format_of(self, kind: str) -> str:
        return max(
            FORMATS[kind], key=lambda each: (self._sum(self.bytes, kind, each), self._sum(self.files, kind, each))
        )

    def listed(self, without: frozenset[str] = frozenset()) -> str:
        """Such as `8 .tfrecord (3.1 GiB), 1 .png (20 KiB)`."""
        names = sorted(self.files.keys() - without, key=lambda name: -self.bytes[name])
        labels = {"": "without a suffix", "other json": ".json", "weights": ".bin of weights"}
        shown = [f"{self.files[name]:,.0f} {labels.get(name, f'.{name}')} ({size(self.bytes[name])})" for name in names]
        return first_few(shown)


@functools.lru_cache(8)
def contents_of(source: str) -> Contents:
    files, amounts = Counter[str](), Counter[str]()
    single = [(source, os.path.getsize(source), 1.0)] if os.path.isfile(source) else []
    for path, length, weight in _files_in(source) if os.path.isdir(source) else single:
        files.update({(name := type_of(path)): weight})
        amounts.update({name: length * weight})
    return Contents(files, amounts)


def holds(source: str, kind: str) -> bool:
    return contents_of(source).kind == kind
