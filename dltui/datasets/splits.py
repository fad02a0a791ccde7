"""Which split a name stands for: that of a file or an array, or the value in a column.

The words are those of the `datasets` library. A class that is called `train` or `test tube` makes no split.
"""

from __future__ import annotations

import functools
import os
import re
import shlex
from collections import Counter
from collections.abc import Collection, Sequence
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
MOST_LABELS = 16
"""A column with more different values holds no splits."""
_LABEL = re.compile(r"[\w -]{1,24}")
_FLAG_COLUMN = re.compile(r"(?i)is[_ -]?(train|test)(ing)?([_ -]\w+)?")
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)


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


def split_named(label: str) -> str:
    """Such as `test` for `PublicTest`. Empty if the label names no split."""
    mark = None
    if _LABEL.fullmatch(label):
        mark = _mark_of_part(label, True)
    if mark and mark.split != _FORM:
        return mark.split
    return ""


def split_of_cell(column: str, label: str) -> str:
    """A column such as `is_train` names the split itself, and its cells say whether a row is in it."""
    if flag := _FLAG_COLUMN.fullmatch(column):
        if not _FLAGS.get(label.lower()):
            return ""
        return flag[1].lower()
    return split_named(label)


def is_named_for_splits(column: str) -> bool:
    return column.lower() in _PARTITION_KEYS or _FLAG_COLUMN.fullmatch(column) is not None


def holds_splits(column: str, labels: Collection[str]) -> bool:
    """By all of a column's different values. `train` beside `truck` is a class, and `dev` beside `test` a server."""
    filled = [label for label in labels if label]
    splits = {split_of_cell(column, label) for label in filled}
    if len(filled) > MOST_LABELS:
        return False
    if is_named_for_splits(column):
        return any(splits)
    return TRAINING in splits and "" not in splits


def _meant_by_default(splits: Collection[str]) -> str | None:
    """Data that is in no split stands in for a training split that is absent."""
    if TRAINING in splits:
        return TRAINING
    if trainings := [split for split in splits if split_named(split) == TRAINING]:
        if len(trainings) != 1:
            return None
        return trainings[0]
    if "" in splits:
        return ""
    present = [split for split in splits if split != _FORM] or [_FORM]
    if len(present) != 1:
        return None
    return present[0]


def split_options(splits: Collection[str]) -> str:
    usual = [split for split in _WORDS if split in splits]
    others = sorted(set(splits) - {*usual, "", _FORM})
    return " or ".join(f"--set {shlex.quote(f'split={split}')}" for split in (*usual, *others, "all"))


def split_to_read(splits: Collection[str], wanted: str) -> str:
    """`wanted` is the knob `split`."""
    if wanted == "auto":
        if (meant := _meant_by_default(splits)) is None:
            raise UsageError(f"no split is plainly the training split; choose with {split_options(splits)}")
        return meant
    if wanted == "none" and "" in splits:
        return ""
    if wanted and wanted in splits:
        return wanted
    # A dataset may say `val` where the user says `validation`.
    if len(alike := [split for split in splits if split_named(split) == _SPLIT_OF.get(wanted.lower())]) == 1:
        return alike[0]
    raise UsageError(f"there is no {wanted} split; choose with {split_options(splits)}")


def split_in_words(split: str) -> str:
    if split in _WORDS:
        return f"{'training' if split == TRAINING else split} split"
    if split:
        return f"split {split}"
    return "what is in no split"
