"""Bounds on the time that the user's code may take."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")
_AGAIN_S = 0.5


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

    def interrupt(*_: object) -> None:
        raise OutOfTime

    handler = signal.signal(signal.SIGALRM, interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, _AGAIN_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
