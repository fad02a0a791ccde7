"""Noticing that a dataset, or anything that it can reach, has changed."""

from __future__ import annotations

import ctypes
import sys
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterator
from functools import partial
from operator import is_
from time import perf_counter
from types import FunctionType
from typing import Any, NamedTuple

from dltui.frameworks.torch.live.parts import (
    Attribute,
    Part,
    Walk,
    container_of,
    is_array,
    items_of,
    named_values_of,
    native_parts_of,
)
from dltui.probe.safety.inspecting import family_of, is_a, is_exactly, is_scalar

_MOST_PARTS, _FEW_PARTS = 8000, 600
_ALWAYS_LOOKED_AT = 300
_FEW_ITEMS, _FEW_BYTES = 256, 16 << 10
_ITEMS_IN_A_PIECE, _BYTES_IN_A_PIECE = 8192, 256 << 10
_MOST_PIECES = 256
_LARGE_FILE_BYTES = 16 << 20
_LEAST_GLANCE_S, _GLANCE_SHARE = 0.002, 0.05


class Move(NamedTuple):
    """Something that has changed. It refers to none of the job's objects, so a copy can send it."""

    name: str
    way: tuple[Attribute, ...]
    holder: int
    """The id of the object that has changed."""
    key: str | None
    """Which of its attributes or variables did, if it was one."""
    is_native: bool
    is_in_transform: bool
    is_count: bool = False
    """Whether a number or a length has changed."""


def lasting(moves: list[Move], draws: bool) -> list[Move]:
    """Of the loading's moves, those that matter. Native objects keep caches, and a transform notes what it `draws`."""
    return [each for each in moves if not each.is_native and not (draws and each.is_in_transform)]


def _move(part: Part, key: str | None, is_count: bool = False) -> Move:
    if key is None:
        place = part
    elif type(part.value) is FunctionType:
        place = part._replace(name=key)
    elif issubclass(type(part.value), type):
        place = part.below(None, f".{key}")
    else:
        place = part.attribute(None, key)
    return Move(place.name, place.way, id(part.value), key, part.is_native, part.is_in_transform, is_count)


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (is_scalar(one) and type(one) is type(other) and one == other)


def _is_other_number(one: Any, other: Any) -> bool:
    """An array's numbers come as bytes."""
    return is_exactly(one, int, float, bytes) and not _is_same(one, other)


class _Watch:
    """It remembers what `read` gave. The objects are kept, since a new one could get the id of an old one."""

    def __init__(self, part: Part, read: Callable[[], tuple[Any, ...]]) -> None:
        self.part = part
        self._read = read
        self._before = read()

    def moves(self) -> list[Move]:
        now, before = self._read(), self._before
        self._before = now
        if len(now) == len(before) and (all(map(is_, now, before)) or all(map(_is_same, now, before))):
            return []
        return [_move(self.part, None, any(map(_is_other_number, now, before)))]


class _NamesWatch:
    def __init__(self, part: Part) -> None:
        self.part = part
        self._before = named_values_of(part.value)

    def moves(self) -> list[Move]:
        now, before = named_values_of(self.part.value), self._before
        self._before = now
        if now.keys() == before.keys() and all(map(is_, now.values(), before.values())):
            return []
        names = (each for each in now | before if not _is_same(now.get(each, self), before.get(each, self)))
        return [_move(self.part, name, _is_other_number(now.get(name), before.get(name))) for name in names]


