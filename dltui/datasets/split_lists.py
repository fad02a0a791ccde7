"""The splits of images, videos or sounds, as the lists beside them give them."""

from __future__ import annotations

import contextlib
import csv
import functools
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dltui.datasets.folders import suffix_of
from dltui.datasets.splits import (
    MOST_LABELS,
    TRAINING,
    holds_splits,
    is_named_for_splits,
    mark_of,
    split_named,
    split_of_cell,
    split_options,
)
from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.text import BYTE_ORDER_MARK, GIVE_ENCODING, undecodable
from dltui.model.units import size

_SUFFIXES = frozenset({"txt", "csv", "tsv"})
_SEPARATORS = ",;\t "
_ABOUT_SPLITS = re.compile(r"(?i)split|partition")
_MOST_LISTS = 16
_MOST_LIST_BYTES = 256 << 20
_LINES_LOOKED_AT = 500
_LONGEST_LINE = 1 << 16
_CELLS_LOOKED_AT = 32
_MOST_LINES_A_FILE = 50
"""A list may have a line for each box. A field with fewer values than that holds classes."""
_MOST_CODES = 3
_NEARLY_ALL = 0.9
_OR_READ_ALL = "--set split=all reads the files without this list"


@dataclass
class Listed:
    splits: dict[str, list[str]] = field(default_factory=dict)
    lists: dict[str, list[str]] = field(default_factory=dict)
    """For each split, the lists that gave it."""
    unsearched: list[str] = field(default_factory=list)
    """Lists that might have given splits and cannot be read, each with the reason."""


class _Place(NamedTuple):
    """The column in which a list's lines name the files."""

    separator: str
    column: int


def _keys(name: str) -> tuple[str, str]:
    """The ways in which a list may name a file: by its stem, with or without its folder."""
    parts = name.replace("\\", "/").split("/")
    stem = os.path.splitext(parts[-1])[0]
    return "/".join([*parts[-2:-1], stem]), stem


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells[:_CELLS_LOOKED_AT]]


def _at(cells: Sequence[str], column: int) -> str:
    if column < len(cells):
        return cells[column]
    return ""


class _List:
    def __init__(self, root: str, name: str, encoding: str) -> None:
        self.name = name
        self._path = os.path.join(root, name)
        self._encoding = encoding

    def _lines(self) -> Iterator[str]:
        fix = f"{GIVE_ENCODING}; {_OR_READ_ALL}"
        with os_errors_as_usage(f"cannot read {self._path}"), open(self._path, encoding=self._encoding) as file:
            number = 0
            try:
                for number, line in enumerate(iter(functools.partial(file.readline, _LONGEST_LINE), ""), 1):
                    if "\0" in line:
                        raise UsageError(f"{self._path}, line {number:,}: it has a zero byte, as UTF-16 has; {fix}")
                    if line := line.removeprefix(BYTE_ORDER_MARK).strip("\n "):
                        yield line
            except UnicodeError as error:
                raise undecodable(error, self._path, self._encoding, fix, number) from None

    @functools.cached_property
    def _start(self) -> list[str]:
        return list(itertools.islice(self._lines(), _LINES_LOOKED_AT))

    def first_rows(self, separator: str) -> list[list[str]]:
        return [_cells(line, separator) for line in self._start]

    def rows(self, separator: str) -> Iterator[list[str]]:
        if os.path.getsize(self._path) > _MOST_LIST_BYTES:
            raise UsageError(
                f"{self._path} may give the splits, and is over the limit of {size(_MOST_LIST_BYTES)}; {_OR_READ_ALL}"
            )
        return (_cells(line, separator) for line in self._lines())

    def speaks_of_splits(self) -> bool:
        if _ABOUT_SPLITS.search(os.path.basename(self.name)):
            return True
        cells = {cell for separator in _SEPARATORS for row in self.first_rows(separator) for cell in row}
        return any(split_named(cell) or is_named_for_splits(cell) for cell in cells)

    def place_of(self, keys: dict[str, str]) -> _Place | None:
        """The column that names the most files, if most of the first lines name one there."""
        files: dict[_Place, tuple[int, int]] = {}
        for separator in _SEPARATORS:
            rows = self.first_rows(separator)
            width = max(map(len, rows), default=0)
            for column in range(width):
                found = list(filter(None, (_key_in(_at(row, column), keys) for row in rows)))
                if 2 * len(found) >= len(rows) and len(found) <= _MOST_LINES_A_FILE * len(set(found)):
                    # A whole line such as `7.jpg train` has the right stem too, so more columns break a tie.
                    files[_Place(separator, column)] = len(set(found)), width
        return max(files, key=files.__getitem__, default=None)


def _key_in(cell: str, keys: dict[str, str]) -> str | None:
    return next((keys[key] for key in _keys(cell) if key in keys), None)


