"""Remembering something about the job's objects, without touching them or keeping them alive."""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class ById(Generic[T]):
    """A value for each of some objects, while they live. Their own `__hash__` and `__eq__` are never called."""

    def __init__(self) -> None:
        self.entries: dict[int, tuple[weakref.ref[Any], T]] = {}

    def set(self, owner: Any, value: T) -> None:
        # The callback runs no Python code, as Python would discard a signal handler's exception raised in it.
        self.entries[id(owner)] = weakref.ref(owner, partial(self.entries.pop, id(owner))), value

    def get(self, owner: Any) -> T | None:
        entry = self.entries.get(id(owner))
        return entry[1] if entry else None
