"""What a file or folder holds, by its bytes. Standard library only: it runs before the first paint."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass

from dltui.datasets.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, first_few, is_junk, suffix_of
from dltui.datasets.places import expanded
from dltui.model.units import size


def _also_compressed(*suffixes: str) -> frozenset[str]:
    return frozenset(suffix + packed for suffix in suffixes for packed in ("", ".gz", ".zst"))


TEXT = "text"
FORMATS: dict[str, dict[str, frozenset[str]]] = {
    "images": {"image": IMAGE_SUFFIXES},
    "video": {"video": VIDEO_SUFFIXES},
    "audio": {"audio": frozenset({"wav", "flac", "mp3", "ogg", "opus", "sph", "aif", "aiff", "au"})},
    "shards": {"tar": frozenset({"tar", "tar.gz", "tgz"})},
    "table": {
        "parquet": frozenset({"parquet", "pq"}),
        "Arrow": frozenset({"arrow", "feather"}),
        "JSON Lines": _also_compressed("jsonl", "ndjson", "json"),
        "CSV": _also_compressed("csv", "tsv"),
        TEXT: _also_compressed("txt"),
    },
    "arrays": {
        "npy": frozenset({"npy"}),
        "npz": frozenset({"npz"}),
        "HDF5": frozenset({"h5", "hdf5", "hdf"}),
        "token": frozenset({"bin"}),
    },
}
"""By kind, the formats that it reads, and their suffixes."""
MEDIA_KINDS = ("images", "video", "audio")
TEXT_OUTWEIGHS = 20
"""Plain text lies beside all kinds of data. It is the data only if it has so many times the bytes of the rest."""
_OF_SUFFIX = {suffix: (kind, name) for kind, own in FORMATS.items() for name, each in own.items() for suffix in each}
# These lie beside datasets, and say nothing of what the dataset is.
_BESIDE = frozenset(
    {"zip", "7z", "rar", "ckpt", "safetensors", "pth", "onnx", "pdf", "md", "log", "other json", "weights", "notes"}
)
_SIZED_IN_A_FOLDER, _COUNTED_IN_A_FOLDER, _MOST_SIZED = 64, 20_000, 4000
_PATIENCE_S, _MANY_FILES = 1.5, 8
_AS_LARGE = 0.8
_LANGUAGES = (
    "af ar bg bn ca cs cy da de el en es et eu fa fi fr ga gl gu ha he hi hr hu hy id is it ja ka kk km ko lt lv mk mr "
    "ms mt my ne nl no pl pt ro ru si sk sl sq sr sv sw ta te th tr uk ur vi xh yo zh zu "
    "ara ces deu eng fra hin ita jpn kor nld pol por rus spa tur vie zho"
)
SIDES = frozenset({*_LANGUAGES.split(), "src", "tgt", "trg", "source", "target"})
"""What the sides of parallel text are called, often in place of a suffix, as in `train.en`."""
_NOTES = re.compile(r"(?i)readme|licen[cs]e|copying|notice|citation|changelog|requirements")


def _holds_rows(path: str) -> bool:
    """Whether a `.json` file is an array of objects, or has one object on each line."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        # Only ASCII marks are looked at, which UTF-16 pads with zeros.
        text = file.read(1 << 18).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
        first, second = [*filter(None, map(bytes.strip, text.split(b"\n", 64))), b"", b""][:2]
        return bool(re.match(rb"\s*\[\s*\{", text)) or (first[:1] == second[:1] == b"{" and first[-1:] == b"}")
    return False


def _is_archive(path: str) -> bool:
    """A `.bin` that torch saved holds weights, and no tokens."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(14).startswith((b"PK\x03\x04", b"\x80\x02\x8a\x0al\xfc"))
    return False


def _is_text(path: str) -> bool:
    """`train.pt` may be Portuguese, or tensors."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return b"\0" not in file.read(1024)
    return False


