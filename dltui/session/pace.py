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

_LEAST_CHANGE = 0.15  # A machine's speed may wander by less than this share.
# A smaller change counts too, once it has lost or won this many seconds.
_LEAST_LASTING_CHANGE = 0.08
_LASTING_LOSS_S = 6
_SLACK = 0.06  # A reading strays if it is off by this share of its time.
_STANDARD_ERRORS = 4
_LEAST_NOISE = 0.02  # However even the readings have been, they are taken to vary by this share.
_LEAST_LOSS_S = 0.75
_ENOUGH_READINGS = 4
_SETTLED_S = 3  # A phase has a pace once it is this old.
_LASTING_S = 6  # Readings begin a new phase once they have strayed for this long.
_CALM_S = 5  # A stall is over once the pace has been back for this long.
_OF_ONE_READING = 0.6  # If one reading has this share of the loss, it is a stall.
_MOST_HELD = 150
_SLOWER, _FASTER = 1, -1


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

    def with_later(self, later: Reading) -> Reading:
        return Reading(
            since=self.since,
            until=later.until,
            seconds=self.seconds + later.seconds,
            busy_s=self.busy_s + later.busy_s,
            wait_s=self.wait_s + later.wait_s,
            calls=self.calls + later.calls,
            samples=self.samples + later.samples,
        )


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
    """The sum of each reading's squared cost, weighed by its calls."""

    @classmethod
    def of(cls, readings: Iterable[Reading]) -> Stretch:
        stretch = cls()
        stretch.extend(readings)
        return stretch

    def extend(self, readings: Iterable[Reading]) -> None:
        for each in readings:
            self._add_sums(each)
            self.readings += 1
            self.squares += each.busy_s**2 / each.calls

    def add(self, later: Stretch) -> None:
        self._add_sums(later)
        self.readings += later.readings
        self.squares += later.squares

    def _add_sums(self, later: Reading | Stretch) -> None:
        if not self.readings:
            self.since = later.since
        self.until = max(self.until, later.until)
        self.seconds += later.seconds
        self.busy_s += later.busy_s
        self.wait_s += later.wait_s
        self.calls += later.calls
        self.samples += later.samples

    @property
    def cost_s(self) -> float:
        """The mean time of one call and its step."""
        return self.busy_s / self.calls if self.calls else 0.0

    @property
    def variance(self) -> float:
        """The variance of that cost, from how far the readings differ."""
        return max(0.0, self.squares - self.busy_s * self.cost_s) / max(self.readings - 1, 1)

    def lost_against(self, usual: Stretch) -> float:
        """The seconds that it took beyond what its calls would have taken at that pace."""
        return self.busy_s - usual.cost_s * self.calls

    def is_surely_slower_than(self, usual: Stretch) -> bool:
        """The noise of the usual pace is taken for both, as a slow stretch has its own start and end in it."""
        variance = usual.variance * self.calls * (1 + self.calls / usual.calls)
        return self.lost_against(usual) >= _STANDARD_ERRORS * math.sqrt(variance)

    def waits_more_than(self, usual: Stretch) -> bool:
        """Whether most of what it lost was lost in calls, and not in steps."""
        return self.wait_s - usual.wait_s / usual.calls * self.calls >= self.lost_against(usual) / 2


class Stall(NamedTuple):
    since: float
    until: float
    lost_s: float
    is_a_wait: bool


