"""The splits inside an HDF5 or .npz file: in the names of its arrays, or in arrays that list groups or rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dltui.datasets.arrays import Stored, values_of
from dltui.datasets.splits import (
    MOST_LABELS,
    OUTWEIGHS_INDICES,
    TRAINING,
    by_split,
    holds_splits,
    is_named_for_splits,
    mark_of,
    split_named,
    split_of_cell,
    split_to_read,
)

_OF_INDICES = re.compile(r"(?i)idxs?|ind(s|ex|exes|ices)\b|ind(s|ex|exes|ices)_")
_LONGEST_NAME_BYTES = 1024


class Part(NamedTuple):
    """What one split has of a file: some arrays, or the numbers of some rows."""

    members: Any
    split: str = ""
    listed_in: str = ""
    """The array that says so."""


def bytes_of_arrays(arrays: Sequence[Stored]) -> int:
    return sum(each.bytes for each in arrays)


def _last_name(stored: Stored) -> str:
    return stored.name.rpartition("/")[2]


def _is_of_words(stored: Stored) -> bool:
    """An .npz file holds objects as pickles, which are never opened."""
    is_text = stored.dtype.kind in "SU" or (stored.dtype.kind == "O" and stored.is_hdf5)
    return is_text and len(stored.shape) == 1 and stored.dtype.itemsize <= _LONGEST_NAME_BYTES


def _word(value: object) -> str:
    """HDF5 declares its text to be ASCII or UTF-8. Other bytes then match no name."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value)


def _plainest_by_split(arrays: Sequence[Stored]) -> dict[str, Stored]:
    """`train` is meant rather than `20_percent_train`."""
    found: dict[str, Stored] = {}
    for each in sorted(arrays, key=lambda each: len(each.name)):
        if mark := mark_of(each.name):
            found.setdefault(mark.split, each)
    return found


def _by_listed_groups(arrays: Sequence[Stored], wanted: str) -> Part | None:
    """Splits by arrays such as `mask/train`, whose words are the names of episodes."""
    parts = {part for each in arrays for part in each.name.split("/")}
    lists = {}
    for split, each in _plainest_by_split(list(filter(_is_of_words, arrays))).items():
        if each.shape[0] and _word(values_of(each, slice(1))[0]) in parts:
            lists[split] = each
    if not lists:
        return None
    members = {split: set(map(_word, values_of(each))) for split, each in lists.items()}
    if TRAINING not in lists:
        members[""] = set()
    split = split_to_read(members, wanted)
    if split:
        own = [each for each in arrays if not members[split].isdisjoint(each.name.split("/"))]
        return Part(own, split, lists[split].name)
    listed = set[str]().union(*members.values())
    return Part([each for each in arrays if listed.isdisjoint(each.name.split("/")) and not mark_of(each.name)])


def _selects_rows(stored: Stored) -> bool:
    """Whether it is an array such as `train_idx`, `train_mask` or `is_train`."""
    if len(stored.shape) != 1 or not mark_of(stored.name):
        return False
    if stored.dtype.kind == "b" or is_named_for_splits(_last_name(stored)):
        return True
    return stored.dtype.kind in "iu" and _OF_INDICES.search(stored.name) is not None


def _by_names(arrays: list[Stored], wanted: str) -> Part:
    """Splits by the arrays' names, such as `x_train` of `x_train` and `x_test`."""
    splits = by_split([each.name for each in arrays], may_be_classes=False)
    if splits.keys() == {""}:
        return Part(arrays)
    unsplit = set(splits.get("", ()))
    rest = [each for each in arrays if each.name in unsplit]
    marked = [each for each in arrays if each.name not in unsplit]
    if wanted == "auto" and splits.keys() == {"", "validation"}:  # An array called `valid` flags the samples.
        return Part(arrays)
    if rest and all(map(_selects_rows, marked)):
        return Part(rest)
    if wanted == "auto" and bytes_of_arrays(rest) >= OUTWEIGHS_INDICES * bytes_of_arrays(marked):
        if TRAINING in splits:
            return Part(rest)
        return Part(arrays)
    split = split_to_read(splits, wanted)
    names = set(splits[split])
    return Part([each for each in arrays if each.name in names], split)


def arrays_of_split(arrays: list[Stored], wanted: str) -> Part:
    """The arrays that a split has of one file. `wanted` is the knob `split`."""
    if wanted == "all" or not (arrays and arrays[0].name):
        return Part(arrays)
    return _by_listed_groups(arrays, wanted) or _by_names(arrays, wanted)


def _by_labels(stored: Stored, wanted: str) -> Part | None:
    """An array with a split's name or a flag for each row."""
    name = _last_name(stored)
    if not (is_named_for_splits(name) or (_is_of_words(stored) and split_named(_word(values_of(stored, slice(1))[0])))):
        return None
    values, codes = np.unique(values_of(stored), return_inverse=True)
    labels = list(map(_word, values[: MOST_LABELS + 1]))
    if not holds_splits(name, labels):
        return None
    splits = [split_of_cell(name, label) for label in labels]
    split = split_to_read(set(splits), wanted)
    return Part(np.flatnonzero(np.array(splits)[codes] == split), split, stored.name)


def _numbers_in(stored: Stored, rows: int) -> Any:
    """The rows that it picks, or None unless it is a mask or a list of indices for so many rows."""
    values = values_of(stored)
    if stored.dtype.kind == "b":
        if len(values) != rows:
            return None
        return np.flatnonzero(values)
    if len(values) and values.min() >= 0 and values.max() < rows:
        return values
    return None


def rows_of_split(arrays: Sequence[Stored], rows: int, wanted: str) -> Part | None:
    """The rows of a split, if one of a file's arrays says which of its `rows` those are."""
    for each in arrays:
        is_readable = each.holds_numbers or _is_of_words(each)
        if is_readable and each.shape == (rows,) and (part := _by_labels(each, wanted)):
            return part
    lists = _plainest_by_split([each for each in arrays if _selects_rows(each)])
    numbers = {split: _numbers_in(each, rows) for split, each in lists.items()}
    if TRAINING not in lists or any(each is None for each in numbers.values()):
        return None
    split = split_to_read(lists, wanted)
    return Part(numbers[split], split, lists[split].name)
