"""Remembering what was read from a code object or a class.

Code is not kept alive: torch.compile cleans up when its own is freed, and prints errors if Python exits first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar, cast

Reader = TypeVar("Reader", bound=Callable[..., Any])
_MOST_KEPT = 1024


def identity_of(code: CodeType) -> tuple[object, ...]:
    """An id alone may be given to other code, once this has been freed."""
    return id(code), code.co_filename, code.co_firstlineno, code.co_name, code.co_names, code.co_code


def _cached(read: Reader, identify: Callable[[Any], object], keeps_alive: bool) -> Reader:
    known: dict[object, tuple[Any, object]] = {}

    @functools.wraps(read)
    def cached(subject: Any, *arguments: object) -> Any:
        key = (identify(subject), arguments) if arguments else identify(subject)
        if (entry := known.get(key)) is None:
            if len(known) >= _MOST_KEPT:
                known.clear()
            entry = known[key] = read(subject, *arguments), subject if keeps_alive else None
        return entry[0]

    return cast(Reader, cached)


def cached_by_code(read: Reader) -> Reader:
    """For a function of a code object and of plain values, whose result holds no code."""
    return _cached(read, identity_of, keeps_alive=False)


def cached_by_class(read: Reader) -> Reader:
    """Hashing or comparing a class would run its metaclass's code. Each is kept, so that its id stays its own."""
    return _cached(read, id, keeps_alive=True)
