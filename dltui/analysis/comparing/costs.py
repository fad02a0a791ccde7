"""The figures by which two runs are compared. A job's summary holds them, so a file compares as its session does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dltui.analysis.intervals import Estimate

# These are kinds of part.
START_UP = "start_up"
STEPS = "steps"
DATA = "data"
INCIDENTS = "incidents"
ONCE = (START_UP, "ending")
"""The kinds that lie outside the loop, and so do not grow with a run's length."""
# No run has a figure outside these bounds.
_LEAST = 1e-9
_MOST = 1e18


@dataclass(frozen=True)
class LineShare:
    line: str
    code: str | None
    share: float


@dataclass(frozen=True)
class PartCost:
    name: str
    kind: str
    seconds: float
    line: str | None = None
    code: str | None = None
    count: float | None = None
    """How often it came, if it comes only now and then. One that was cut off counts in part."""
    first_step: float | None = None
    error: float | None = None
    """The standard error of its mean length, as a share of that, if it came often enough to tell."""
    lines: list[LineShare] = field(default_factory=list)
    looks: float = 0
    """The stack samples behind `lines`."""


@dataclass(frozen=True)
class IncidentCost:
    start_s: float
    end_s: float
    lost_s: float
    what: str
    lies_in: list[str]
    """The names of the parts that hold its time."""
    line: str | None = None
    code: str | None = None


@dataclass(frozen=True)
class Costs:
    steps: float
    """The training batches of one rank."""
    samples: float
    tokens: float | None
    """These two are totalled over the ranks."""
    parts: list[PartCost]
    incidents: list[IncidentCost] = field(default_factory=list)
    error: float | None = None
    """The standard error of the steady steps' pace, as a share of it. Pauses and incidents are no part of that."""
    degrees: float = 0
    """That error's degrees of freedom."""
    stolen: float = 0
    """The share of the CPU time that a hypervisor took."""

    def check(self) -> None:
        """Raises ValueError for figures that no run can have, as a file may come from anywhere."""
        amounts = [self.tokens, self.error, self.stolen, *(each.lost_s for each in self.incidents)]
        for part in self.parts:
            amounts += [part.seconds, part.count, part.error, part.looks, *(line.share for line in part.lines)]
        has_work = all(_LEAST <= each < _MOST for each in (self.steps, self.samples, self.loop_s))
        has_degrees = self.error is None or self.degrees >= 1
        if not (has_work and has_degrees and all(0 <= (each or 0) < _MOST for each in amounts)):
            raise ValueError("a figure is out of range")

    def work(self, by_tokens: bool) -> float:
        return self.tokens if by_tokens and self.tokens else self.samples

    @property
    def loop_s(self) -> float:
        return sum(part.seconds for part in self.parts if part.kind not in ONCE)

    @property
    def steady_s(self) -> float:
        return sum(part.seconds for part in self.parts if part.kind not in (*ONCE, INCIDENTS) and not part.count)


def taken_from(parts: list[PartCost], names: Sequence[str], seconds: float) -> tuple[list[PartCost], float]:
    """Takes up to that time from the named parts, in proportion. Returns all parts, and the time that was taken."""
    held_s = sum(part.seconds for part in parts if part.name in names)
    if not held_s:
        return parts, 0
    left = max(0.0, 1 - seconds / held_s)
    parts = [replace(part, seconds=part.seconds * left) if part.name in names else part for part in parts]
    return parts, min(seconds, held_s)


def costs_of_trials(repeats: Sequence[Mapping[str, Any]], rate: Estimate) -> Costs:
    """A trial's summary tells only the wait from the step. `rate` is in samples a second."""
    samples = sum(each["samples"] or 0 for each in repeats)
    seconds = sum(each["seconds"] or 0 for each in repeats)
    wait_s = sum((each["seconds"] or 0) * (each.get("wait_share") or 0) for each in repeats)
    tokens = None
    if all(each.get("tokens_per_s") for each in repeats):
        tokens = sum(each["tokens_per_s"] * (each["seconds"] or 0) for each in repeats)
    parts = [PartCost("waiting for data", DATA, wait_s), PartCost("steps", STEPS, seconds - wait_s)]
    steps = sum(each["calls"] or 0 for each in repeats)
    return Costs(steps, samples, tokens, parts, error=rate.error, degrees=rate.degrees, stolen=rate.stolen)
