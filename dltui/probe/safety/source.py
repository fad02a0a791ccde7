"""Finding lines of the user's code. The engine reads their text, as a source file's storage may hang."""

from __future__ import annotations

import dis
import functools
import os
import sys
from collections.abc import Collection
from time import time
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.frames import is_users
from dltui.probe.safety.inspecting import class_attribute
from dltui.protocol.records import Body, SourceQuery, SourceView

_loaded_by = time()


def note_fresh_start(at: float | None = None) -> None:
    """For a process that loads the user's code at another time than the probe's. By default that is now."""
    global _loaded_by
    _loaded_by = at or time()


class SourceLine(NamedTuple):
    file: str
    number: int

    @classmethod
    def of(cls, frame: FrameType) -> SourceLine:
        return cls(frame.f_code.co_filename, frame.f_lineno or frame.f_code.co_firstlineno)

    @property
    def name(self) -> str:
        """An installed file is named by its path from its package down."""
        _, is_installed, within = self.file.rpartition("-packages" + os.sep)
        return f"{within if is_installed else os.path.basename(self.file)}:{self.number}"


def mounts_of(process: int | str) -> str:
    """The name of its mount namespace, where the system tells it."""
    with ignoring(OSError):
        return os.readlink(f"/proc/{process}/ns/mnt")
    return ""


def _view() -> SourceView:
    folder = os.sep
    with ignoring(OSError):  # it may have been removed
        folder = os.getcwd()
    return {"pid": os.getpid(), "mounts": mounts_of("self"), "folder": folder, "loaded_by": _loaded_by}


def _cell(file: str) -> list[str]:
    """A notebook keeps its cells in `linecache`, without the time of change that a file has there."""
    kept = getattr(sys.modules.get("linecache"), "cache", {}).get(file, ())
    if len(kept) > 2 and kept[1] is None:
        return list(kept[2])
    return []


def query(lines: Collection[SourceLine], iterated: SourceLine | None, loads: Body | None) -> SourceQuery:
    files = {each[0] for each in (*lines, iterated, loads) if each}
    return {
        "view": _view(),
        "lines": list(lines),
        "iterated": iterated,
        "loads": loads,
        "cells": {file: cell for file in files if (cell := _cell(file))},
    }


def users_code(function: Any) -> CodeType | None:
    """The code that calling this would run, if it is the user's."""
    if type(function) is functools.partial:
        return users_code(function.func)
    if type(function) is MethodType:
        return users_code(function.__func__)
    if type(function) is not FunctionType:
        function = class_attribute(type(function), "__call__")
    if type(function) is FunctionType and is_users(function.__code__.co_filename):
        return function.__code__
    return None


def first_line(code: CodeType | None) -> SourceLine | None:
    return code and SourceLine(code.co_filename, code.co_firstlineno)


def body_of(code: CodeType | None) -> Body | None:
    return code and (code.co_filename, code.co_firstlineno, max(number or 0 for _, _, number in code.co_lines()))


def line_with_number(code: CodeType | None, number: int) -> SourceLine | None:
    """The first line of a function that has this number written in it."""
    if code is None or not any(type(each) is int and each == number for each in code.co_consts):
        return None
    steps = dis.get_instructions(code)
    offsets = [each.offset for each in steps if each.opname == "LOAD_CONST" and each.argrepr == str(number)]
    lines = [line for start, end, line in code.co_lines() if line and any(start <= each < end for each in offsets)]
    return SourceLine(code.co_filename, min(lines)) if lines else None


def assignment_of(kind: type, attribute: str) -> SourceLine | None:
    """The line at which a class of the user's sets this attribute, in `__init__` if it does so there."""
    methods = (class_attribute(kind, "__init__"), *(each for base in kind.__mro__ for each in vars(base).values()))
    for code in filter(None, map(users_code, methods)):
        stores = [
            each.offset
            for each in dis.get_instructions(code)
            if (each.opname, each.argval) == ("STORE_ATTR", attribute)
        ]
        for start, end, number in code.co_lines() if stores else ():
            if number and start <= stores[-1] < end:
                return SourceLine(code.co_filename, number)
    return None
