"""Keeping the cost of a loader's per-sample hooks within a budget, however quick its samples are.

Where they would cost more, they are on only for short looks, with rests in between. A look begins and ends at one of
the loader's own calls, and its figures also stand for the rest after it.
"""

from __future__ import annotations

import weakref
from collections import defaultdict
from dataclasses import dataclass
from time import perf_counter_ns

from dltui.probe.safety.switchable import SwitchableHooks
from dltui.probe.transport.reporter import Reporter, SpanRecord

TIMED_COST_NS, UNTIMED_COST_NS = 12_000, 4_000
"""Of one call of a stage, amid real work."""
_BUDGET = 0.005
_COST_OF_A_LOOK_NS = 3_000_000
_LONGEST_LOOK_NS = int(_COST_OF_A_LOOK_NS / _BUDGET)
_ALLOWANCE_NS = 40_000_000  # A loader's first calls are all seen, so that a short job has its stages too.
_MOST_UNDERESTIMATE = 5
_PART_OF_A_REST_NS = 200_000_000  # Each report has its share of a long rest.
_IN_USE_NS = 10**9
_MOST_SLOWDOWN = 1.5  # A rest whose calls were that much further apart than the look's held a pause of the job's.


@dataclass
class _Sums:
    wall_ns: int = 0
    cpu_ns: int = 0
    calls: int = 0


class SampleHooks(SwitchableHooks):
    """One library's hooks. Its loaders share them, so they are off only while all that are in use rest."""

    def __init__(self) -> None:
        super().__init__()
        self.users: tuple[weakref.ref[Looks], ...] = ()

    def follow_users(self) -> None:
        in_use = [looks for each in self.users if (looks := each()) and looks.is_in_use]
        self.switch(off=bool(in_use) and all(looks.needs_no_hooks for looks in in_use))


class Looks:
    """Those of one loader, through all of its epochs. It never rests unless it is told of the loader's calls."""

    def __init__(self, reporter: Reporter) -> None:
        self.is_resting = False
        """Whether no new timing begins. The stages that are being timed go on to their end, with those inside them."""
        self.are_short = False
        """Whether the samples have been seen to be too quick. Each look then times all of its calls."""
        self.is_in_call = False
        self.cost_ns = -_ALLOWANCE_NS
        self.timing_threads: set[int] = set()
        self.inner_stages: set[str] = set()
        """Those that another stage calls. They are not timed within a call of that one which began in a rest."""
        self._reporter = reporter
        self._hooks: SampleHooks | None = None
        self._began = self._last_call = perf_counter_ns()
        self._calls = 0
        self._look_ns = self._look_calls = 0
        self._rest_ns = self._rest_calls = 0
        self._dearness = 2.0
        """How many times their estimate the looks have cost."""
        self._rest_until: int | None = None
        self._sums: defaultdict[str, _Sums] = defaultdict(_Sums)
        """Those of each stage in the last look."""

    def use(self, hooks: SampleHooks) -> None:
        if hooks is not self._hooks:
            self._hooks = hooks
            hooks.users = (*(each for each in hooks.users if each()), weakref.ref(self))

    @property
    def is_in_use(self) -> bool:
        return self.is_in_call or perf_counter_ns() - self._last_call < _IN_USE_NS

    @property
    def needs_no_hooks(self) -> bool:
        return self._rest_until is not None

    def switch_hooks(self) -> None:
        if self._hooks:
            self._hooks.follow_users()

    def add_span(self, record: SpanRecord) -> None:
        self._reporter.add_span(record)
        if self.are_short:
            name, _, wall, cpu, calls, weight = record
            sums = self._sums[name]
            sums.wall_ns += wall * weight
            sums.cpu_ns += (cpu or 0) * weight
            sums.calls += calls * weight

    def begin_call(self) -> None:
        now = self._last_call = perf_counter_ns()
        rest_until = self._rest_until  # A failure in another thread may end the rest at any moment.
        if rest_until is not None:
            if now >= rest_until:
                self.end_rest()
            elif now - self._began >= _PART_OF_A_REST_NS:
                self._stand_for_the_rest(now)
        elif not self.is_resting:
            if self.cost_ns >= _COST_OF_A_LOOK_NS or now - self._began >= _LONGEST_LOOK_NS:
                self._end_look(now)
            elif self._hooks and self._hooks.are_off:
                self.switch_hooks()
        elif not self.timing_threads or now - self._began >= _LONGEST_LOOK_NS:
            self._begin_rest(now)
        self._calls += 1

    def _end_look(self, now: int) -> None:
        self._look_ns, self._look_calls = now - self._began, self._calls
        self._began, self._calls = now, 0
        is_too_dear = self.cost_ns >= max(_COST_OF_A_LOOK_NS, 2 * _BUDGET * self._look_ns)
        if is_too_dear and self.are_short:
            self.is_resting = True
            if not self.timing_threads:
                self._begin_rest(now)
        else:  # Only a look that has timed every call can stand for a rest.
            self.are_short, self.cost_ns = is_too_dear, min(0, self.cost_ns)
            self._sums.clear()
            self.switch_hooks()

    def _begin_rest(self, now: int) -> None:
        """A look costs what its calls took beyond those of the last rest. That is noisy, so it is averaged."""
        if self._rest_calls:
            took_ns, calls = self._look_ns + now - self._began, self._look_calls + self._calls
            seen = (took_ns - calls * self._rest_ns / self._rest_calls) / max(self.cost_ns, 1)
            self._dearness = min(max(1, self._dearness + (seen - self._dearness) / 3), _MOST_UNDERESTIMATE)
        self._rest_ns = self._rest_calls = 0
        cost_ns = self._dearness * self.cost_ns
        # The length varies, so that the looks cannot always fall into the same part of an epoch.
        # The clock's low bits stand in for `random`, whose state is the job's.
        varied = 0.75 + (now >> 10) % 512 / 1024
        self._rest_until = now + int(varied * (cost_ns / _BUDGET - self._look_ns))
        self.switch_hooks()

    def end_rest(self) -> None:
        self._stand_for_the_rest(perf_counter_ns())
        self._sums.clear()
        self.cost_ns, self._rest_until = 0, None
        self.is_resting = False
        self.switch_hooks()

    def _stand_for_the_rest(self, now: int) -> None:
        """Timing slows a quick stage severalfold. So its times are scaled by the clock, and only its calls by count."""
        rest_ns, rest_calls = now - self._began, self._calls
        self._began, self._calls = now, 0
        self._rest_ns += rest_ns
        self._rest_calls += rest_calls
        by_calls = rest_calls / max(self._look_calls, 1)
        by_time = min(rest_ns / max(self._look_ns, 1), _MOST_SLOWDOWN * by_calls)
        for name, sums in tuple(self._sums.items()):
            wall_ns, cpu_ns = int(sums.wall_ns * by_time), int(sums.cpu_ns * by_time)
            self._reporter.add_span((name, now, wall_ns, cpu_ns, round(sums.calls * by_calls), 1))
