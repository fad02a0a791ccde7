"""Remembering what was read from a code object, without keeping that alive.

torch.compile cleans up when the code that it has made is freed. Put off until Python exits, that prints errors.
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


def cached_by_code(read: Reader) -> Reader:
    """For a function of a code object and of plain values, whose result holds no code."""
    known: dict[tuple[object, ...], Any] = {}

    @functools.wraps(read)
    def cached(code: CodeType, *arguments: object) -> Any:
        key = identity_of(code), arguments
        if (result := known.get(key, known)) is known:
            if len(known) >= _MOST_KEPT:
                known.clear()
            result = known[key] = read(code, *arguments)
        return result

    return cast(Reader, cached)
