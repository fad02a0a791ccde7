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
from dltui.protocol.previews import ROWS_AT_ONCE

MOST_FIELDS = 64
_MOST_CONTAINERS = 256
_DEEPEST = 6
_MOST_ENTRIES = 32
_LONGEST_NAME = 200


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
    return parts


def _public(parts: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """An object that has only private attributes, such as a graph, keeps its fields in a container among them."""
    public = [(name, part) for name, part in parts if not (type(name) is str and name.startswith("_"))]
    stores = [(None, part) for _, part in parts if family_of(part) in ("dict", "record")]
    return public or stores[:1] or parts


def _joined(name: str, key: Any) -> str:
    if key is None:
        return name
    if type(key) is str:
        return f"{name}.{key[:_LONGEST_NAME]}".removeprefix(".")
    if is_exactly(key, int, float, bool):
        return f"{name}[{key}]"
    return f"{name}[<{type(key).__name__}>]"


class Splitter:
    def __init__(self, samples: int, first_row: int) -> None:
        self._samples, self._first_row = samples, first_row
        self._containers_left = _MOST_CONTAINERS
        self.has_stopped_short = False

    def columns(self, value: Any, name: str = "", depth: int = 0) -> Iterator[Column]:
        if family_of(value) == "ndarray" and dtype_of(value).kind in "OSU" and len(shape_of(value) or ()) == 1:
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
        """A long list of numbers that is not one for each sample is a single array, such as a row of tokens."""
        first = list(entries_of(sequence, slice(_MOST_ENTRIES)))
        if not first:
            return False
        if length_of(sequence) != self._samples:
            return not _is_numbers(first) and lists_samples(sequence, first, depth)
        are_fields = any(length_of(each) == self._samples for each in first) or class_attribute(
            type(sequence), "_fields"
        )
        is_of_one_kind = len({id(type(each)) for each in first}) == 1
        return lists_samples(sequence, first, depth) or (is_of_one_kind and not are_fields)

    def _listed(self, name: str, entries: dict[int, Any], length: int, depth: int) -> Iterator[Column]:
        """A list of records gives a field for each of their keys."""
        first = next(iter(entries.values()), None)
        is_a_row = is_sequence(first) and lists_samples(first, list(entries_of(first, slice(_MOST_ENTRIES))), 0)
        parts = [] if is_a_row else self._opened(first, depth)
        if not parts:
            yield Column(name or "batch", None, entries, length)
            return
        records = {at: {_joined("", key): part for key, part in _parts_of(entry)} for at, entry in entries.items()}
        for key, _ in parts:
            column = {at: record.get(_joined("", key)) for at, record in records.items()}
            yield from self._listed(_joined(f"{name.removesuffix('[:]')}[:]", key), column, length, depth + 1)


def _is_numbers(entries: list[Any]) -> bool:
    return all(is_exactly(each, bool, int, float) for each in entries)
