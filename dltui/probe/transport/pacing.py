"""Looking at the stacks at a moment that does not depend on what the job is doing.

A thread that wants the GIL gets it when its holder lets go, or after the switch interval of 5 ms. Stacks that were
taken then would nearly all show the next call that lets go, however short it is, and not the Python code before it.
So the moment is chosen first, and the thread wakes for it with an interval of a few microseconds.

With such an interval it would spin through any long call that keeps the GIL. So where it has met such calls, it comes
up to the moment in steps, each with a shorter interval. If one holds it up past the moment, that line is the answer.
"""

from __future__ import annotations

import os
import resource
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from time import perf_counter, sleep, thread_time  # by name, as a job may replace them in `time`
from typing import NamedTuple

from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.snapshot import Snapshot, call, take_snapshot

# These are odd values, so that they are never taken for one of the job's.
_SHORT_INTERVAL_S = 103.5e-6
_LAST_INTERVAL_S = 12.5e-6  # With a shorter one, the waiting thread leaves a shared core no time to answer.
_LEAD_S, _LAST_LEAD_S = 0.0056, 0.0006
_LONG_CALL_S = 0.018
_SPIN_S, _WARY_LOOKS = 0.003, 60
_TELLING_S = 0.001
_TRUSTED_DELAYS = 4  # A call of up to `_LONG_CALL_S` is met that much more often at the first step than at the second.
_MOST_PLACES = 64
_LEAST_SLEEP_S = 1e-5
_CALM_LOOKS = 30  # When so many in a row have found the GIL free, the bias is too small to be worth the steps.
_ALLOWANCE_S = 0.0005  # This is the CPU time that each moment allows. Beyond it, looks are left out.
_MOST_CREDIT_S = _MOST_DEBT_S = 30 * _ALLOWANCE_S
_MOST_MOMENTS = 100
_GOLDEN = 0.6180339887


class _SwitchInterval:
    def __init__(self) -> None:
        self._own = sys.getswitchinterval()
        self._ours: set[float] = set()

    def shorten(self, seconds: float) -> None:
        if (interval := sys.getswitchinterval()) not in self._ours:
            self._own = interval
        # It is noted first, as the job may fork at once. Python rounds it down to microseconds.
        self._ours.add(1e-6 * int(1e6 * seconds))
        sys.setswitchinterval(seconds)

    def restoring(self) -> Iterator[Callable[[], object]]:
        """Lazily gives the compiled call that puts the job's interval back, unless the job has set another since."""
        calls = dict.fromkeys(self._ours, partial(sys.setswitchinterval, self._own + 0.5e-6))
        return filter(None, map(calls.get, map(call, [sys.getswitchinterval])))

    def restore(self) -> None:
        for step in self.restoring():
            step()


switch_interval = _SwitchInterval()
os.register_at_fork(after_in_child=switch_interval.restore)


def _wake_punctually() -> None:
    """Linux lets a thread's timed waits run 50 microseconds over. This ends that for the calling thread alone."""
    with ignoring(OSError):
        thread = os.path.basename(os.readlink("/proc/thread-self"))
        with open(f"/proc/{thread}/timerslack_ns", "r+b", buffering=0) as slack:
            slack.write(b"1")


def _times_put_to_sleep() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def _sleep_until(moment: float) -> None:
    if (seconds := moment - perf_counter()) > 0:
        sleep(seconds)


def _is_held_up(moment: float, lead_s: float) -> bool:
    """Sleeps until that long before the moment. It is true if the GIL is then kept past it without a break."""
    if (sleep_s := moment - lead_s - perf_counter()) <= 0:
        return False
    interval, slept = sys.getswitchinterval(), _times_put_to_sleep()
    sleep(sleep_s)
    if (late_s := perf_counter() - moment) < 0:
        return False
    # Each release of the GIL cuts a wait short, so that there are more. A thread that waited for a core has fewer.
    waits, whole_waits = _times_put_to_sleep() - slept - 1, (late_s + lead_s) / interval
    if late_s >= _LONG_CALL_S:
        return waits <= whole_waits + 3
    return max(2, 0.6 * whole_waits) <= waits <= whole_waits + 1


def _look_at(moment: float) -> tuple[Snapshot, bool]:
    """The stacks, and whether the GIL was free. The interval is put back before the job can take the GIL by it."""
    slept, restoring = _times_put_to_sleep(), switch_interval.restoring()
    stacks = take_snapshot(chain([partial(sleep, max(moment - perf_counter(), _LEAST_SLEEP_S))], restoring))
    return stacks, _times_put_to_sleep() - slept == 1


