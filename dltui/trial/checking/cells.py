"""The places where a visit might store something, each with what it held when it was first seen."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy

from dltui.probe.safety.inspecting import attributes, is_a
from dltui.trial.checking.following import array_of, is_array, parts_of, quick_checksum

_MOST_CELLS = 400
_MOST_BYTES = 256 << 20
_MOST_ENTRIES = 64
_MOST_LISTED = 1 << 15
_MOST_COLUMNS = 16
_SMALL = 1 << 20
_NUMBERS = (int, float, numpy.number)
_ABSENT = object()


def _mark(value: Any) -> int:
    if isinstance(value, (*_NUMBERS, str, bytes)):
        return hash(repr(value))
    if is_array(value) and (array := array_of(value)) is not None:
        return quick_checksum(array)
    return id(value)


def _has_entry(table: Any, key: Any) -> bool:
    if isinstance(table, dict):
        return key in table
    return type(key) is int and 0 <= key < len(table)


class Cell:
    number: float | None = None
    """What it held, if that is a single number."""
    holds_fractions = False

    def __init__(self) -> None:
        self.first = self.mark()

    def mark(self) -> int:
        """It changes with the contents. Shuffling a list or a cloud of points loses nothing, and leaves it alone."""
        raise NotImplementedError

    def restore(self) -> None:
        raise NotImplementedError


class ArrayCell(Cell):
    def __init__(self, array: numpy.ndarray) -> None:
        self._array, self._saved = array, array.copy()
        self.number = array.item() if array.size == 1 else None
        self.holds_fractions = array.dtype.kind == "f"
        super().__init__()

    def mark(self) -> int:
        array = self._array.squeeze()
        if array.ndim == 2 and array.shape[1] <= _MOST_COLUMNS < len(array) and array.size <= _MOST_LISTED:
            array = numpy.sort(array, axis=0)
        return quick_checksum(array)

    def restore(self) -> None:
        self._array[...] = self._saved


class ImageCell(Cell):
    def __init__(self, image: Any) -> None:
        self._image, self._saved = image, image.copy()
        super().__init__()

    def mark(self) -> int:
        return _mark(self._image)

    def restore(self) -> None:
        vars(self._image).update(vars(self._saved.copy()))


class ListCell(Cell):
    def __init__(self, values: list[Any]) -> None:
        self._values, self._saved = values, list(values)
        super().__init__()

    def mark(self) -> int:
        return hash(tuple(sorted(hash(each) if type(each) in (int, str) else id(each) for each in self._values)))

    def restore(self) -> None:
        self._values[:] = self._saved


class EntryCell(Cell):
    def __init__(self, holder: Any, key: Any) -> None:
        self._holder, self._key = holder, key
        self._saved = holder[key]
        self.number = self._saved if isinstance(self._saved, _NUMBERS) else None  # type: ignore[assignment]
        self.holds_fractions = is_array(self._saved) and "float" in str(getattr(self._saved, "dtype", ""))
        super().__init__()

    def mark(self) -> int:
        try:
            return _mark(self._holder[self._key])
        except LookupError:
            return _mark(_ABSENT)

    def restore(self) -> None:
        with contextlib.suppress(LookupError):
            self._holder[self._key] = self._saved


class Cells:
    """Most belong to values that the visit has made for itself. No later visit changes those."""

    def __init__(self) -> None:
        self.found: dict[object, Cell] = {}
        self._bytes = 0

    def collect(self, variables: Mapping[str, Any]) -> None:
        keys = [int(each) for each in variables.values() if isinstance(each, (int, numpy.integer))]
        names = [each for each in variables.values() if type(each) is str]
        stored = {f"entry {at}": each for at, each in enumerate(self._entries(variables.get("self"), keys, names))}
        for value in parts_of({**variables, **stored}):
            self._add_contents(value)

    def _entries(self, owner: Any, keys: list[int], names: list[str]) -> Iterator[Any]:
        """Of the dataset's own tables, those that a variable could name. A small table counts as a whole too."""
        for name, table in list(attributes(owner).items())[:_MOST_ENTRIES]:
            if is_array(table) and hasattr(table, "shape") and len(table.shape):
                yield from (table[key : key + 1] for key in keys if 0 <= key < len(table))
                if numpy.prod(tuple(table.shape)) <= _SMALL:
                    self._add_entry(attributes(owner), name)
                    yield table
            elif type(table) is list or isinstance(table, dict):
                yield from self._named_entries(table, [*keys, *names])

    def _named_entries(self, table: Any, keys: list[Any]) -> Iterator[Any]:
        for key in keys:
            if _has_entry(table, key):
                self._add_entry(table, key)
                yield table[key]

    def _has_room_for(self, key: object, size: int = 0) -> bool:
        if key in self.found or len(self.found) >= _MOST_CELLS or self._bytes + size > _MOST_BYTES:
            return False
        self._bytes += size
        return True

    def _add_entry(self, holder: Any, key: Any) -> None:
        """An empty entry is a cache that is yet to be filled."""
        if holder[key] is not None and self._has_room_for((id(holder), key)):
            self.found[id(holder), key] = EntryCell(holder, key)

    def _add_contents(self, value: Any) -> None:
        if type(value) is list and len(value) <= _MOST_LISTED and self._has_room_for(id(value)):
            self.found[id(value)] = ListCell(value)
        elif isinstance(value, dict) and len(value) <= _MOST_ENTRIES:
            for key in list(value):
                self._add_entry(value, key)
        elif is_array(value) and (array := array_of(value)) is not None and array.size:
            if is_a(value, "PIL.Image", "Image"):
                if self._has_room_for(id(value), array.nbytes):
                    self.found[id(value)] = ImageCell(value)
            elif array.flags.writeable and self._has_room_for(key := (array.ctypes.data, array.shape), array.nbytes):
                self.found[key] = ArrayCell(array)
