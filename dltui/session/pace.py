"""Noticing that a job's pace has changed, reading by reading and in bounded memory.

Readings that stray from the usual pace are held back. Once they have strayed further than noise would take them, and
for long enough, they begin a new phase. If the pace comes back first, they were a stall, or nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

LEAST_CHANGE = 0.15
"""A pace is another only if it differs by this share of the time."""
_SLACK = 0.1  # A reading strays if it is off by this share of its time.
_STANDARD_ERRORS = 5
_LEAST_NOISE = 0.02
_LEAST_LOSS_S = 0.75
_ENOUGH_READINGS = 4
_SETTLED_S = 3
_LASTING_S = 6
_CALM_S = 5
_OF_ONE_READING = 0.6  # If one reading has this share of the loss, it is a stall.
_MOST_HELD = 150


class Reading(NamedTuple):
    """Some successive calls and their steps. Pauses and the starts of epochs are left out."""

    since: float
    until: float
    seconds: float
    busy_s: float
    """The part of `seconds` that is known to be these calls' and their steps'."""
    wait_s: float
    calls: float
    samples: float


@dataclass
class Stretch:
    """The sum of some readings."""

    since: float = 0
    until: float = 0
    readings: int = 0
    seconds: float = 0
    busy_s: float = 0
    wait_s: float = 0
    calls: float = 0
    samples: float = 0
    squares: float = 0

    @classmethod
    def of(cls, readings: Iterable[Reading]) -> Stretch:
        stretch = cls()
        stretch.extend(readings)
        return stretch

    def extend(self, readings: Iterable[Reading]) -> None:
        for each in readings:
            self.add(Stretch(each.since, each.until, 1, *each[2:], each.busy_s**2 / each.calls))

    def add(self, later: Stretch) -> None:
        if not self.readings:
            self.since = later.since
        self.until = max(self.until, later.until)
        self.readings += later.readings
        self.seconds += later.seconds
        self.busy_s += later.busy_s
        self.wait_s += later.wait_s
        self.calls += later.calls
        self.samples += later.samples
        self.squares += later.squares

    @property
    def cost_s(self) -> float:
        """Of one call and its step."""
        return self.busy_s / self.calls if self.calls else 0.0

    @property
    def variance(self) -> float:
        """Of that cost, from how far the readings differ."""
        return max(0.0, self.squares - self.busy_s * self.cost_s) / max(self.readings - 1, 1)

    def lost_against(self, usual: Stretch) -> float:
        """The seconds that it took beyond what its calls would have taken at that pace."""
        return self.busy_s - usual.cost_s * self.calls

    def slowing_against(self, usual: Stretch) -> float:
        """0.5 if it took half as long again as it would have at that pace, and -0.5 for the reverse."""
        lost_s = self.lost_against(usual)
        return lost_s / max(min(self.seconds, self.seconds - lost_s), 1e-9)


class Stall(NamedTuple):
    since: float
    until: float
    lost_s: float
    is_a_wait: bool
    """Whether most of that was lost in calls, and not in steps."""


@dataclass
class Pace:
    usual: Stretch = field(default_factory=Stretch)
    """The present phase, without its stalls."""
    held: list[Reading] = field(default_factory=list)
    direction: int = 0
    """1 if the held readings are slower than usual, and -1 if they are faster."""

    def take(self, reading: Reading) -> Stretch | Stall | None:
        """Returns the phase or the stall that has ended with this reading, if any."""
        if not self.held:
            self._take_first(reading)
            return None
        self.held.append(reading)
        scores = list(accumulate(map(self._score, self.held)))
        peak = max(range(len(scores)), key=scores.__getitem__) + 1
        start, end = self._clearest(self.held[:peak])
        is_clear = self._is_clear(self.held[start:end])
        if is_clear and peak == len(scores) and self._lasts(self.held[start:]):
            return self._begin_phase(start)
        is_over = scores[-1] <= 0 or len(scores) > _MOST_HELD
        if is_clear and (is_over or _spans(self.held[peak:], _CALM_S)):
            return self._end_stall(start, end)
        if is_over:
            self.usual.extend(self.held[:-1])
            self.held = []
            self._take_first(reading)
        return None

    def stall_so_far(self) -> Stall | None:
        """What the held readings would be if the job ended now."""
        if not self.held:
            return None
        start, end = self._clearest(self.held)
        return self._stall_of(self.held[start:end]) if self._is_clear(self.held[start:end]) else None

    def _take_first(self, reading: Reading) -> None:
        self.direction = 1 if self._excess(reading) > 0 else -1
        is_settled = self.usual.readings >= _ENOUGH_READINGS and self.usual.seconds >= _SETTLED_S
        if is_settled and self._score(reading) > 0:
            self.held = [reading]
        else:
            self.usual.extend([reading])

    def _excess(self, reading: Reading) -> float:
        return reading.busy_s - self.usual.cost_s * reading.calls

    def _score(self, reading: Reading) -> float:
        excess = self._excess(reading)
        return self.direction * excess - _SLACK * max(reading.seconds - excess, 0)

    def _clearest(self, readings: Sequence[Reading]) -> tuple[int, int]:
        """The start and the end of those among them that stray most clearly."""

        def telling_length(part: Sequence[Reading]) -> int:
            excesses, calls = accumulate(map(self._excess, part)), accumulate(each.calls for each in part)
            clarity = [self.direction * excess / math.sqrt(n) for excess, n in zip(excesses, calls, strict=True)]
            return clarity.index(max(clarity)) + 1

        start = len(readings) - telling_length(readings[::-1])
        # The first may be far the worst, and what follows it still belongs to it.
        scores = list(accumulate(map(self._score, readings[start:])))
        while start and self._score(readings[start - 1]) > max(scores) / len(scores) / 2:
            start -= 1
        scores = list(accumulate(map(self._score, readings[start:])))
        return start, start + scores.index(max(scores)) + 1

    def _is_clear(self, readings: Sequence[Reading]) -> bool:
        usual, stretch = self.usual, Stretch.of(readings)
        least_variance = (_LEAST_NOISE * usual.seconds) ** 2 / usual.calls / usual.readings
        variance = max(usual.variance, least_variance) * stretch.calls * (1 + stretch.calls / usual.calls)
        is_large = self.direction * stretch.slowing_against(usual) >= LEAST_CHANGE
        least_s = max(_LEAST_LOSS_S, _STANDARD_ERRORS * math.sqrt(variance))
        return is_large and self.direction * stretch.lost_against(usual) >= least_s

    def _lasts(self, readings: Sequence[Reading]) -> bool:
        excesses = [self.direction * self._excess(each) for each in readings]
        return _spans(readings, _LASTING_S) and max(excesses) <= _OF_ONE_READING * sum(excesses)

    def _begin_phase(self, start: int) -> Stretch:
        ended = self.usual
        ended.extend(self.held[:start])
        self.usual, self.held = Stretch.of(self.held[start:]), []
        return ended

    def _stall_of(self, readings: Sequence[Reading]) -> Stall | None:
        stretch, usual = Stretch.of(readings), self.usual
        if (lost_s := stretch.lost_against(usual)) <= 0:
            return None
        waited_s = stretch.wait_s - usual.wait_s / usual.calls * stretch.calls
        return Stall(stretch.since, stretch.until, lost_s, is_a_wait=waited_s >= lost_s / 2)

    def _end_stall(self, start: int, end: int) -> Stall | None:
        held, self.held = self.held, []
        stall = self._stall_of(held[start:end])
        self.usual.extend([*held[:start], *held[end:]] if stall else held)
        return stall


def _spans(readings: Sequence[Reading], seconds: float) -> bool:
    return len(readings) >= _ENOUGH_READINGS and sum(each.seconds for each in readings) >= seconds
