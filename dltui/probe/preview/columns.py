"""Taking a batch apart into its named fields, however its containers are nested."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple

from dltui.probe.measure.batches import lists_samples
from dltui.probe.preview.arrays import numpy
from dltui.probe.safety.inspecting import (
    attributes,
    class_attribute,
    dtype_of,
    entries_of,
    family_of,
    fields_of,
    is_a,
    is_exactly,
    is_scalar,
    is_sequence,
    length_of,
    shape_of,
    slots,
)
from dltui.probe.safety.mapped import may_be_mapped
from dltui.protocol.previews import ROWS_AT_ONCE

MOST_FIELDS = 64
_MOST_CONTAINERS = 256
_DEEPEST = 6
_MOST_ENTRIES = 32
_MOST_LISTED_FIELDS = 8
_LONGEST_NAME = 200
_OWN_COUNT = "__samples__"  # dltui's own kinds add this to their batches


class Column(NamedTuple):
    """One value, or some entries of a list that has one for each sample."""

    name: str
    value: Any = None
    entries: dict[int, Any] | None = None
    length: int = 1


def page_of(length: int, first_row: int, rows: int = ROWS_AT_ONCE) -> range:
    """The rows from `first_row` on, or the last page of a field that is shorter."""
    first = max(0, min(first_row, (length - 1) // ROWS_AT_ONCE * ROWS_AT_ONCE))
    return range(first, min(length, first + rows))


def _parts_of(value: Any) -> list[tuple[Any, Any]]:
    """The names and values that a container or an object of the job's holds."""
    family = family_of(value)
    if family == "array":
        return fields_of(attributes(value).get("_tensordict"), MOST_FIELDS + 1) or []
    if family in ("tensor", "ndarray") or is_scalar(value) or is_a(value, "PIL.Image", "Image"):
        return []
    if issubclass(type(value), (type, ModuleType)):
        return []
    parts = fields_of(value, MOST_FIELDS + 1)
    if parts is None:
        parts = list(islice((attributes(value) or slots(value)).items(), MOST_FIELDS + 1))
    if family == "tuple" and type(names := class_attribute(type(value), "_fields")) is tuple:
        return list(zip(names, (part for _, part in parts), strict=False))
    if family in ("record", "other"):
        return _public(parts)
    return [(name, part) for name, part in parts if not (type(name) is str and name == _OWN_COUNT)]


def _public(parts: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """An object that has only private attributes, such as a graph, keeps its fields in a container among them."""
    public = [(name, part) for name, part in parts if not (type(name) is str and name.startswith("_"))]
    stores = [(None, part) for _, part in parts if family_of(part) in ("dict", "record")]
    return public or stores[:1] or parts


def _joined(name: str, key: Any) -> str:
    if key is None:
        return name
    if is_a(key, "enum", "Enum"):
        key = attributes(key).get("_name_")
    if issubclass(type(key), str):
        return f"{name}.{str.__getitem__(key, slice(_LONGEST_NAME))}".removeprefix(".")
    shown = key if is_exactly(key, int, float, bool) else f"<{type(key).__name__}>"
    return f"{name or 'batch'}[{shown}]"


class Splitter:
    def __init__(self, samples: int, first_row: int) -> None:
        self._samples, self._first_row = samples, first_row
        self._containers_left = _MOST_CONTAINERS
        self.has_stopped_short = False

    def columns(self, value: Any, name: str = "", depth: int = 0) -> Iterator[Column]:
        if _lists_objects(value):
            length = length_of(value) or 0
            entries = {at: numpy().ndarray.item(value, at) for at in self._wanted(length)}
            yield from self._listed(name, entries, length, depth)
        elif is_sequence(value) and self._has_an_entry_a_sample(value, depth):
            length = length_of(value) or 0
            yield from self._listed(name, {at: entries_of(value, at) for at in self._wanted(length)}, length, depth)
        elif parts := self._opened(value, depth):
            for key, part in parts:
                yield from self.columns(part, _joined(name, key), depth + 1)
        else:
            yield Column(name or "batch", value)

    def _opened(self, value: Any, depth: int) -> list[tuple[Any, Any]]:
        parts = _parts_of(value)
        if parts and (depth >= _DEEPEST or not self._containers_left):
            self.has_stopped_short = True
            return []
        self._containers_left -= bool(parts)
        return parts

    def _wanted(self, length: int) -> range:
        if length <= _MOST_ENTRIES:
            return range(length)
        return page_of(length, self._first_row, _MOST_ENTRIES)

    def _has_an_entry_a_sample(self, sequence: Any, depth: int) -> bool:
        """Otherwise it has an entry for each field, or is a single array, such as a row of tokens."""
        first = _first_entries(sequence)
        if not first or class_attribute(type(sequence), "_fields"):
            return False
        are_batched = all(length_of(each) == self._samples for each in first)
        if length_of(sequence) == self._samples:
            is_of_one_kind = len({id(type(each)) for each in first}) == 1
            has_a_batched = any(length_of(each) == self._samples for each in first)
            return lists_samples(sequence, first, depth) or (is_of_one_kind and not has_a_batched)
        if _are_numbers(first) or (are_batched and len(first) <= _MOST_LISTED_FIELDS):
            return False
        return lists_samples(sequence, first, depth)

    def _listed(self, name: str, entries: dict[int, Any], length: int, depth: int) -> Iterator[Column]:
        """A list of records gives a field for each of their keys."""
        first = next((each for each in entries.values() if each is not None), None)
        parts = [] if _is_a_row(first) else self._opened(first, depth)
        if not parts:
            yield Column(name or "batch", None, entries, length)
            return
        if is_sequence(first) and len(parts) > _MOST_LISTED_FIELDS:
            parts, self.has_stopped_short = parts[:_MOST_LISTED_FIELDS], True
        records = {at: {_joined("", key): part for key, part in _parts_of(entry)} for at, entry in entries.items()}
        for key, _ in parts:
            column = {at: record.get(_joined("", key)) for at, record in records.items()}
            of_each = name if "[:]" in name else f"{name or 'batch'}[:]"
            yield from self._listed(_joined(of_each, key), column, length, depth + 1)


def _lists_objects(value: Any) -> bool:
    """Whether it is a numpy array of objects or strings, with one axis, that can be read."""
    if family_of(value) != "ndarray" or dtype_of(value).kind not in "OSU" or len(shape_of(value) or ()) != 1:
        return False
    return not may_be_mapped(numpy().ndarray.view(value, numpy().ndarray))


def _first_entries(sequence: Any) -> list[Any]:
    return list(entries_of(sequence, slice(_MOST_ENTRIES)))


def _are_numbers(entries: list[Any]) -> bool:
    return all(is_exactly(each, bool, int, float) for each in entries)


def _is_a_row(value: Any) -> bool:
    """A list of numbers or of words is one sample's value, and is not taken apart."""
    if not is_sequence(value):
        return False
    entries = _first_entries(value)
    return _are_numbers(entries) or (family_of(value) == "list" and all(type(each) is str for each in entries))
