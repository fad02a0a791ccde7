"""How one loader of a job has fared: its phases, and the hitches within them. All of it is bounded."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from dltui.model.histogram import Histogram
from dltui.model.stack_samples import STEP_AREAS
from dltui.session.pace import Pace, Reading, Stretch
from dltui.session.totals import Amount, Totals

_MOST_PHASES = 64
_MOST_WHOLE_PHASES = 4
_MOST_KINDS = 24
_MOST_HITCHES = 40
_MOST_STACKS = 8
_SKETCHED = ("fetch.", "call.", "step.", "weighed.")

HitchKind = Literal["pause", "ranks", "epoch start", "wait", "step"]
"""The last two are stalls: a call or a step that took far longer than usual over the same work."""


def commonest_stacks(stacks: Mapping[str, Amount]) -> dict[str, Amount]:
    """The few commonest stacks of the loading, and those of the steps."""
    kept: dict[str, Amount] = {}
    for in_step in (False, True):
        keys = [key for key in stacks if key.startswith(STEP_AREAS) == in_step]
        kept |= {key: stacks[key] for key in heapq.nlargest(_MOST_STACKS, keys, key=stacks.__getitem__)}
    return kept


@dataclass
class Sketch:
    """Enough of a phase's figures to say what has moved."""

    counts: dict[str, Amount] = field(default_factory=dict)
    stacks: dict[str, Amount] = field(default_factory=dict)
    wait_share: float | None = None
    median_batch_ns: float | None = None
    tokens_per_sample: float | None = None
    other_cores: float | None = None
    """The cores that other processes kept busy."""

    @classmethod
    def of(cls, totals: Totals) -> Sketch:
        sketch = cls(
            counts={name: amount for name, amount in totals.counts.items() if name.startswith(_SKETCHED)},
            stacks=commonest_stacks(totals.stacks),
            wait_share=totals.wait_share,
            tokens_per_sample=totals.tokens_per_sample,
        )
        if totals.batch_times.count:
            [sketch.median_batch_ns] = totals.batch_times.quantiles(0.5)
        if totals.cpu_cores is not None:
            sketch.other_cores = totals.usage.machine_cpu_s / totals.usage.seconds - totals.cpu_cores
        return sketch


@dataclass
class Phase:
    pace: Stretch
    sketch: Sketch
    totals: Totals | None
    """Only the few that waited longest keep theirs."""


@dataclass
class Hitch:
    """One short loss of time: a pause, the start of an epoch, or a stall."""

    since: float
    until: float
    lost_s: float
    step: float
    """The calls before it."""
    line: str | None = None
    stacks: dict[str, Amount] = field(default_factory=dict)
    """Only a stall has stacks."""


@dataclass
class Spacing:
    """The gaps between successive marks."""

    marks: int = 0
    first: float = 0.0
    last: float = 0.0
    squares: float = 0

    def add(self, mark: float, count: int = 1) -> None:
        """`count` of them lie evenly up to this one."""
        if self.marks:
            self.squares += (mark - self.last) ** 2 / count
        else:
            self.first = float(mark)
        self.marks += count
        self.last = mark

    @property
    def mean(self) -> float:
        return (self.last - self.first) / max(self.marks - 1, 1)

    @property
    def unevenness(self) -> float:
        """The gaps' standard deviation over their mean."""
        if not self.mean:
            return math.inf
        return math.sqrt(max(0.0, self.squares / (self.marks - 1) / self.mean**2 - 1))


@dataclass
class Recurrence:
    """All hitches of one kind and name."""

    kind: HitchKind
    lengths: Histogram = field(default_factory=Histogram)
    in_time: Spacing = field(default_factory=Spacing)
    in_steps: Spacing = field(default_factory=Spacing)
    are_at_ends: bool = True
    """Whether each came after an epoch, or after the job's last call."""
    hitches: list[Hitch] = field(default_factory=list)
    """The costliest, in order."""

    def add(self, hitch: Hitch, count: int = 1) -> None:
        """The hitch may be the sum of `count` short ones. Then it is counted, and not kept."""
        self.lengths.merge(Histogram.of([round(hitch.lost_s / count * 1e9)] * min(count, 10_000)))
        self.in_time.add(hitch.since, count)
        self.in_steps.add(hitch.step, count)
        if count == 1:
            self.hitches.append(hitch)
        if len(self.hitches) > _MOST_HITCHES:
            self.hitches.remove(min(self.hitches, key=lambda each: each.lost_s))


@dataclass
class Course:
    since: float | None = None
    """When its first reading began. That is late in the trial if an earlier release saved the state before it."""
    steps: float = 0
    pace: Pace = field(default_factory=Pace)
    phases: list[Phase] = field(default_factory=list)
    """Those that have ended."""
    slowings: Spacing = field(default_factory=Spacing)
    """When phases began that were slower than the one before."""
    recurrences: dict[str, Recurrence] = field(default_factory=dict)
    gathered: Reading | None = None
    """The part of a wave of batches that has come so far."""
    unread_s: float = 0
    """The time of steps whose calls came in an earlier reading."""

    def add_hitch(
        self, name: str, kind: HitchKind, hitch: Hitch, *, count: int = 1, is_at_an_end: bool = False
    ) -> None:
        if name not in self.recurrences and len(self.recurrences) >= _MOST_KINDS:
            del self.recurrences[min(self.recurrences, key=lambda each: self.recurrences[each].lengths.total)]
        recurrence = self.recurrences.setdefault(name, Recurrence(kind))
        recurrence.add(hitch, count)
        recurrence.are_at_ends &= is_at_an_end

    def add_phase(self, ended: Stretch, totals: Totals) -> None:
        self.phases.append(Phase(ended, Sketch.of(totals), totals))
        if self.pace.usual.cost_s > ended.cost_s:
            self.slowings.add(self.pace.usual.since)
        whole = [each for each in self.phases if each.totals]
        if len(whole) > _MOST_WHOLE_PHASES:
            min(whole, key=lambda each: each.pace.seconds * (each.sketch.wait_share or 0)).totals = None
        if len(self.phases) > _MOST_PHASES:
            self._join_the_most_alike()

    def _join_the_most_alike(self) -> None:
        def difference_s(at: int) -> float:
            one, other = self.phases[at].pace, self.phases[at + 1].pace
            return min(one.calls, other.calls) * abs(one.cost_s - other.cost_s)

        at = min(range(len(self.phases) - 1), key=difference_s)
        first, second = self.phases[at : at + 2]
        longer = max(first, second, key=lambda each: each.pace.seconds)
        first.pace.add(second.pace)
        self.phases[at : at + 2] = [Phase(first.pace, longer.sketch, longer.totals)]
