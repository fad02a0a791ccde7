"""Which split a file or an array belongs to, by its name or by the lists that come with a dataset."""

from __future__ import annotations

import codecs
import contextlib
import functools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dltui.model.errors import UsageError

TRAINING = "train"
_WORDS = {
    TRAINING: ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
"""Those of the `datasets` library."""
_FORM = "submission"
"""A contest's form for the answers, which is never the data."""
_SPLIT_OF = {word: split for split, words in _WORDS.items() for word in words} | {
    "trainval": TRAINING,
    "tr": TRAINING,
    "ts": "test",
    "submission": _FORM,
}
_LONG_WORDS = "|".join(sorted((word for word in _SPLIT_OF if len(word) > 2), key=len, reverse=True))
# A word ends at anything but a letter, at a capital, or at one of the nouns that people join to it.
_WORD = re.compile(
    rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:({_LONG_WORDS})(?:set|data|list|annot|images|labels)?)"
    r"(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))|(?<=images|labels)(Tr|Ts)$"
)
_PARTITION_KEYS = ("split", "set", "subset", "partition")
_NEARLY_ALL = 0.9
_MORE_THAN_A_CLASS = 0.6
_MOST_FILES_BESIDE = 8
OUTWEIGHS_INDICES = 20
"""Where the rest has so many times the bytes of all splits, these may only list which of it belongs to each."""
_MOST_LINES_A_FILE = 50
"""A list may have a line for each box. A field with fewer values than that holds classes."""
LIST_SUFFIXES = frozenset({"txt", "csv", "tsv"})
_MOST_LISTS = 16
_LISTED_FIELDS = 3
_MOST_LIST_BYTES = 256 << 20


class Mark(NamedTuple):
    split: str
    rest: str
    """The other letters of the name that has the split's word."""
    is_folder: bool


def _mark_of_part(part: str, is_folder: bool) -> Mark | None:
    key, equals, _ = part.partition("=")
    if equals and key.lower() not in _PARTITION_KEYS:
        return None
    splits = {_SPLIT_OF[(found[1] or found[2]).lower()] for found in _WORD.finditer(part)}
    if _FORM in splits:
        splits = {_FORM}
    if len(splits) != 1:  # `train_test_split` is neither
        return None
    stem = part if is_folder else os.path.splitext(part)[0]
    return Mark(splits.pop(), re.sub(r"[\W\d_]", "", _WORD.sub("", stem)).lower(), is_folder)


@functools.lru_cache(4096)
def _mark_of_folder(folder: str) -> Mark | None:
    return next(filter(None, (_mark_of_part(part, True) for part in folder.split("/"))), None)


def mark_of(name: str) -> Mark | None:
    """The outermost part of the path decides, so a split may hold a class that is called `train`."""
    folder, _, file = name.rpartition("/")
    return _mark_of_folder(folder) or _mark_of_part(file, False)


def shared_folder(names: Sequence[str]) -> str:
    """With its last slash, or empty."""
    start = os.path.commonprefix([min(names), max(names)])
    return start[: start.rfind("/") + 1]


def _are_splits(marks: Counter[Mark | None], may_be_classes: bool) -> bool:
    """Whether the marks are meant as splits. `bullet train` and `test tube` are two classes among many."""
    marked = [mark for mark in marks if mark]
    training = {mark.rest for mark in marked if mark.split == TRAINING}
    others = [mark for mark in marked if mark.split != TRAINING]
    share = 1 - marks[None] / marks.total()
    if share >= _NEARLY_ALL and (others or not may_be_classes):
        return True
    if not may_be_classes:
        has_plain_other = any(not mark.rest or mark.rest in training or mark.split == _FORM for mark in others)
        return has_plain_other or share >= 1 / (1 + _MOST_FILES_BESIDE)
    if marks[Mark(TRAINING, "", True)] >= _MORE_THAN_A_CLASS * marks.total():
        return True
    # Without a training split, `valid` is likelier a class beside `invalid`.
    alike = [mark for mark in others if mark.rest in training or (not mark.rest and (training or mark.split == "test"))]
    return any(mark.is_folder or share >= 0.5 for mark in alike)


