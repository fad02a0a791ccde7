"""Bounded caches that belong to one process."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Lru(Generic[T]):
    """The newest entry always stays, whatever it weighs."""

    def __init__(self, capacity: float, weigh: Callable[[T], float] = lambda _: 1) -> None:
        self._capacity = capacity
        self._weigh = weigh
        self._entries: OrderedDict[Hashable, T] = OrderedDict()
        self._weight = 0.0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable, load: Callable[[], T]) -> T:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key]
        value = load()
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value
                self._weight += self._weigh(value)
            while self._weight > self._capacity and len(self._entries) > 1:
                self._weight -= self._weigh(self._entries.popitem(last=False)[1])
        return value


class PerProcess(Generic[T]):
    """Made afresh after a fork or a pickling: decoders, threads and locks survive neither."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[int, T] = {}

    def __call__(self) -> T:
        # A parent's objects stay referenced, since freeing them could wait on threads that are not here.
        pid = os.getpid()
        if pid in self._made:
            return self._made[pid]
        return self._made.setdefault(pid, self._make())

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._make,)