def _some_items(value: Any) -> tuple[Any, ...]:
    container = container_of(value)
    size = container.__len__(value)
    if container is list:
        return size, *list.__getitem__(value, slice(None, None, size // _FEW_ITEMS + 1))
    return size, *items_of(value, _FEW_ITEMS)


def _piece_of_list(value: Any, start: int) -> tuple[Any, ...]:
    return tuple(list.__getitem__(value, slice(start, start + _ITEMS_IN_A_PIECE)))


def memory_of(array: Any) -> tuple[int, int]:
    """Its address and size, or zeros if it is not to be read. Neither holds for long."""
    family = family_of(array)
    if family == "tensor":
        torch = sys.modules["torch"]
        with torch._C.DisableTorchFunction():
            if not array.is_cpu or array.layout != torch.strided or array.is_nested:
                return 0, 0
            return array.untyped_storage().data_ptr(), array.untyped_storage().nbytes()
    if family == "ndarray":
        while family_of(array.base) == "ndarray":
            array = array.base
        # Reading a large mapped file would fetch it from storage.
        is_large_file = is_a(array.base, "mmap", "mmap") and array.nbytes > _LARGE_FILE_BYTES
        if is_large_file or not array.flags.forc:
            return 0, 0
        return array.__array_interface__["data"][0], array.nbytes
    with memoryview(array) as view:
        if not view.nbytes:
            return (0, 0)
        return (ctypes.addressof(ctypes.c_char.from_buffer(view)), view.nbytes)


def _piece_of_array(array: Any, start: int) -> tuple[int]:
    address, size = memory_of(array)
    return (zlib.crc32(ctypes.string_at(address + start, max(0, min(_BYTES_IN_A_PIECE, size - start)))),)


def _some_of_array(array: Any) -> tuple[Any, ...]:
    """torch counts the edits of a tensor, also on a GPU. Other arrays have their bytes compared, or some of them."""
    address, size = memory_of(array)
    if size <= _FEW_BYTES:
        some = ctypes.string_at(address, size)
    else:
        some = b"".join(ctypes.string_at(address + start, 64) for start in range(0, size - 64, size // 32))
    if family_of(array) != "tensor":
        return size, some
    with sys.modules["torch"]._C.DisableTorchFunction():
        return size, some, array.is_inference() or array._version


class Snapshot:
    def __init__(self, roots: dict[str, Any], left_out: Collection[Attribute] = (), is_thorough: bool = True) -> None:
        """One that is not thorough looks at the nearest parts, and at samples of the large ones."""
        self._left_out = left_out
        self._watches: list[_Watch | _NamesWatch] = []
        self._pieces: list[_Watch] = []
        self._room = _MOST_PIECES if is_thorough else 0
        self.is_complete = True
        """Whether it sees every change of what Python's objects hold."""
        walk = Walk(roots, left_out, _MOST_PARTS if is_thorough else _FEW_PARTS)
        for part in walk:
            self._watches += self._watches_of(part)
        self.generators = walk.generators
        """Drawing from them is no move."""
        self.is_complete = self.is_complete and walk.is_complete
        self._in_turn = deque([*self._watches[_ALWAYS_LOOKED_AT:], *self._pieces])
        self._glanced_at = perf_counter()

    def _watches_of(self, part: Part) -> Iterator[_Watch | _NamesWatch]:
        value = part.value
        if is_array(value):
            yield _Watch(part, partial(_some_of_array, value))
            if (size := memory_of(value)[1]) > _FEW_BYTES:
                self._add_pieces(part, _piece_of_array, range(0, size, _BYTES_IN_A_PIECE))
            return
        container = container_of(value)
        if type(value) is not container:
            yield _NamesWatch(part)
        if container in (dict, list, set, deque):
            yield _Watch(part, partial(_some_items, value))
            self._watch_the_rest(part, container)
        elif native_parts_of(value):
            yield _Watch(part._replace(is_native=True), partial(native_parts_of, value))

    def _watch_the_rest(self, part: Part, container: Any) -> None:
        size = container.__len__(part.value)
        if size < _FEW_ITEMS:
            return
        if container is list:
            self._add_pieces(part, _piece_of_list, range(0, size, _ITEMS_IN_A_PIECE))
        elif size <= 8 * _ITEMS_IN_A_PIECE:
            self._add_pieces(part, items_of, range(size, size + 1))
        else:
            self.is_complete = False

    def _add_pieces(self, part: Part, read: Callable[[Any, int], tuple[Any, ...]], starts: range) -> None:
        if len(starts) > self._room:
            self.is_complete = False
            return
        self._room -= len(starts)
        self._pieces += (_Watch(part, partial(read, part.value, start)) for start in starts)

    def _moves_of(self, watch: _Watch | _NamesWatch) -> list[Move]:
        return [each for each in watch.moves() if not (each.way and each.way[-1] in self._left_out)]

    def moves(self) -> list[Move]:
        """What has changed since the last look."""
        return [move for watch in (*self._watches, *self._pieces) for move in self._moves_of(watch)]

    def glance(self) -> list[Move]:
        """Quick enough for every batch: it looks at the nearest parts, and at as many others as there is time for."""
        found = [move for watch in self._watches[:_ALWAYS_LOOKED_AT] for move in self._moves_of(watch)]
        began = perf_counter()
        deadline = began + max(_LEAST_GLANCE_S, _GLANCE_SHARE * (began - self._glanced_at))
        for _ in range(len(self._in_turn)):
            if perf_counter() > deadline:
                break
            found += self._moves_of(self._in_turn[0])
            self._in_turn.rotate(-1)
        self._glanced_at = perf_counter()
        return found

    def places_of(self, moves: list[Move]) -> list[Move]:
        """Those of another snapshot's moves that this one reaches, by its own ways."""
        parts = {id(watch.part.value): watch.part for watch in self._watches}
        found = [_move(parts[each.holder], each.key) for each in moves if each.holder in parts]
        return [each for each in found if not (each.way and each.way[-1] in self._left_out)]

    def classes(self) -> dict[int, type]:
        """Of the objects that it has met, by their ids."""
        kinds = (type(watch.part.value) for watch in self._watches)
        return {id(kind): kind for kind in kinds if not issubclass(kind, type)}
