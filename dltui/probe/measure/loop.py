"""A job's loop, as far as it is one loader's: from a call of that loader until its thread calls another.

Each moment of a thread thus belongs to one loader. One that is called inside another's call gets none.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from threading import get_ident
from time import perf_counter_ns
from typing import NamedTuple, Protocol

from dltui.probe.measure.spans import current
from dltui.probe.measure.step_looks import look_at_step
from dltui.probe.safety.source import SourceLine
from dltui.probe.transport.reporter import Reporter
from dltui.protocol import records

_LONG_NS = 200_000_000
_WORTH_READING_NS = _LONG_NS // 2
_READ_EVERY = 4  # The lines of short steps only have to be recognised, so few of their stacks are read.
_MOST_SPANS = 64
_MOST_STEPS = 256
_MOST_LOOKS = 128


class Calling(Protocol):
    """What the loader's meter knows of the moment."""

    in_call_since: int | None
    last_end: int
    between_epochs: bool


class _Look(NamedTuple):
    step_since: int
    key: str
    ns: int
    """The time that it stands for."""
    lines: list[SourceLine]


@dataclass
class _Step:
    """The time after a call, in which the probe's thread has looked at least once."""

    since: int
    is_between_epochs: bool
    until: int | None = None
    looks: Counter[str] = field(default_factory=Counter)

    def add_look(self, key: str, ns: int) -> None:
        """A step may last for days, with a new span at every look, and each report repeats all that it has."""
        if len(self.looks) >= _MOST_LOOKS:
            self.looks = Counter(dict(self.looks.most_common(_MOST_LOOKS // 2)))
        self.looks[key] += ns

    def end_by(self, moment: int) -> None:
        if moment >= self.since:
            self.until = min(moment, self.until or moment)

    def packed(self, until: int, is_last: bool = False) -> records.LongStep:
        return {
            "since": self.since,
            "until": until,
            "is_between_epochs": self.is_between_epochs,
            "is_last": is_last,
            "looks": dict(self.looks),
        }


class LoopGauge:
    def __init__(self, reporter: Reporter, meter: Calling) -> None:
        self._reporter, self._meter = reporter, meter
        self.thread = get_ident()
        """The one that calls the loader."""
        self._turn: tuple[int, int | None] = 0, None
        """The time of its earlier turns, and when this one began. They are one value, as two threads read them."""
        self._step_ended_at = self._told_ns = self._looks = 0
        self._ended_at: int | None = None
        self._looked_at = self._told_until = perf_counter_ns()
        self._steps: list[_Step] = []
        self._spans: dict[str, int] = {}
        self._told_spans: dict[str, int] = {}
        self._openings: list[int] = []
        self._look: _Look | None = None
        reporter.gauges.append(self)
        reporter.stack_readers.append(self._read)
        reporter.before_calls = self._tell

    def take_turn(self, now: int) -> None:
        """A call or an `iter()` begins. This and the next four run in the job's thread."""
        owner = current.loop
        if isinstance(owner, LoopGauge) and owner is not self:
            if owner._meter.in_call_since is not None:
                return
            owner._leave(now)
        current.loop, self.thread = self, get_ident()
        self.end_step(now)
        held_ns, since = self._turn
        self._turn = held_ns, since or now

    def _leave(self, now: int) -> None:
        self.end_step(now)
        held_ns, since = self._turn
        self._turn = held_ns + max(0, now - (since or now)), None

    def end_step(self, now: int) -> None:
        self._step_ended_at = now
        for step in self._steps:
            step.end_by(now)

    def note_opening(self, ns: int) -> None:
        """The job has waited so long for an epoch to begin or to end."""
        if len(self._openings) < _MOST_STEPS:
            self._openings.append(ns)

    def note_span(self, name: str, start: int, ns: int) -> None:
        """One with calls in it is timed by looks, since its own time would count those calls twice."""
        if self._meter.in_call_since is None and (name in self._spans or len(self._spans) < _MOST_SPANS):
            has_calls = self._meter.last_end > start
            self._spans[name] = self._spans.get(name, 0) + (0 if has_calls else ns)

    def finish(self) -> None:
        """The process ends. If another thread has called the loader, its time ended with its last call."""
        if current.loop is self:
            self._ended_at = perf_counter_ns()
            self._leave(self._ended_at)

    def note_calls(self, starts: list[int]) -> None:
        """Most calls leave no trace but their times, so only these tell when the steps before them ended."""
        for step in self._steps:
            if (following := bisect_left(starts, step.since)) < len(starts):
                step.end_by(starts[following])

    def _stepping_since(self) -> int | None:
        meter = self._meter
        since = meter.last_end
        if self._turn[1] is None or meter.in_call_since is not None or since <= self._step_ended_at:
            return None
        return since

    def _read(self) -> None:
        now, before = perf_counter_ns(), self._looked_at
        self._looked_at = now
        if (since := self._stepping_since()) is None:
            return
        self._looks += 1
        is_long = now - since >= _WORTH_READING_NS
        key, lines = look_at_step(self._reporter, self.thread, since, is_long or self._looks % _READ_EVERY == 0)
        self._look = _Look(since, key, now - before, lines if is_long else [])

    def sample(self) -> None:
        look, self._look = self._look, None
        if look is None:
            return
        with self._reporter.lock:
            if not (self._steps and self._steps[-1].since == look.step_since):
                self._steps.append(_Step(look.step_since, self._meter.between_epochs))
                if self._stepping_since() != look.step_since:  # It ended before it was on the list.
                    self._steps.pop()
                    return
            self._steps[-1].add_look(look.key, look.ns)
        if look.lines:
            self._reporter.tell_of(*look.lines)

    def report(self, reporter: Reporter) -> None:
        pass

    def _take_steps(self) -> tuple[list[records.LongStep], dict[str, int]]:
        """Those that have ended: the long ones, and the looks at all others."""
        long, looks = [], Counter[str]()
        while self._steps and (until := self._steps[0].until) is not None:
            step, self._steps = self._steps[0], self._steps[1:]
            if until - step.since >= _LONG_NS:
                long.append(step.packed(until, is_last=until == self._ended_at))
            else:
                looks.update(step.looks)
        self._steps = self._steps[-_MOST_STEPS:]  # If every call fails, none ends a step.
        return long, looks

    def _take_spans(self) -> dict[str, int]:
        told, self._told_spans = self._told_spans, self._spans.copy()
        return {name: ns - told.get(name, 0) for name, ns in self._told_spans.items() if ns != told.get(name)}

    def _unfinished(self, now: int) -> records.LongStep | None:
        since = self._stepping_since()
        if self._steps and self._steps[-1].since == since and now - since >= _LONG_NS:
            return self._steps[-1].packed(now)
        return None

    def _tell(self, calls: records.Calls | None) -> None:
        """It covers the same calls as that record, and the time up to the last of them."""
        now, (held_ns, since) = perf_counter_ns(), self._turn
        if calls:
            self._told_until = calls["until"]
        if since is not None:
            held_ns += max(0, self._told_until - since)
        ns, self._told_ns = max(0, held_ns - self._told_ns), max(held_ns, self._told_ns)
        (long, looks), unfinished = self._take_steps(), self._unfinished(now)
        if not (calls or ns or long or unfinished):
            return
        openings, self._openings = self._openings, []
        self._reporter.emit(
            {
                "type": "loop",
                "thread": self.thread,
                "warmup": not self._reporter.measuring,
                "since": calls["since"] if calls else now - ns,
                "until": calls["until"] if calls else now,
                "ns": ns,
                "wait_ns": calls["wait_ns"] if calls else 0,
                "calls": sum(calls["latency"][-1]) if calls else 0,
                "samples": sum(part[0] for part in calls["parts"]) if calls else 0,
                "openings": openings,
                "spans": self._take_spans(),
                "looks": looks,
                "long": long,
                "unfinished": unfinished,
            }
        )
