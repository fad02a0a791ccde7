"""Following one visit to a sample, step by step. A step is a line of the user's, or a library's call or transform.

The probe's tracer must go unnoticed in a live job, so it reads little and never what a batch's classes compute. This
one runs in a process that will never train, and its watchers may read and change anything.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

import numpy

from dltui.probe.safety.fragile import must_not_be_traced
from dltui.probe.safety.frames import is_users, module_of
from dltui.probe.safety.inspecting import attributes, family_of, is_a
from dltui.probe.safety.source import SourceLine
from dltui.trial.checking.summaries import checksum_of, spread_over
from dltui.trial.held.fields import fields_of

_MOST_STEPS = 1500
_MOST_TURNS = 12
_MOST_PARTS = 96
_MOST_ENTRIES = 32
_DEEPEST = 3
_MOST_VALUES = 1 << 25
_MOST_LISTED = 1 << 15
_MOST_READ = 1 << 14
_TRANSFORMS = ("__call__", "forward", "__getitem__")


class VisitStep(NamedTuple):
    line: SourceLine | None
    """The user's innermost line."""
    call: str = ""
    """The library's function or class that it is in."""


Watcher = Callable[[VisitStep, VisitStep, Mapping[str, Any]], None]
"""It is given the step that has just run, the one that runs next, and the variables between them."""


def is_array(value: Any) -> bool:
    return family_of(value) in ("tensor", "ndarray") or is_a(value, "PIL.Image", "Image")


def array_of(value: Any) -> numpy.ndarray | None:
    """On the same memory, where that can be. None if it is too large to read, or an image that is not yet decoded."""
    if isinstance(value, (list, tuple)):
        is_readable = 0 < len(value) <= _MOST_LISTED and type(value[0]) in (int, float)
    elif is_a(value, "PIL.Image", "Image"):
        is_readable = not attributes(value).get("tile")
    else:
        is_readable = is_array(value) and numpy.prod(tuple(value.shape)) <= _MOST_VALUES and _holds_numbers(value)
    fields = fields_of(value) if is_readable else []
    return fields[0].array if len(fields) == 1 else None


def _holds_numbers(array: Any) -> bool:
    return not isinstance(array, numpy.ndarray) or array.dtype.kind in "biufc"


def quick_checksum(array: numpy.ndarray) -> int:
    return hash((array.shape, checksum_of(spread_over(array, _MOST_READ))))


def _parts(value: Any, depth: int) -> Iterator[Any]:
    if callable(value) or isinstance(value, (ModuleType, str, bytes, int, float, type(None))):
        return
    yield value
    if is_array(value) or depth >= _DEEPEST:
        return
    if isinstance(value, (list, tuple)):
        inner = value if len(value) <= _MOST_ENTRIES else ()
    elif isinstance(value, dict):
        inner = list(dict.values(value)) if dict.__len__(value) <= _MOST_ENTRIES else ()
    else:
        inner = [attributes(value)]
    for each in inner:
        yield from _parts(each, depth + 1)


def parts_of(variables: Mapping[str, Any]) -> Iterator[Any]:
    """The values at work and what they hold, but not the dataset or the transform that works on them."""
    for name, value in variables.items():
        if name != "self":
            yield from islice(_parts(value, 0), _MOST_PARTS)


def arrays_in(variables: Mapping[str, Any]) -> Iterator[numpy.ndarray]:
    return (array for array in map(array_of, parts_of(variables)) if array is not None)


class Follower:
    def __init__(self, watcher: Watcher) -> None:
        self.swallowed: tuple[SourceLine, str] | None = None
        """The first of the user's lines at which an exception arrived, and its class."""
        self.codes: set[CodeType] = set()
        """The user's functions that have run."""
        self._watcher = watcher
        self._open = [VisitStep(None)]
        self._turns: Counter[tuple[VisitStep, VisitStep]] = Counter()
        self._steps = 0
        self._failure: Exception | None = None

    def follow(self, load: Callable[[], Any]) -> Any:
        earlier = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            loaded = load()
        finally:
            sys.settrace(earlier)
        if self._failure:
            raise self._failure
        self._watcher(self._open[-1], VisitStep(None), {"result": loaded})
        return loaded

    def _tell(self, ended: VisitStep, variables: Callable[[], Mapping[str, Any]]) -> None:
        """A watcher's failure must not reach the user's code, which might catch it."""
        turn = ended, self._open[-1]
        self._turns[turn] += 1
        if self._failure or self._steps > _MOST_STEPS or (self._turns[turn] > _MOST_TURNS and ended.line):
            return
        self._steps += 1
        try:
            self._watcher(ended, self._open[-1], variables())
        except Exception as error:
            self._failure = error

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code, caller = frame.f_code, frame.f_back
        outer = self._open[-1]
        if self._steps > _MOST_STEPS or code.co_name == "<module>" or module_of(frame).startswith("dltui."):
            return None
        if is_users(code.co_filename):
            if must_not_be_traced(code):
                return None
            self.codes.add(code)
            self._open.append(VisitStep(SourceLine.of(frame)))
        elif code.co_name in _TRANSFORMS and code.co_argcount:
            self._open.append(VisitStep(outer.line, type(frame.f_locals.get(code.co_varnames[0])).__name__))
            frame.f_trace_lines = False
        elif caller and is_users(caller.f_code.co_filename) and not code.co_name.startswith(("_", "<")):
            self._open.append(VisitStep(outer.line, code.co_name))
            frame.f_trace_lines = False
        else:
            return None
        self._tell(outer, lambda: frame.f_locals)
        return self._in_frame

    def _in_frame(self, frame: FrameType, event: str, argument: Any) -> Any:
        ended = self._open[-1]
        if event == "line":
            self._open[-1] = VisitStep(SourceLine.of(frame))
            self._tell(ended, lambda: frame.f_locals)
        elif event == "return":
            self._open.pop()
            self._tell(ended, lambda: {**frame.f_locals, "its result": argument})
        elif event == "exception" and ended.line and not ended.call and argument[0] is not StopIteration:
            self.swallowed = self.swallowed or (ended.line, argument[0].__name__)
        return self._in_frame
