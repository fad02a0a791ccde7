"""The variables of the script that is held."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from dltui.frameworks.held import HeldLoader
from dltui.probe.safety.frames import is_users, outward

_MOST_SPLITS = 8


def users_frames() -> list[FrameType]:
    return [each for each in outward(sys._getframe()) if is_users(each.f_code.co_filename)]


def variables() -> Iterator[tuple[str, Any]]:
    for frame in users_frames():
        yield from {**frame.f_globals, **frame.f_locals}.items()


def names_of(loader: HeldLoader) -> list[str]:
    """The variables that hold it, and its keys in small dictionaries."""
    named = list(variables())
    tables = [value for _, value in named if type(value) is dict and len(value) <= _MOST_SPLITS]
    named += [(str(key), value) for table in tables for key, value in table.items()]
    return [name for name, value in named if value is loader.iterable or value is loader.loader]