def by_split(names: Sequence[str], may_be_classes: bool) -> dict[str, list[str]]:
    """Names of no split are under the empty name."""
    start = len(shared_folder(names))
    marks = [mark_of(name[start:]) for name in names]
    if not _are_splits(Counter(marks), may_be_classes):
        return {"": list(names)}
    splits: dict[str, list[str]] = {}
    for name, mark in zip(names, marks, strict=True):
        splits.setdefault(mark.split if mark else "", []).append(name)
    return splits


def _keys(name: str) -> Iterator[str]:
    """The ways in which a list may name a file: by its stem, with or without its folder."""
    parts = name.split("/")
    stem = os.path.splitext(parts[-1])[0]
    yield "/".join([*parts[-2:-1], stem])
    yield stem


def _keys_by_field(lines: Sequence[bytes], separators: str, known: set[str]) -> list[list[str]]:
    """For each of the lines' first fields, the files that it names. They are decoded as the names on disk are."""
    fields = [list[str]() for _ in range(_LISTED_FIELDS)]
    for line in lines:
        for found, field in zip(fields, re.split(separators, os.fsdecode(line)), strict=False):
            found += [key for key in _keys(field.strip('"')) if key in known][:1]
    return fields


def _listed(path: str, known: set[str]) -> set[str]:
    """The keys in that field of the lines which names the most files, if most lines name one."""
    lines: list[bytes] = []
    with contextlib.suppress(OSError):
        if os.path.getsize(path) <= _MOST_LIST_BYTES:
            with open(path, "rb") as file:
                lines = file.read().removeprefix(codecs.BOM_UTF8).splitlines()
    fields = _keys_by_field(lines, r"[,;\t ]", known)
    if any(" " in key for key in known):  # A space may then be part of a name.
        fields += _keys_by_field(lines, r"[,;\t]", known)
    best = max(fields, key=lambda found: len(set(found)))
    if 2 * len(best) < len(lines) or len(best) > _MOST_LINES_A_FILE * len(set(best)):
        return set()
    return set(best)


def by_lists(root: str, names: Sequence[str], lists: Sequence[str]) -> dict[str, list[str]]:
    """The splits as files such as `train.txt` give them. Of each split's lists, the most plainly named count."""
    marked = [(name, mark) for name in lists if (mark := _mark_of_part(os.path.basename(name), False))]
    if any(mark.split == TRAINING and "trainval" not in name for name, mark in marked):
        marked = [(name, mark) for name, mark in marked if "trainval" not in name]
    known = {key for name in names for key in _keys(name)} if marked else set()
    splits: dict[str, list[str]] = {}
    for split in _WORDS:
        own = sorted((len(mark.rest), name) for name, mark in marked if mark.split == split)[:_MOST_LISTS]
        plainest = [name for length, name in own if length == own[0][0]]
        if any(re.search(r"\d", os.path.basename(name)) for name in plainest):  # folds, of which a run uses one
            plainest = plainest[:1]
        if keys := set[str]().union(*(_listed(os.path.join(root, name), known) for name in plainest)):
            splits[split] = [name for name in names if not keys.isdisjoint(_keys(name))]
    listed = set[str]().union(*splits.values())
    if rest := [name for name in names if name not in listed]:
        splits[""] = rest
    return splits


def split_to_read(splits: dict[str, list[str]], wanted: str) -> str:
    """`wanted` is the knob `split`. Data that is in no split stands in for a training split that is absent."""
    present = [split for split in _WORDS if split in splits]
    if wanted == "none" and "" in splits:
        return ""
    if wanted in splits:
        return wanted
    if wanted == "auto":
        if TRAINING in splits:
            return TRAINING
        if "" in splits:
            return ""
        if len(present) <= 1:
            return (present or [_FORM])[0]
    options = " or ".join(f"--set split={split}" for split in (*present, "all"))
    raise UsageError(f"there is no {'training' if wanted == 'auto' else wanted} split; choose with {options}")