def type_of(path: str) -> str:
    """Its suffix, unless its first bytes show that it is something else."""
    suffix = suffix_of(path)
    side, dot, packing = suffix.partition(".")
    if side in SIDES and (packing or _is_text(path)):
        return f"txt{dot}{packing}"
    if suffix == "json" and not _holds_rows(path):
        return "other json"
    if suffix == "txt" and _NOTES.match(os.path.basename(path)):
        return "notes"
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

    def _weight(self, kind: str) -> float:
        """The bytes that speak for a kind. A table of labels and a stray clip only go with the files beside them."""
        files, amount = self._sum(self.files, kind), self._sum(self.bytes, kind)
        if kind == "table" and not self._is_mostly_text():
            files -= self._sum(self.files, kind, TEXT)
            amount -= self._sum(self.bytes, kind, TEXT)
        if kind == "table" and self.format_of(kind) not in ("parquet", "Arrow"):
            others: tuple[str, ...] = MEDIA_KINDS
        elif kind == "video" and files <= 2:
            others = ("images",)
        else:
            others = ()
        for other in others:
            are_many = self._sum(self.files, other) >= _MANY_FILES * min(files, 2 + files / _MANY_FILES)
            if are_many and self._sum(self.bytes, other) >= amount / 100:
                return -1
        return amount if files else -1

    def _is_mostly_text(self) -> bool:
        text = self._sum(self.bytes, "table", TEXT)
        readable = sum(self._sum(self.bytes, kind) for kind in FORMATS) - text
        media = sum(self._sum(self.files, kind) for kind in MEDIA_KINDS)
        unread = sum(self.bytes[name] for name in self.bytes if name not in _OF_SUFFIX and name not in ("md", "notes"))
        return text >= TEXT_OUTWEIGHS * readable and text >= unread and media < _MANY_FILES

    @functools.cached_property
    def kind(self) -> str | None:
        """The one that reads most of the bytes. Files that no kind reads can outweigh only a few."""
        kind = max(FORMATS, key=lambda each: (self._weight(each), self._sum(self.files, each)))
        files = self._sum(self.files, kind)
        unread = [name for name in self.files if name not in _OF_SUFFIX and name not in _BESIDE]
        is_most = self._sum(self.bytes, kind) >= sum(self.bytes[name] for name in unread)
        is_many = files >= _MANY_FILES and 3 * files >= sum(self.files[name] for name in unread)
        return kind if self._weight(kind) >= 0 and (is_most or is_many) else None

    def likeliest_kinds(self) -> list[str]:
        """More than one where the bytes do not decide."""
        most = max(map(self._weight, FORMATS))
        return [kind for kind in FORMATS if self._weight(kind) >= _AS_LARGE * most > 0]

    def format_of(self, kind: str) -> str:
        return max(
            FORMATS[kind], key=lambda each: (self._sum(self.bytes, kind, each), self._sum(self.files, kind, each))
        )

    def listed(self) -> str:
        """Such as `8 .tfrecord (3.1 GiB), 1 .png (20 KiB)`."""
        names = sorted(self.files, key=lambda name: -self.bytes[name])
        labels = {"": "without a suffix", "other json": ".json", "weights": ".bin of weights", "notes": ".txt"}
        shown = [f"{self.files[name]:,.0f} {labels.get(name, f'.{name}')} ({size(self.bytes[name])})" for name in names]
        return first_few(shown)


@functools.lru_cache(8)
def contents_of(source: str) -> Contents:
    files, amounts = Counter[str](), Counter[str]()
    named = expanded(source)[:_SIZED_IN_A_FOLDER] or [source]
    single = [(path, os.path.getsize(path), 1.0) for path in named if os.path.isfile(path)]
    for path, length, weight in _files_in(source) if os.path.isdir(source) else single:
        files.update({(name := type_of(path)): weight})
        amounts.update({name: length * weight})
    return Contents(files, amounts)


def holds(source: str, kind: str) -> bool:
    return contents_of(source).kind == kind
