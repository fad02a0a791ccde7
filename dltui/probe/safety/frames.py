"""Reading stacks: which frames are the user's own, and how to name them."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from dltui.probe.safety.compiling import HOOK_FILE

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_NOT_THE_USERS = (os.path.dirname(os.__file__) + os.sep, _PACKAGE + os.sep, "<frozen", HOOK_FILE)
_SAMPLES = os.path.join(os.sep, "dltui", "bundled", "")
_STACK_DEPTH = 8


@functools.lru_cache(4096)
def is_users(file: str) -> bool:
    installed = "site-packages" in file or "dist-packages" in file
    return _SAMPLES in file or not (installed or file.startswith(_NOT_THE_USERS))


def outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def users_frame() -> FrameType | None:
    """Returns the innermost frame of the user's that this thread is in."""
    return next((each for each in outward(sys._getframe(1)) if is_users(each.f_code.co_filename)), None)


def owner_of(frame: FrameType) -> Any:
    """The object whose method runs there."""
    code = frame.f_code
    return frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None


def module_of(frame: FrameType) -> str:
    name = frame.f_globals.get("__name__")
    return name if type(name) is str else ""


def place(frame: FrameType) -> str:
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def describe(frame: FrameType) -> str:
    return f"{place(frame)} in {frame.f_code.co_name}"


def stack(frame: FrameType | None) -> list[str]:
    """Innermost first: where it stands, then the user's frames that led there."""
    frames = [each for each in outward(frame) if each.f_code.co_filename != HOOK_FILE]
    own = [each for each in frames[1:] if is_users(each.f_code.co_filename)] or frames[1:]
    return [describe(each) for each in (*frames[:1], *own)][:_STACK_DEPTH]


def file_of(frame: FrameType) -> str:
    """cloudpickle takes the file's name from a function that it sends to a worker, but keeps its lines and globals."""
    file = frame.f_code.co_filename
    if file == "<dynamic-code>" and type(named := dict.get(frame.f_globals, "__file__")) is str:
        return named
    return file
