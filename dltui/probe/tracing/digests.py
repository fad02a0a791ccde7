"""A checksum and the size of any value, at a bounded cost. Nothing but the checksum is kept of its contents."""

from __future__ import annotations

import marshal
import sys
import types
import weakref
import zlib
from itertools import islice
from typing import Any

from dltui.probe.measure.sizes import array_bytes, size_of
from dltui.probe.safety.inspecting import (
    as_path,
    attributes,
    class_attribute,
    dtype_of,
    entries_of,
    family_of,
    is_a,
    is_exactly,
    is_scalar,
    length_of,
    mapping_of,
    numbers_in,
    shape_of,
    slots,
)
from dltui.probe.safety.mapped import readable

_VALUES = 251  # A prime, so that the values that are read do not all lie in one column.
_MOST_PARTS, _DEEPEST = 500, 7
_ENTRIES, _FIELDS = 8, 24
_TEXT = 4096
_PIXELS = 61
_TABLE_ENTRIES, _FURTHEST_ENTRY = 61, 50_000
_TELLING_VARIETY = 16
_BULK_BYTES = 4096
_POINTER_BYTES = 8
_BYTES_OF_A_VIDEOS_PIXEL = 1.5
_NUMBERS = (int, float, bool, complex, type(None))
_SCALARS = frozenset((*_NUMBERS, str, bytes))
_CODE = (type, types.ModuleType, types.FunctionType)
_COMPARING = ("__eq__", "__hash__")
_CONSTANT_CLASSES = ("dtype", "device", "layout", "Enum")


def _compares_by_itself(value: Any) -> bool:
    """Whether looking its class up in a set or a tuple would run its metaclass's code."""
    maker = type(type(value))
    return maker is not type and any(class_attribute(maker, name) is not vars(object)[name] for name in _COMPARING)


def _is_inert(value: Any) -> bool:
    """Whether it is code or a constant of a library, and so no part of the data."""
    kind = type(value)
    if kind is types.BuiltinFunctionType:
        return is_exactly(value.__self__, types.ModuleType, type(None))
    return issubclass(kind, (*_CODE, weakref.ref)) or any(base.__name__ in _CONSTANT_CLASSES for base in kind.__mro__)


def _is_image(value: Any) -> bool:
    return is_a(value, "PIL.Image", "Image")


