"""What a file or folder holds, by its bytes. Standard library only: it runs before the first paint."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dltui.datasets.folders import MEDIA_SUFFIXES, FolderWalk, first_few, suffix_of
from dltui.datasets.formats import TEXT, Format, suffixes_of
from dltui.datasets.places import expanded
from dltui.model.units import size

TEXT_OUTWEIGHS = 20
"""Plain text lies beside all kinds of data. It is the data only if it has so many times the bytes of the rest."""
# These lie beside datasets, and say nothing of what the dataset is.
_BESIDE = frozenset(
    {"zip", "7z", "rar", "ckpt", "safetensors", "pth", "onnx", "pdf", "md", "log", "other json", "weights", "notes"}
)
_SIZED_IN_A_FOLDER = 64
_COUNTED_IN_A_FOLDER = 20_000
_MOST_SIZED = 4000
_PATIENCE_S = 1.5
_MANY_FILES = 8
_MOST_STRAY_CLIPS = 2
_AS_LARGE = 0.8
_NO_CLAIM = -1
"""The weight of a kind that has no files here. Empty files weigh 0."""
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
    if suffix == "bin" and _is_archive(path):
        return "weights"
    return suffix


class _SizedFile(NamedTuple):
    path: str
    bytes: int
    stands_for: float = 1.0
    """How many files, itself among them."""


def _size_of(path: str) -> int:
    if os.path.isfile(path):
        return os.path.getsize(path)
    return 0


def _some_files_in(root: str) -> Iterator[_SizedFile]:
    """A folder may hold millions, so it is read breadth first and only for a while."""
    walk = FolderWalk(root, _COUNTED_IN_A_FOLDER)
    pending = deque([root])
    sized = 0
    deadline = time.monotonic() + _PATIENCE_S
    while pending:
        by_suffix: dict[str, list[str]] = {}
        for entry in walk.enter(pending.popleft(), lambda subfolder: pending.append(subfolder.path)):
            by_suffix.setdefault(suffix_of(entry.name), []).append(entry.path)
        for paths in by_suffix.values():
            some = paths[:: math.ceil(len(paths) / _SIZED_IN_A_FOLDER)]
            sized += len(some)
            for path in some:
                yield _SizedFile(path, _size_of(path), len(paths) / len(some))
        if not sized:
            continue
        if sized >= _MOST_SIZED or time.monotonic() >= deadline:
            return
        pending.reverse()  # Both ends take turns, so that a huge branch does not hide the others.


@dataclass(frozen=True)
class Contents:
    """The numbers of files and of bytes in a source, by `type_of`. In a large folder these are estimates."""

    files: Counter[str]
    bytes: Counter[str]

    def files_of(self, types: Iterable[str]) -> float:
        return sum(self.files[each] for each in types)

    def bytes_of(self, types: Iterable[str]) -> float:
        return sum(self.bytes[each] for each in types)

    def leading_format(self, formats: Sequence[Format]) -> Format:
        return max(formats, key=lambda form: (self.bytes_of(form.suffixes), self.files_of(form.suffixes)))

    def listed(self) -> str:
        """Such as `8 .tfrecord (3.1 GiB), 1 .png (20 KiB)`."""
        names = sorted(self.files, key=lambda name: -self.bytes[name])
        labels = {"": "without a suffix", "other json": ".json", "weights": ".bin of weights", "notes": ".txt"}
        shown = [f"{self.files[name]:,.0f} {labels.get(name, f'.{name}')} ({size(self.bytes[name])})" for name in names]
        return first_few(shown)


@functools.lru_cache(8)
def contents_of(source: str) -> Contents:
    some: Iterable[_SizedFile]
    if os.path.isdir(source):
        some = _some_files_in(source)
    else:
        named = expanded(source)[:_SIZED_IN_A_FOLDER] or [source]
        some = [_SizedFile(path, os.path.getsize(path)) for path in named if os.path.isfile(path)]
    contents = Contents(Counter(), Counter())
    for file in some:
        name = type_of(file.path)
        contents.files.update({name: file.stands_for})
        contents.bytes.update({name: file.bytes * file.stands_for})
    return contents


class Detection:
    """Weighs a source's contents against the formats of each kind. Of two that weigh the same, the earlier wins."""

    def __init__(self, contents: Contents, formats_by_kind: Mapping[str, Sequence[Format]]) -> None:
        self._contents = contents
        self._formats = formats_by_kind
        self._suffixes = {kind: suffixes_of(formats) for kind, formats in formats_by_kind.items()}
        every = [form for formats in formats_by_kind.values() for form in formats]
        self._readable = suffixes_of(every)
        self._text = suffixes_of(form for form in every if form.name == TEXT)
        self._weights = {kind: self._weight(kind) for kind in formats_by_kind}

    def _is_mostly_text(self) -> bool:
        contents = self._contents
        text = contents.bytes_of(self._text)
        other_readable = contents.bytes_of(self._readable - self._text)
        unreadable = contents.bytes_of(contents.bytes.keys() - self._readable - {"md", "notes"})
        media_files = sum(map(contents.files_of, MEDIA_SUFFIXES.values()))
        return text >= TEXT_OUTWEIGHS * other_readable and text >= unreadable and media_files < _MANY_FILES

    def _media_it_may_go_with(self, kind: str, files: float) -> list[frozenset[str]]:
        """A table of labels and a stray clip only go with the files beside them."""
        if self._contents.leading_format(self._formats[kind]).may_be_labels:
            return list(MEDIA_SUFFIXES.values())
        if kind == "video" and files <= _MOST_STRAY_CLIPS:
            return [MEDIA_SUFFIXES["images"]]
        return []

    def _weight(self, kind: str) -> float:
        """The bytes that speak for a kind."""
        contents = self._contents
        suffixes = self._suffixes[kind]
        if not self._is_mostly_text():
            suffixes -= self._text
        files = contents.files_of(suffixes)
        amount = contents.bytes_of(suffixes)
        if not files:
            return _NO_CLAIM
        for media in self._media_it_may_go_with(kind, files):
            are_many = contents.files_of(media) >= _MANY_FILES * min(files, 2 + files / _MANY_FILES)
            if are_many and contents.bytes_of(media) >= amount / 100:
                return _NO_CLAIM
        return amount

    def kind(self) -> str | None:
        """The one that reads most of the bytes. Files that no kind reads can outweigh only a few."""
        contents = self._contents
        kind = max(self._weights, key=lambda each: (self._weights[each], contents.files_of(self._suffixes[each])))
        if self._weights[kind] == _NO_CLAIM:
            return None
        files = contents.files_of(self._suffixes[kind])
        unreadable = contents.files.keys() - self._readable - _BESIDE
        is_most = contents.bytes_of(self._suffixes[kind]) >= contents.bytes_of(unreadable)
        is_many = files >= _MANY_FILES and 3 * files >= contents.files_of(unreadable)
        if is_most or is_many:
            return kind
        return None

    def likeliest_kinds(self) -> list[str]:
        """More than one where the bytes do not decide."""
        most = max(self._weights.values())
        return [kind for kind, weight in self._weights.items() if weight >= _AS_LARGE * most > 0]
