"""Reading a whole number from a field of an object in another CPython process, without pausing that process.

It needs the same permission as py-spy, and opens the memory for reading only. Each layout that CPython 3.10 to 3.14 has
for an object's fields is tried. One is believed only if it leads to a key with the field's name and to a value of type
`int`, so an unknown layout, or an object that has been freed, gives no number and never a wrong one.
"""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

_WORD = 8
_TYPE_AT, _TYPE_NAME_AT = 8, 24
_TYPE_WORDS = 128  # A class's shared keys are among its first words.
_MOST_KEYS = 256
_TEXT_AT = (40, 48)  # From 3.12 on, and before.
_UNREADABLE = (OSError, OverflowError, ValueError, struct.error)

Read = Callable[[int, int], bytes]
"""Gives so many bytes from an address, or raises OSError."""


class _Key(NamedTuple):
    number: int
    value_at: int
    """Where the value is in a dictionary that does not share its keys."""


def memory_of(pid: int) -> Read:
    def read(address: int, size: int) -> bytes:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            memory.seek(address)
            return memory.read(size)

    return read


class RemoteField:
    def __init__(self, read: Read, address: int, name: str) -> None:
        self._read = read
        self._address = address
        self._name = name.encode()
        self._type: int | None = None
        self._shared_key: _Key | None = None
        self._has_tagged_ints = False
        self._keys_seen: dict[int, _Key | None] = {}
        with contextlib.suppress(*_UNREADABLE):
            self._type = self._word(address + _TYPE_AT)
            tables = struct.unpack(f"{_TYPE_WORDS}Q", read(self._type, _TYPE_WORDS * _WORD))
            self._shared_key = next(filter(None, map(self._key_in, filter(None, tables))), None)

    def value(self) -> int | None:
        with contextlib.suppress(*_UNREADABLE):
            references, kind = struct.unpack("2Q", self._read(self._address, 2 * _WORD))
            if references and kind == self._type:
                return next((number for number in map(self._number_at, self._places()) if number is not None), None)
        return None

    def _word(self, address: int) -> int:
        word: int = struct.unpack("Q", self._read(address, _WORD))[0]
        return word

    def _is_a(self, address: int, type_name: bytes) -> bool:
        with contextlib.suppress(*_UNREADABLE):
            name = self._word(self._word(address + _TYPE_AT) + _TYPE_NAME_AT)
            return self._read(name, len(type_name) + 1) == type_name + b"\0"
        return False

    def _places(self) -> Iterator[int]:
        """The addresses that may hold the value: in the object's dictionary, or else in its array of values."""
        before = self._word(self._address - 3 * _WORD)
        for dictionary in (before, self._word(self._address + 2 * _WORD)):  # From 3.11 on, and before.
            if self._is_a(dictionary, b"dict"):
                yield from self._places_in(dictionary)
                return
        if self._shared_key is None:
            return
        offset = self._shared_key.number * _WORD
        if not self._has_tagged_ints:  # 3.11
            yield self._word(self._address - 4 * _WORD) + offset
        elif before % 2:  # 3.12
            yield before + 1 + offset
        elif not before:  # From 3.13 on, the values follow the object's header and their own.
            yield self._address + 3 * _WORD + offset

    def _places_in(self, dictionary: int) -> Iterator[int]:
        keys, values = struct.unpack("2Q", self._read(dictionary + 4 * _WORD, 2 * _WORD))
        if keys not in self._keys_seen:
            self._keys_seen = {keys: self._key_in(keys)}
        if (key := self._keys_seen[keys]) is None:
            return
        if not values:
            yield key.value_at
            return
        # From 3.13 on the values have a header, which is too small or too odd to be an address.
        first = self._word(values)
        has_header = self._has_tagged_ints and first != 0 and not self._is_an_object(first)
        yield values + (key.number + has_header) * _WORD

    def _is_an_object(self, address: int) -> bool:
        with contextlib.suppress(*_UNREADABLE):
            return self._word(self._word(address + _TYPE_AT) + _TYPE_AT) > 0
        return False

    def _key_in(self, keys: int) -> _Key | None:
        with contextlib.suppress(*_UNREADABLE):
            header = self._read(keys, 5 * _WORD)
            _, size, _, count, old_count = struct.unpack("5Q", header)
            if size in (8, 16, 32, 64, 128):  # 3.10 has the size itself, and three words to an entry.
                return self._key_among(keys + 5 * _WORD + size + _WORD, old_count, 3)
            log_size, log_index_bytes, kind = header[_WORD : _WORD + 3]
            if 3 <= log_size == log_index_bytes <= 7 and kind in (1, 2):
                return self._key_among(keys + 4 * _WORD + (1 << log_index_bytes), count, 2)
        return None

    def _key_among(self, first: int, count: int, words_each: int) -> _Key | None:
        for index in range(min(count, _MOST_KEYS)):
            place = first + index * words_each * _WORD
            if key := self._word(place):
                for text_at in _TEXT_AT:
                    if self._read(key + text_at, len(self._name) + 1) == self._name + b"\0":
                        self._has_tagged_ints = text_at == _TEXT_AT[0]  # Both changed in 3.12.
                        return _Key(index, place + _WORD)
        return None

    def _number_at(self, place: int) -> int | None:
        """The `int` that this place points to. None unless it is from 0 to 2**30, and so has at most one digit."""
        number = self._word(place)
        if not self._is_a(number, b"int"):
            return None
        size, digit = struct.unpack("qI", self._read(number + 2 * _WORD, 12))
        if self._has_tagged_ints:
            if size & 3 == 2:  # The tag's lowest bits give the sign, and this one is negative.
                return None
            size >>= 3
        return {0: 0, 1: digit}.get(size)