class Digest:
    """Of the values that are added to it. Of a large one, evenly spread parts are read."""

    def __init__(self) -> None:
        self.checksum = 0
        self.bytes = 0.0
        """The memory that they take."""
        self.is_whole = True
        """False if something could not be looked into, so that equal checksums do not show equal values."""
        self.is_encoded = False
        """Whether they hold a file's raw bytes."""
        self.has_frames = False
        """Whether they hold frames that PyAV has decoded."""
        self.numbers_in_lists = 0.0
        """How many numbers they hold in Python's lists and tuples."""
        self.opaque: set[str] = set()
        """The classes of what could not be looked into."""
        self._variety = 0
        self._parts = 0
        self._seen: set[int] = set()

    @property
    def is_telling(self) -> bool:
        """Whether two results would hardly have this checksum by chance, as labels and empty masks do."""
        return self.is_whole and self._variety >= _TELLING_VARIETY

    @property
    def is_bulk(self) -> bool:
        return self.bytes >= _BULK_BYTES

    def add(self, value: Any) -> None:
        self.bytes += self._take(value, 0)

    def add_input(self, value: Any) -> None:
        """An object that is no data is passed over: its state, such as a counter, need not bear on a result."""
        if _compares_by_itself(value):
            self._pass_over(value)
            return
        is_data = type(value) in _SCALARS or family_of(value) != "other" or _is_image(value) or _is_inert(value)
        if is_data or type(value) in (slice, range) or type(value).__module__.startswith(("pathlib", "numpy")):
            self.add(value)
        else:
            self._pass_over(value)

    def _mix(self, plain: Any) -> None:
        self.checksum = zlib.crc32(marshal.dumps(plain, 2), self.checksum)  # Later versions write shared objects apart.

    def _pass_over(self, value: Any) -> int:
        self.is_whole = False
        self.opaque.add(f"{type(value).__module__}.{type(value).__name__}")
        return 0

    def _take(self, value: Any, depth: int) -> float:
        """Returns its size."""
        if _compares_by_itself(value):
            return self._pass_over(value)
        kind, family = type(value), family_of(value)
        self._parts += 1
        if kind in _NUMBERS:
            self._mix(value)
            self._variety += bool(value)
            return sys.getsizeof(value)
        if kind in (str, bytes, bytearray):
            return self._take_text(value)
        if self._parts > _MOST_PARTS or depth > _DEEPEST:
            self.is_whole = False
            return size_of(value, most_parts=_ENTRIES).bytes
        if family in ("tensor", "ndarray"):
            return self._take_array(value)
        if family in ("list", "tuple"):
            return self._take_sequence(value, depth)
        if (mapping := mapping_of(value)) is not None:
            return self._take_fields(mapping, depth)
        return self._take_object(value, depth)

    def _take_text(self, text: str | bytes | bytearray) -> int:
        part = text[:: len(text) // _TEXT + 1]
        self._mix((len(text), part))
        self._variety += len(set(part[:_VALUES])) // 2
        self.is_encoded |= type(text) is not str and len(text) > _BULK_BYTES
        return sys.getsizeof(text)

    def _take_numbers(self, numbers: list[Any]) -> None:
        self._mix(numbers)
        self._variety += len(set(numbers))

    def _take_array(self, value: Any) -> int:
        array = readable(value)
        if array is None:
            return self._pass_over(value)
        if family_of(array) == "ndarray" and array.dtype.kind not in "biufcSU":
            return array.nbytes + self._take_sequence(array.flat[:: array.size // _ENTRIES + 1].tolist(), _DEEPEST - 2)
        shape, numbers = shape_of(array), numbers_in(array, _VALUES)
        if shape is None or numbers is None or not set(map(type, numbers)) <= _SCALARS:
            return self._pass_over(array)
        self._mix(tuple(shape))
        self._take_numbers(numbers)
        self.is_encoded |= len(shape) == 1 and shape[0] > _BULK_BYTES and dtype_of(array).itemsize == 1
        return array_bytes(array)

    def _take_sequence(self, sequence: Any, depth: int) -> float:
        length = length_of(sequence) or 0
        self._mix(length)
        if not length:
            return 0
        entries = list(entries_of(sequence, slice(None, None, length // _VALUES + 1)))
        if all(type(each) is int or type(each) is float for each in entries):
            self._take_numbers(entries)
            self.numbers_in_lists += length
            return length * (_POINTER_BYTES + sys.getsizeof(entries[0]))
        if length > _FIELDS:
            entries = entries[:: len(entries) // _ENTRIES + 1]
        listed = self.numbers_in_lists
        held = sum(self._take(each, depth + 1) for each in entries)
        self.numbers_in_lists = listed + (self.numbers_in_lists - listed) * length / len(entries)
        return length * (_POINTER_BYTES + held / len(entries))

    def _take_table_entries(self, table: dict[Any, Any], among: int) -> None:
        """Of a large dictionary, such as a vocabulary. Its first few entries would not tell it from another."""
        spread = list(islice(dict.items(table), 0, among, among // _TABLE_ENTRIES + 1))
        self._take_numbers([each for entry in spread for each in entry if is_scalar(each)])

    def _take_fields(self, fields: dict[Any, Any], depth: int) -> float:
        length = dict.__len__(fields)
        self._mix(length)
        if length > 4 * _FIELDS:
            self._take_table_entries(fields, min(length, _FURTHEST_ENTRY))
        first = list(islice(dict.items(fields), _FIELDS if length <= 4 * _FIELDS else _ENTRIES))
        for name, _ in first:
            if is_scalar(name):
                self._mix(name)
        held = sum(self._take(each, depth + 1) for _, each in first)
        return dict.__sizeof__(fields) + held * length / max(len(first), 1)

    def _take_object(self, value: Any, depth: int) -> float:
        kind = type(value)
        if _is_inert(value) or id(value) in self._seen:
            return 0
        self._seen.add(id(value))
        if path := as_path(value, must_look_like_one=False):
            return self._take_text(path)
        if kind in (slice, range):
            return self._take((value.start, value.stop, value.step), depth)
        if kind.__module__ == "numpy" and is_a(value, "numpy", "generic"):
            return self._take(value.item(), depth + 1)
        if _is_image(value):
            return self._take_image(value)
        if (kind.__module__, kind.__name__) == ("av.video.frame", "VideoFrame"):
            self.is_whole, self.has_frames = False, True
            return value.width * value.height * _BYTES_OF_A_VIDEOS_PIXEL
        if kind.__module__.startswith("pandas") and "_mgr" in attributes(value):
            return self._take_table(value, depth)
        is_compiled = any(not {"__dict__", "__slots__"} & vars(base).keys() for base in kind.__mro__[-2:-1])
        fields = {**attributes(value), **slots(value)}
        if is_compiled or not fields:
            return self._pass_over(value)
        return self._take_fields(fields, depth)

    def _take_image(self, image: Any) -> float:
        held = attributes(image)
        pixels: Any = held.get("_im", held.get("im"))
        if type(pixels).__name__ != "ImagingCore" or held.get("tile"):  # It has not been decoded yet.
            self._take(held.get("filename"), _DEEPEST)
            self._pass_over(image)
        elif all(pixels.size):
            width, height = pixels.size
            self._mix(pixels.size)
            spread = ((width * at // _PIXELS, height * (at * 23 % _PIXELS) // _PIXELS) for at in range(_PIXELS))
            self._take_numbers(list(map(pixels.getpixel, spread)))
        return size_of(image).bytes

    def _take_table(self, table: Any, depth: int) -> float:
        """Of pandas. Only the columns that numpy holds are read."""
        columns = [block.values for block in islice(attributes(table)["_mgr"].blocks, _FIELDS)]
        return sum(
            self._take(each, depth + 1) if family_of(each) == "ndarray" else _POINTER_BYTES * len(each)
            for each in columns
        )
