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
from dltui.probe.safety.snapshot import Snapshot, take_snapshot
from dltui.probe.transport.switching import Lockout, Switches, switch_interval

# These are odd values, so that they are never taken for one of the job's.
_WARY_INTERVAL_S = 103.5e-6
_SHORT_INTERVAL_S = 12.5e-6  # With a shorter one, the waiting thread leaves a shared core no time to answer.
_SHORTEST_INTERVAL_S = 1.5e-6  # On a core of its own, any longer wait is a second chance to meet a call that lets go.
_LEAD_S, _LAST_LEAD_S = 0.0056, 0.0006
_LONG_CALL_S = 0.018
_SPIN_S, _WARY_LOOKS = 0.003, 60
_TELLING_S = 0.001
_TRUSTED_DELAYS = 4  # A call of up to `_LONG_CALL_S` is met that much more often at the first step than at the second.
_MOST_PLACES = 64
_LEAST_SLEEP_S = 1e-5
_CALM_LOOKS = 30  # When so many in a row have found the GIL free, the bias is too small to be worth the steps.
_LOOKS_APART = 2  # When so many in a row have taken no core from the job, the thread counts on one of its own.
_ALLOWANCE_S = 0.001  # This is the CPU time that each moment allows. Beyond it, looks are left out.
_MOST_CREDIT_S = _MOST_DEBT_S = 15 * _ALLOWANCE_S
_SWITCH_S = 8e-6  # What it costs the job when one of its threads wakes to ask for the GIL.
_MOST_MOMENTS = 100
_GOLDEN = 0.6180339887


def _wake_punctually() -> None:
    """Linux lets a thread's timed waits run 50 microseconds over. This ends that for the calling thread alone."""
    with ignoring(OSError):
        thread = os.path.basename(os.readlink("/proc/thread-self"))
        with open(f"/proc/{thread}/timerslack_ns", "r+b", buffering=0) as slack:
            slack.write(b"1")


def _times_put_to_sleep() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


