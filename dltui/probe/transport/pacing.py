"""Waking the probe's thread at a moment that does not depend on what the loading is doing.

A thread that wants the GIL gets it when its holder lets go, or after the switch interval of 5 ms. Stacks that were
taken then would nearly all show the next call that lets go, however short it is, and not the Python code before it.
So while something is loading, the switch interval is made short for the last few milliseconds of each pause.
"""

from __future__ import annotations

import os
import resource
import sys
from collections.abc import Callable
from time import perf_counter, sleep  # by name, as a job may replace them in `time`

# A longer one favours calls that release the GIL. With a shorter one, the loading moves on before its stack is read.
_SHORT_INTERVAL_S = 53.5e-6  # an odd value, so that it is never taken for one of the job's
_LEAD_S, _LONG_CALL_S = 0.0056, 0.018
_LEAST_LEAD_S = 0.0005


class _SwitchInterval:
    def __init__(self) -> None:
        self.is_short = False
        self._own = sys.getswitchinterval()

    @staticmethod
    def _is_ours() -> bool:
        return abs(sys.getswitchinterval() - _SHORT_INTERVAL_S) < 0.9e-6

    def shorten(self) -> None:
        if not self._is_ours():
            self._own = sys.getswitchinterval()
        self.is_short = True
        sys.setswitchinterval(_SHORT_INTERVAL_S)

    def restore(self) -> None:
        """Put the job's interval back, unless it has set another since. Python rounds it down to microseconds."""
        if self._is_ours():
            sys.setswitchinterval(self._own + 0.5e-6)
        self.is_short = False


switch_interval = _SwitchInterval()
os.register_at_fork(after_in_child=switch_interval.restore)


def _times_put_to_sleep() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def pause(seconds: float, is_loading: Callable[[], bool]) -> None:
    """It may leave the interval short, as the loading takes the GIL back at once. Restore it after the sample."""
    due, slept = perf_counter() + seconds, _times_put_to_sleep()
    sleep(seconds - _LEAD_S)
    if not is_loading():
        return
    late_s = perf_counter() - due
    # If one long call kept the GIL until well past the moment, its line is still on the stack, and is the right answer.
    if late_s >= _LONG_CALL_S and _times_put_to_sleep() - slept <= 3 + (late_s + _LEAD_S) / sys.getswitchinterval():
        return
    switch_interval.shorten()
    if is_loading():  # a moment that has been missed gives way to an arbitrary one
        sleep(max(-late_s if late_s < 0 else seconds * 1e3 % 1 * 2 * _LEAD_S, _LEAST_LEAD_S))
