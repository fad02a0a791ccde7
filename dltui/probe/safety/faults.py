"""Telling the probe's own faults from the job's exceptions.

Python runs a signal handler between any two steps of the main thread, also in the probe's code. What such a handler
raises is meant for the job, so no `except` in the probe may keep it. This uses built-in modules alone.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found,unused-ignore]
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

_HAS_VARARGS = 0x04


def frames_of(error: BaseException) -> Iterator[FrameType]:
    """From where it was caught to where it was raised."""
    traceback = error.__traceback__
    while traceback is not None:
        yield traceback.tb_frame
        traceback = traceback.tb_next


def _has_a_handlers_arguments(frame: FrameType) -> bool:
    """A signal's number followed by a frame. This finds a handler that has uninstalled itself."""
    if frame.f_globals.get("__name__", "").startswith(("dltui.probe", "dltui.frameworks")):
        return False  # reading the locals of the frame that holds the error would tie both into a cycle
    code, known = frame.f_code, frame.f_locals
    arguments = [known.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & _HAS_VARARGS:
        rest = known.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        arguments += rest if type(rest) is tuple else ()
    kinds = list(map(type, arguments))
    return any(kinds[at] is type(frame) and issubclass(kinds[at - 1], int) for at in range(1, len(kinds)))


def _code_of(handler: Any) -> object:
    while type(handler) is getattr(sys.modules.get("functools"), "partial", None):
        handler = handler.func
    function = handler if type(handler).__name__ in ("function", "method") else type(handler).__call__
    return getattr(function, "__code__", None)


def is_from_signal_handler(error: BaseException) -> bool:
    installed = [_code_of(each) for each in map(_signal.getsignal, range(1, _signal.NSIG)) if callable(each)]
    return any(frame.f_code in installed or _has_a_handlers_arguments(frame) for frame in frames_of(error))


def raise_if_the_jobs(error: BaseException) -> None:
    if is_from_signal_handler(error):
        raise error


class ignoring:
    """`contextlib.suppress`, except for what a signal handler raised. A TimeoutError is an OSError, for one."""

    def __init__(self, *kinds: type[Exception]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> bool:
        return isinstance(error, self._kinds) and not is_from_signal_handler(error)