@dataclass
class Pace:
    usual: Stretch = field(default_factory=Stretch)
    """The present phase, without its stalls."""
    held: list[Reading] = field(default_factory=list)
    direction: int = _SLOWER
    """How the held readings stray. Multiplying by it makes a straying in that direction positive."""

    def take(self, reading: Reading) -> Stretch | Stall | None:
        """Returns the phase or the stall that has ended with this reading, if any."""
        if self.held and self._is_clear([reading], _SLOWER) and not self.stall_so_far():
            self._let_go()  # This reading is clearly slow, and what was held before it was only noise.
        if not self.held:
            self._take_first(reading)
            return None
        self.held.append(reading)
        start, end = self._clearest()
        clearest, after = self.held[start:end], self.held[end:]
        is_clear = self._is_clear(clearest, self.direction)
        if is_clear and not after and self._lasts(clearest):
            return self._begin_phase(start)
        if is_clear and self.direction == _SLOWER:
            return self._end_stall(start, end) if _spans(after, _CALM_S) else None
        # A young phase's pace is known too poorly to hold many readings against it.
        if sum(map(self._score, self.held)) <= 0 or len(self.held) > min(_MOST_HELD, 3 * self.usual.readings):
            self.held.pop()
            self._let_go()
            self._take_first(reading)
        return None

    def stall_so_far(self) -> Stall | None:
        """What the held readings would be if the job ended now."""
        if not self.held or self.direction == _FASTER:
            return None
        start, end = self._clearest()
        clearest = self.held[start:end]
        return self._stall_of(clearest) if self._is_clear(clearest, _SLOWER) else None

    @property
    def held_since(self) -> float | None:
        return self.held[0].since if self.held else None

    def _let_go(self) -> None:
        self.usual.extend(self.held)
        self.held = []

    def _take_first(self, reading: Reading) -> None:
        self.direction = _SLOWER if self._excess(reading) > 0 else _FASTER
        is_settled = self.usual.readings >= _ENOUGH_READINGS and self.usual.seconds >= _SETTLED_S
        if is_settled and self._score(reading) > 0:
            self.held = [reading]
        else:
            self.usual.extend([reading])

    def _excess(self, reading: Reading) -> float:
        return reading.busy_s - self.usual.cost_s * reading.calls

    def _score(self, reading: Reading) -> float:
        """The seconds by which it strays beyond the slack. Their sum is the CUSUM of the held readings."""
        excess = self._excess(reading)
        return self.direction * excess - _SLACK * max(reading.seconds - excess, 0)

    def _clearest_length(self, readings: Sequence[Reading]) -> int:
        """How many of the first of these stray most clearly."""
        excesses = accumulate(map(self._excess, readings))
        calls = accumulate(each.calls for each in readings)
        clarity = [self.direction * excess / math.sqrt(n) for excess, n in zip(excesses, calls, strict=True)]
        return clarity.index(max(clarity)) + 1

    def _clearest(self) -> tuple[int, int]:
        """The start and the end of the held readings that stray most clearly."""
        held = self.held
        start = len(held) - self._clearest_length(held[::-1])
        end = start + self._clearest_length(held[start:])
        # One reading may be far the worst, and its neighbours belong to it all the same.
        while start and self._is_clear([held[start - 1]], self.direction):
            start -= 1
        while end < len(held) and self._is_clear([held[end]], self.direction):
            end += 1
        return start, end

    def _is_clear(self, readings: Sequence[Reading], direction: int) -> bool:
        """Whether they stray in that direction by enough to matter, and by more than noise would."""
        usual = self.usual
        moved_s = direction * sum(map(self._excess, readings))
        if moved_s < _LEAST_LOSS_S:
            return False
        stretch = Stretch.of(readings)
        if not is_a_change(moved_s, min(stretch.seconds, stretch.seconds - direction * moved_s)):
            return False
        if direction == _FASTER and stretch.cost_s > 0:
            # Noise grows with the cost, so a fall to a tenth is as telling as a rise to ten times.
            moved_s = usual.cost_s * stretch.calls * math.log(usual.cost_s / stretch.cost_s)
        least_variance = (_LEAST_NOISE * usual.seconds) ** 2 / usual.calls / usual.readings
        variance = max(usual.variance, least_variance) * stretch.calls * (1 + stretch.calls / usual.calls)
        return moved_s >= _STANDARD_ERRORS * math.sqrt(variance)

    def _lasts(self, readings: Sequence[Reading]) -> bool:
        excesses = [self.direction * self._excess(each) for each in readings]
        return _spans(readings, _LASTING_S) and max(excesses) <= _OF_ONE_READING * sum(excesses)

    def _begin_phase(self, start: int) -> Stretch:
        """Begins a phase with the held reading at `start`, and returns the phase that has ended."""
        ended = self.usual
        first, later = self.held[start], Stretch.of(self.held[start + 1 :])
        phase = Stretch.of(self.held[start:])
        if self.direction == _SLOWER and (lost_s := later.lost_against(ended)) > 0:
            # The change came within the first reading, and what that has lost tells how long before its end.
            phase.since = max(first.since, first.until - max(0.0, self._excess(first)) * later.seconds / lost_s)
        ended.extend(self.held[:start])
        self.usual, self.held = phase, []
        return ended

    def _stall_of(self, readings: Sequence[Reading]) -> Stall:
        stretch = Stretch.of(readings)
        lost_s = stretch.lost_against(self.usual)
        return Stall(stretch.since, stretch.until, lost_s, is_a_wait=stretch.waits_more_than(self.usual))

    def _end_stall(self, start: int, end: int) -> Stall:
        stall = self._stall_of(self.held[start:end])
        self.usual.extend(self.held[:start])
        del self.held[:end]
        if sum(map(self._score, self.held)) <= 0:  # Otherwise a slower phase may have begun with the stall.
            self._let_go()
        return stall


def is_a_change(moved_s: float, of_s: float) -> bool:
    """Whether so many seconds, lost or won beside so many, are more than a machine's speed wanders by."""
    return moved_s >= _LEAST_CHANGE * of_s or moved_s >= max(_LEAST_LASTING_CHANGE * of_s, _LASTING_LOSS_S)


def _spans(readings: Sequence[Reading], seconds: float) -> bool:
    return len(readings) >= _ENOUGH_READINGS and sum(each.seconds for each in readings) >= seconds
