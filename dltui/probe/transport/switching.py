"""The switch interval, which is how long a thread waits for the GIL before it asks for it, and what that leads to."""

from __future__ import annotations

import os
import resource
import sys
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter  # by name, as a job may replace it in `time`
from typing import NamedTuple

from dltui.probe.safety.snapshot import call

_FUTILE_WAKINGS = 40  # So many cost about a millisecond, which is more than the short interval does.
_SHORT_S = _PAUSE_S = 60  # Each retest costs one lockout.
_MOST_COSTLY_LOOKS = 3  # A single one may come from the scheduler.
_MOST_SWITCHES_PER_S = 2000  # At a few microseconds each, that is about 1% of the time.
_SWITCHES_OF_A_LOOK = 20


def _replacing(intervals: set[float], seconds: float) -> Iterator[Callable[[], object]]:
    """Gives a call only if one of these intervals is in force by the time that it is asked for."""
    calls = dict.fromkeys(intervals, partial(sys.setswitchinterval, seconds))
    return filter(None, map(calls.get, map(call, [sys.getswitchinterval])))


class _SwitchInterval:
    """An interval that the job sets later is left alone. It may need it, and may then put back one of ours."""

    def __init__(self) -> None:
        self._own = sys.getswitchinterval()
        self._ours: set[float] = set()

    def shortening(self, seconds: float) -> Iterator[Callable[[], object]]:
        """Lazily gives the compiled call that sets this interval."""
        if not self._ours:
            self._own = sys.getswitchinterval()
        # It is noted first, as the job may fork at once. Python rounds it down to microseconds.
        self._ours.add(1e-6 * int(1e6 * seconds))
        return _replacing({self._own, *self._ours}, seconds)

    def shorten(self, seconds: float) -> None:
        for step in self.shortening(seconds):
            step()

    def restoring(self) -> Iterator[Callable[[], object]]:
        """Lazily gives the compiled call that puts the job's interval back."""
        return _replacing(self._ours, self._own + 0.5e-6)

    def restore(self) -> None:
        for step in self.restoring():
            step()


switch_interval = _SwitchInterval()
os.register_at_fork(after_in_child=switch_interval.restore)


class Switches(NamedTuple):
    """The kernel's counts of how often threads have left their cores."""

    seconds: float
    own_waits: int
    """Of the calling thread."""
    other_waits: int
    preemptions: int
    """Of all the threads of the process."""

    @classmethod
    def so_far(cls) -> Switches:
        own, process = resource.getrusage(resource.RUSAGE_THREAD), resource.getrusage(resource.RUSAGE_SELF)
        return cls(perf_counter(), own.ru_nvcsw, process.ru_nvcsw - own.ru_nvcsw, process.ru_nivcsw)

    @classmethod
    def since(cls, earlier: Switches) -> Switches:
        now = cls.so_far()
        return cls(
            now.seconds - earlier.seconds,
            now.own_waits - earlier.own_waits,
            now.other_waits - earlier.other_waits,
            now.preemptions - earlier.preemptions,
        )


class Lockout:
    """Whether the interval has to stay short between two looks.

    A job that lets go of the GIL for a microsecond, thousands of times a second, can lock a thread out for most of a
    second. Each release wakes that thread too late, and starts its interval anew. Those wakings slow the job too.
    """

    def __init__(self) -> None:
        self._short_until = self._paused_until = 0.0
        self._costly_looks = 0

    @property
    def needs_short_interval(self) -> bool:
        return perf_counter() < self._short_until

    def note_waking(self, waits: int, late_s: float, interval_s: float) -> bool:
        """Whether the thread was locked out. While the GIL is only kept, it waits once in each interval."""
        was_locked_out = waits > late_s / interval_s + _FUTILE_WAKINGS
        if was_locked_out and perf_counter() > self._paused_until:
            self._short_until = perf_counter() + _SHORT_S
        return was_locked_out

    def note_short_look(self, switches: Switches, has_spun: bool) -> None:
        """The interval is given up where it costs more. If the job's threads compete, it makes them switch a lot."""
        is_contested = switches.other_waits > _MOST_SWITCHES_PER_S * switches.seconds + _SWITCHES_OF_A_LOOK
        self._costly_looks = self._costly_looks + 1 if is_contested or has_spun else 0
        if self._costly_looks >= _MOST_COSTLY_LOOKS:
            self._short_until, self._paused_until = 0, perf_counter() + _PAUSE_S
