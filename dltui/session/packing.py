"""From JSON back to typed state. Only the declared types are ever built, so a file cannot make code run."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

_Reader = Callable[[Any], Any]


def unpack(hint: Any, data: Any) -> Any:
    """`data` as the type `hint`; TypeError if it is something else."""
    return _reader(hint)(data)


def _checked(data: Any, *kinds: type) -> Any:
    if not isinstance(data, kinds):
        raise TypeError(f"expected {kinds[0].__name__}, not {type(data).__name__}")
    return data


def _one_of(data: Any, choices: tuple[Any, ...]) -> Any:
    if data not in choices:
        raise TypeError(f"expected one of {choices}, not {data!r}")
    return data


def _plain_types(hint: Any) -> tuple[type, ...]:
    return (float, int) if hint is float else (hint,)


@functools.cache
def _reader(hint: Any) -> _Reader:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return lambda data: data
    if is_typeddict(hint):
        return lambda data: _checked(data, dict)
    if origin is Literal:
        return lambda data: _one_of(data, arguments)
    if origin in (types.UnionType, Union):
        nested = next(
            (each for each in arguments if is_dataclass(each) or is_typeddict(each) or get_origin(each)), None
        )
        if nested is not None:
            return lambda data: None if data is None else unpack(nested, data)
        kinds = tuple(kind for each in arguments for kind in _plain_types(each))
        return lambda data: _checked(data, *kinds)
    if origin is list:
        item = _reader(arguments[0])
        return lambda data: list(map(item, _checked(data, list, tuple)))
    if origin is tuple:  # the state's tuples hold numbers alone
        return lambda data: tuple(map(float, data))
    if origin is dict:
        key, value = arguments[0], _reader(arguments[1])
        return lambda data: {key(name): value(each) for name, each in _checked(data, dict).items()}
    if is_dataclass(hint) and isinstance(hint, type):
        readers = {name: _reader(each) for name, each in get_type_hints(hint).items()}
        return lambda data: hint(**{name: readers[name](each) for name, each in data.items() if name in readers})
    return lambda data: _checked(data, *_plain_types(hint))