class _Search:
    def __init__(self, names: Sequence[str], lists: Sequence[_List], wanted: str) -> None:
        self._names = names
        self._lists = lists
        self._wanted = wanted
        self.unsearched: list[str] = []

    @functools.cached_property
    def _keys(self) -> dict[str, str]:
        """From what a list may call a file to its key."""
        return {key: key for name in self._names for key in _keys(name)}

    def _files(self, keys: set[str]) -> list[str]:
        return [name for name in self._names if not keys.isdisjoint(_keys(name))]

    def _keys_by_id(self, own: _List) -> Iterator[dict[str, str]]:
        """A list may number the files as another beside it does, whose lines are a number and a name."""
        folder = os.path.dirname(own.name)
        beside = [each for each in self._lists if each is not own and os.path.dirname(each.name) == folder]
        for other in beside[:_MOST_LISTS]:
            with contextlib.suppress(UsageError):  # It is named as passed over.
                if (place := other.place_of(self._keys)) and place.column:
                    rows = other.rows(place.separator)
                    yield {row[0]: key for row in rows if (key := _key_in(_at(row, place.column), self._keys))}

    def _columns(self, own: _List, place: _Place, keys: dict[str, str]) -> list[tuple[str, dict[str, set[str]]]]:
        """Each column with few values: its name, and for each value the keys of its files."""
        header: list[str] = []
        columns: dict[int, dict[str, set[str]]] = {}
        for row in own.rows(place.separator):
            if key := _key_in(_at(row, place.column), keys):
                for column, cell in enumerate(row):
                    if column != place.column and len(values := columns.setdefault(column, {})) <= MOST_LABELS:
                        values.setdefault(cell, set()).add(key)
            elif not columns and len(row) > len(header):
                header = row
        return [(_at(header, column), values) for column, values in columns.items() if len(values) > 1]

    def _by_codes(self, own: _List, values: dict[str, set[str]]) -> dict[str, list[str]]:
        """Some datasets mark their training split with 1, and others with 0, so only the user can say."""
        splits = {code: self._files(keys) for code, keys in values.items()}
        if sum(map(len, splits.values())) < _NEARLY_ALL * len(self._names):
            return {}
        if self._wanted == "auto":
            counts = ", ".join(f"{len(files):,} with {code}" for code, files in sorted(splits.items()))
            raise UsageError(
                f"{own.name} marks the files' splits ({counts}), and does not say which is for training; "
                f"choose with {split_options(splits)}"
            )
        return splits

    def _by_column(self, own: _List) -> dict[str, list[str]]:
        for keys in itertools.chain([self._keys], self._keys_by_id(own)):
            if place := own.place_of(keys):
                break
        else:
            return {}
        columns = self._columns(own, place, keys)
        for name, values in columns:
            if holds_splits(name, values):
                splits: dict[str, set[str]] = {}
                for label, own_keys in values.items():
                    splits.setdefault(split_of_cell(name, label), set()).update(own_keys)
                return {split: self._files(own_keys) for split, own_keys in splits.items() if split}
        for name, values in reversed(columns):
            if len(values) <= _MOST_CODES and _ABOUT_SPLITS.search(name or os.path.basename(own.name)):
                return self._by_codes(own, values)
        return {}

    def by_column(self) -> Listed | None:
        """From one list that gives each file's split. A folder may hold a text for each file, so few are opened."""

        def is_about_splits(each: _List) -> bool:
            return _ABOUT_SPLITS.search(os.path.basename(each.name)) is not None

        likeliest = sorted(self._lists, key=lambda each: (not is_about_splits(each), each.name.count("/")))
        for own in likeliest[:_MOST_LISTS]:
            try:
                speaks = own.speaks_of_splits()
            except UsageError as error:
                if suffix_of(own.name) != "txt":
                    self.unsearched.append(str(error))
                continue
            if speaks and (splits := self._by_column(own)):
                return Listed(splits, {split: [own.name] for split in splits})
        return None

    def _listed_in(self, own: _List) -> set[str]:
        if not (place := own.place_of(self._keys)):
            return set()
        return set(filter(None, (_key_in(_at(row, place.column), self._keys) for row in own.rows(place.separator))))

    def by_names(self) -> Listed:
        """From lists such as `train.txt`. Of each split's lists, the most plainly named count."""
        marked = [(each, mark) for each in self._lists if (mark := mark_of(os.path.basename(each.name)))]
        if any(mark.split == TRAINING and "trainval" not in each.name for each, mark in marked):
            marked = [(each, mark) for each, mark in marked if "trainval" not in each.name]
        found = Listed()
        for split in {split_named(mark.split) for _, mark in marked} - {""}:
            own = [(each, len(mark.rest)) for each, mark in marked if mark.split == split]
            shortest = min(length for _, length in own)
            plainest = [each for each, length in own if length == shortest][:_MOST_LISTS]
            if any(re.search(r"\d", os.path.basename(each.name)) for each in plainest):
                plainest = plainest[:1]  # They are folds, of which a run uses one.
            keys = {each.name: self._listed_in(each) for each in plainest}
            if files := self._files(set[str]().union(*keys.values())):
                found.splits[split], found.lists[split] = files, [name for name in keys if keys[name]]
        return found


def by_lists(root: str, names: Sequence[str], every: Sequence[str], wanted: str, encoding: str) -> Listed:
    """The lists are among `every` file of the folder. Names that none of them gives a split are under the empty one."""
    search = _Search(names, [_List(root, name, encoding) for name in every if suffix_of(name) in _SUFFIXES], wanted)
    found = search.by_column() or search.by_names()
    listed = set[str]().union(*found.splits.values())
    if rest := [name for name in names if name not in listed]:
        found.splits[""] = rest
    if not listed:
        found.unsearched = search.unsearched
    return found
