"""Bounds on the time that the user's code may take."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import TypeVar

from dltui.probe.safety.frames import module_of, outward

_Item = TypeVar("_Item")
_AGAIN_S = 0.5
_AT_ONCE_S = 0.001
_AFTER_PREPARING_S = 3.0
_MUST_FINISH = ("importlib", "_frozen_importlib", "numba", "llvmlite", "torch._dynamo", "torch._inductor")
"""An import or a compilation that is cut short leaves its library broken."""


class OutOfTime(BaseException):
    """No `except Exception` of a dataset may catch it."""


class NotChecked(Exception):
    """Its text is the reason."""


def for_at_most(seconds: float, items: Iterable[_Item], least: int = 1) -> Iterator[_Item]:
    """It stops between two items. The time runs from the first one's arrival."""
    deadline = None
    for count, item in enumerate(items, 1):
        deadline = deadline or time.monotonic() + seconds
        yield item
        if count >= least and time.monotonic() > deadline:
            return


@contextlib.contextmanager
def interrupted_after(seconds: float) -> Iterator[None]:
    """Raises OutOfTime in the midst of the work, and again if that is swallowed. Only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    has_fired = False

    def interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal has_fired
        if any(module_of(each).startswith(_MUST_FINISH) for each in outward(frame)):
            signal.setitimer(signal.ITIMER_REAL, min(seconds, _AFTER_PREPARING_S), _AGAIN_S)
            return
        has_fired = True
        raise OutOfTime

    outer_s, outer_interval_s = signal.setitimer(signal.ITIMER_REAL, 0)
    began, handler = time.monotonic(), signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, min(seconds, outer_s or seconds), _AGAIN_S)
        yield
    except Exception:
        if has_fired:  # Native code has turned the interruption into an error of its own.
            raise OutOfTime from None
        raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
        if outer_s:
            left_s = outer_s - (time.monotonic() - began)
            signal.setitimer(signal.ITIMER_REAL, max(left_s, _AT_ONCE_S), outer_interval_s)
