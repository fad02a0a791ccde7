"""Reading a frame's variables. Before Python 3.13 that leaves a copy in the frame, which keeps their objects alive."""

from __future__ import annotations

import dis
import inspect
import sys
from types import FrameType
from typing import Any

from dltui.probe.safety.frames import is_users

MAKES_COPIES = sys.version_info < (3, 13)
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_YIELD = dis.opmap["YIELD_VALUE"]
_USE_THE_COPY = frozenset(("locals", "vars", "exec", "eval"))
_OWN_REFERENCES = 3  # The frame's, the one in `Copies`, and that of the call which counts them.


def is_readable(frame: FrameType) -> bool:
    """Of the frames that outlive their calls, only those of the user's generator functions are worth a copy."""
    code = frame.f_code
    if not (MAKES_COPIES and code.co_flags & _SUSPENDS):
        return True
    return bool(code.co_flags & inspect.CO_GENERATOR) and code.co_name != "<genexpr>" and is_users(code.co_filename)


def variables_of(frame: FrameType) -> Any:
    return frame.f_locals if is_readable(frame) else None


def is_yielding(frame: FrameType) -> bool:
    return frame.f_code.co_code[frame.f_lasti] == _YIELD


class Copies:
    """Empties the latest copy as soon as another frame runs. In a frame's own hook that would unbind its variables."""

    def __init__(self) -> None:
        self.latest: dict[str, Any] | None = None
        self._frame = 0
        self._names: tuple[str, ...] = ()

    def renew(self, frame: FrameType, lives_on: bool) -> None:
        """As a hook's last act, since Python then writes the copy back."""
        code = frame.f_code
        may_be_emptied = lives_on and _USE_THE_COPY.isdisjoint(code.co_names)
        self._frame, self._names = id(frame), code.co_varnames + code.co_cellvars + code.co_freevars
        copy = frame.f_locals
        self.latest = copy if may_be_emptied else None

    def empty(self, running: FrameType | None) -> None:
        if self.latest is None or id(running) == self._frame:
            return
        if sys.getrefcount(self.latest) <= _OWN_REFERENCES:
            for name in self._names:  # Any other entry is the job's, and Python would not put it back.
                self.latest.pop(name, None)
        self.latest = None