class _LongCalls:
    """Remembers the places at which the job has kept the GIL for long.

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
        self._calm_looks, self._looks_apart = _CALM_LOOKS, 0
        self._long_calls, self._lockout = _LongCalls(), Lockout()
        self._credit_s, self._wary_until = _MOST_CREDIT_S, 0
        self._at_shortening: Switches | None = None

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

    def _settling(self) -> Iterator[Callable[[], object]]:
        """The compiled calls that set the interval for the time between two looks."""
        if self._lockout.needs_short_interval:
            return switch_interval.shortening(_SHORTEST_INTERVAL_S)
        return switch_interval.restoring()

    def sleep_halfway(self, period_s: float) -> None:
        self._sleep_until(self._last + period_s / 2)

    def look(self, period_s: float, is_wanted: bool) -> Look:
        """Sleeps until the next moment, which is about that long after the last."""
        moment, began = self._next_moment(period_s), thread_time()
        stacks = Snapshot()
        before, was_short = Switches.so_far(), self._lockout.needs_short_interval
        try:
            if is_wanted and self._credit_s > 0:
                stacks = self._stacks_at(moment)
            else:
                self._sleep_until(moment)
        finally:
            spent_s = thread_time() - began
            if spent_s > _SPIN_S or perf_counter() - moment > _LONG_CALL_S:
                self._wary_until = self._count + _WARY_LOOKS
            if was_short:
                self._lockout.note_short_look(Switches.since(before), has_spun=spent_s > _SPIN_S)
            elif self._lockout.needs_short_interval:  # The lockout is over, so no looks are left out to pay for it.
                spent_s = 0
            for step in self._settling():
                step()
            moments = self._pass_moments(period_s)
            credit_s = max(self._credit_s - spent_s, -_MOST_DEBT_S) - self._cost_to_the_job(before)
            self._credit_s = min(credit_s + moments * _ALLOWANCE_S, _MOST_CREDIT_S)
        return Look(stacks, moments)

    def _cost_to_the_job(self, before: Switches) -> float:
        """Under a short interval, each of the job's threads that wants the GIL wakes far more often than it would."""
        at, self._at_shortening = self._at_shortening, None
        if at is None:
            return 0
        short = Switches.since(at)
        usual = (at.other_waits - before.other_waits) / max(at.seconds - before.seconds, _LEAD_S) * short.seconds
        return min(max(0, short.other_waits - usual) * _SWITCH_S, _MOST_DEBT_S)

    def _sleep_until(self, moment: float) -> int:
        """Returns how often it then had to wait for the GIL."""
        if (sleep_s := moment - perf_counter()) <= 0:
            return 0
        interval_s, slept = sys.getswitchinterval(), _times_put_to_sleep()
        sleep(sleep_s)
        waits = _times_put_to_sleep() - slept - 1
        self._lockout.note_waking(waits, perf_counter() - moment, interval_s)
        return waits

    def _stacks_at(self, moment: float) -> Snapshot:
        if perf_counter() > moment:  # A long call has held up this thread's other work, and has only just ended.
            return take_snapshot(self._settling())
        if self._lockout.needs_short_interval:
            return self._look_promptly(moment)
        if self._calm_looks >= _CALM_LOOKS:
            return self._look_at(moment)
        return self._come_up_to(moment)

    def _look_promptly(self, moment: float) -> Snapshot:
        """Under the shortest interval. A core that has just run this thread wakes it several times sooner."""
        self._sleep_until(moment - _LAST_LEAD_S * (1 - self._count * _GOLDEN % 0.5))
        if perf_counter() > moment:  # Only a call that keeps the GIL can have held it up.
            return take_snapshot(self._settling())
        return self._look_at(moment)

    def _look_at(self, moment: float) -> Snapshot:
        """The job's interval is put back before the job can take the GIL by the short one."""
        before, began = Switches.so_far(), thread_time()
        interval_s, settling = sys.getswitchinterval(), self._settling()
        stacks = take_snapshot(chain([partial(sleep, max(moment - perf_counter(), _LEAST_SLEEP_S))], settling))
        switches = Switches.since(before)
        self._calm_looks = self._calm_looks + 1 if switches.own_waits == 1 else 0
        if not switches.preemptions:
            self._looks_apart += 1
        elif thread_time() - began > _SPIN_S:
            self._looks_apart = -_WARY_LOOKS  # It takes that many more looks to count on a core again.
        else:
            self._looks_apart = min(self._looks_apart, 0)
        if self._lockout.note_waking(switches.own_waits, perf_counter() - moment, interval_s):
            return Snapshot()  # They show only the call that let go at last.
        return stacks

    def _is_held_up(self, moment: float, lead_s: float) -> bool:
        """Sleeps until that long before the moment. It is true if the GIL is then kept past it without a break."""
        if perf_counter() >= moment - lead_s:
            return False
        interval_s = sys.getswitchinterval()
        waits = self._sleep_until(moment - lead_s)
        if (late_s := perf_counter() - moment) < 0:
            return False
        # Each release of the GIL cuts a wait short, so that there are more. A thread that waited for a core has fewer.
        whole_waits = (late_s + lead_s) / interval_s
        if late_s >= _LONG_CALL_S:
            return waits <= whole_waits + 3
        return max(2, 0.6 * whole_waits) <= waits <= whole_waits + 1

    def _steps(self) -> list[tuple[float, float]]:
        """How long before the moment to wake, and the interval to set then."""
        if self._count < self._wary_until:  # On a busy machine, a second step may leave the job stopped where it was.
            return [(_LEAD_S, _WARY_INTERVAL_S), (_LAST_LEAD_S, _SHORT_INTERVAL_S)]
        if self._looks_apart >= _LOOKS_APART:
            return [(_LEAD_S, _SHORTEST_INTERVAL_S)]
        return [(_LEAD_S, _SHORT_INTERVAL_S)]

    def _come_up_to(self, moment: float) -> Snapshot:
        steps = self._steps()
        for lead_s, next_interval_s in steps:
            if self._is_held_up(moment, lead_s):
                stacks = take_snapshot(self._settling())
                if self._long_calls.explain(stacks, perf_counter() - moment, is_well_counted=lead_s == _LAST_LEAD_S):
                    self._calm_looks = 0
                    return stacks
                del stacks  # They hold batches.
            if perf_counter() > moment - lead_s / 20:  # A moment that has been missed gives way to an arbitrary one.
                moment = perf_counter() + lead_s * (0.5 + moment * 1e4 * _GOLDEN % 1)
            self._at_shortening = self._at_shortening or Switches.so_far()
            switch_interval.shorten(next_interval_s)
        if steps[-1][1] == _SHORTEST_INTERVAL_S:
            return self._look_promptly(moment)
        return self._look_at(moment)