class _LongCalls:
    """Where the GIL has been seen to be kept for long.

    Under the job's own interval there are so few waits that a long call cannot be told from a wait for a core. So such
    a delay counts only at a place where the shorter interval, with its many waits, has shown one.
    """

    def __init__(self) -> None:
        self._trust = Counter[frozenset[tuple[int, int]]]()

    def explain(self, stacks: Snapshot, late_s: float, is_well_counted: bool) -> bool:
        place = frozenset((id(stack[0][0].f_code), stack[0][1]) for stack in stacks.values())
        if len(self._trust) > _MOST_PLACES:
            self._trust.clear()
        if is_well_counted and late_s >= _TELLING_S:
            self._trust[place] += _TRUSTED_DELAYS
        if is_well_counted or late_s >= _LONG_CALL_S:
            return True
        if not self._trust[place]:
            return False
        self._trust[place] -= 1
        return True


class Look(NamedTuple):
    stacks: Snapshot
    moments: int
    """How many it stands for. More than one pass while a long call keeps the GIL."""


class Pacer:
    """Its moments follow the clock, and not the end of the last look. It belongs to the thread that makes it."""

    def __init__(self) -> None:
        _wake_punctually()
        self._last, self._count = perf_counter(), 0
        self._calm_looks, self._long_calls = _CALM_LOOKS, _LongCalls()
        self._credit_s, self._wary_until = _MOST_CREDIT_S, 0

    def _next_moment(self, period_s: float) -> float:
        """The pause varies, or the looks could always fall into the same phase of the training step."""
        return self._last + period_s * (0.75 + self._count * _GOLDEN % 0.5)

    def _pass_moments(self, period_s: float) -> int:
        for passed in range(1, _MOST_MOMENTS):
            self._last, self._count = self._next_moment(period_s), self._count + 1
            if self._next_moment(period_s) > perf_counter():
                return passed
        self._last = perf_counter()
        return _MOST_MOMENTS

    def sleep_halfway(self, period_s: float) -> None:
        _sleep_until(self._last + period_s / 2)

    def look(self, period_s: float, is_wanted: bool) -> Look:
        """Sleeps until the next moment, which is about that long after the last."""
        moment, began, stacks = self._next_moment(period_s), thread_time(), Snapshot()
        try:
            if is_wanted and self._credit_s > 0:
                stacks = self._stacks_at(moment)
            else:
                _sleep_until(moment)
        finally:
            switch_interval.restore()
            spent_s = thread_time() - began
            self._credit_s = max(self._credit_s - spent_s, -_MOST_DEBT_S)
            if spent_s > _SPIN_S or perf_counter() - moment > _LONG_CALL_S:
                self._wary_until = self._count + _WARY_LOOKS
            moments = self._pass_moments(period_s)
            self._credit_s = min(self._credit_s + moments * _ALLOWANCE_S, _MOST_CREDIT_S)
        return Look(stacks, moments)

    def _stacks_at(self, moment: float) -> Snapshot:
        if perf_counter() > moment:  # A long call has held up this thread's other work, and has only just ended.
            return take_snapshot()
        look = _look_at if self._calm_looks >= _CALM_LOOKS else self._come_up_to
        stacks, was_free = look(moment)
        self._calm_looks = self._calm_looks + 1 if was_free else 0
        return stacks

    def _come_up_to(self, moment: float) -> tuple[Snapshot, bool]:
        steps = [(_LEAD_S, _LAST_INTERVAL_S)]
        if self._count < self._wary_until:  # On a busy machine, a second step may leave the job stopped where it was.
            steps = [(_LEAD_S, _SHORT_INTERVAL_S), (_LAST_LEAD_S, _LAST_INTERVAL_S)]
        for lead_s, next_interval_s in steps:
            if _is_held_up(moment, lead_s):
                stacks = take_snapshot(switch_interval.restoring())
                if self._long_calls.explain(stacks, perf_counter() - moment, is_well_counted=lead_s == _LAST_LEAD_S):
                    return stacks, False
                del stacks  # They hold batches.
            if perf_counter() > moment - lead_s / 20:  # A moment that has been missed gives way to an arbitrary one.
                moment = perf_counter() + lead_s * (0.5 + moment * 1e4 * _GOLDEN % 1)
            switch_interval.shorten(next_interval_s)
        return _look_at(moment)
