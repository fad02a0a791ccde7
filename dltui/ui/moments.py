"""The three ways to name a moment of a session: the time since its start, the clock, and the training's step."""

from __future__ import annotations

import re
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from dltui.model import units
from dltui.model.errors import UsageError
from dltui.session.reading import Entry
from dltui.session.series import Point

DAY_S = 86400
FORMS = {
    "90, 1:30 or 0:01:30": "the time since the start",
    "@14:05": "the clock",
    "step 1200": "a step of the training",
}
_YEAR_3000 = 32_503_680_000
_SECONDS = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) ?s?")
_ELAPSED = re.compile(r"(?:([0-9]{1,8}):)?([0-9]{1,8}):([0-5][0-9])")
_DAYS = re.compile(r"([0-9]{1,4})d ?([0-9]{1,2}):([0-5][0-9])")
_CLOCK = re.compile(r"@? ?([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?")
_STEP = re.compile(r"step ?([0-9][0-9,]{0,18})")


def _since_the_start(text: str) -> float | None:
    """Reads seconds, and every form that `units.clock` writes."""
    if found := _SECONDS.fullmatch(text):
        return float(found[1])
    if found := _ELAPSED.fullmatch(text):
        hours, minutes, seconds = map(int, found.groups("0"))
        return hours * 3600 + minutes * 60 + seconds
    if found := _DAYS.fullmatch(text):
        days, hours, minutes = map(int, found.groups())
        return days * DAY_S + hours * 3600 + minutes * 60
    return None


def steps_of(entry: Entry) -> tuple[Point, ...]:
    counted = entry.node.charts.get(entry.trial.loader_key, {}).get("step")
    return counted.since(0) if counted else ()


def past_the_end(t: float, end: float) -> UsageError:
    return UsageError(f"{units.clock(t)} is past the session's end, which is at {units.clock(end)}")


@dataclass(frozen=True)
class Moments:
    started: float = 0
    """When the session began, in seconds since 1970. It is 0 if that is not known."""
    steps: Sequence[Point] = ()
    """The training's steps: the start and the end of each reading, and the count at both."""

    def _has_a_clock(self, t: float) -> bool:
        """A log may lack its start, or claim one that no calendar has."""
        return self.started > 0 and 0 < self.started + t < _YEAR_3000

    def local(self, t: float) -> float:
        """Seconds since 1970 on the local clock, so that whole hours and days divide it."""
        if not self._has_a_clock(t):
            return t
        return self.started + t + time.localtime(self.started + t).tm_gmtoff

    def clock(self, t: float, form: str = "%H:%M:%S") -> str:
        if not self._has_a_clock(t):
            return units.clock(t)
        return time.strftime(form, time.localtime(self.started + t))

    def step_at(self, t: float) -> int | None:
        """The count at that time, if it is known. Within a reading, the steps are taken to be spread evenly."""
        at = bisect_left(self.steps, t, key=lambda point: point[1])
        if at == len(self.steps) or t < self.steps[0][0]:
            return None
        start, end, first, last = self.steps[at]
        if t <= start:
            return round(first)
        return round(first + (last - first) * (t - start) / (end - start))

    def _time_of_step(self, step: int) -> float:
        if not self.steps:
            raise UsageError("no steps have been counted in this session")
        at = bisect_left(self.steps, float(step), key=lambda point: point[-1])
        if at == len(self.steps):
            raise UsageError(f"the last step is {self.steps[-1][-1]:,.0f}")
        start, end, first, last = self.steps[at]
        if step <= first:
            return start
        return start + (end - start) * (step - first) / (last - first)

    def _time_on_the_clock(self, text: str, end: float) -> float | None:
        """The last time that the clock showed this, if the session ran then."""
        found = _CLOCK.fullmatch(text)
        if not (found and self._has_a_clock(end)):
            return None
        hours, minutes, seconds = map(int, found.groups("0"))
        t = end - (self.local(end) - (hours * 3600 + minutes * 60 + seconds)) % DAY_S
        t += (self.local(end) - end) - (self.local(t) - t)  # The clocks may have been changed since.
        precision_s = 1 if found[3] else 60
        if t <= -precision_s:
            return None
        return max(t, 0)

    def parse(self, typed: str, end: float) -> float:
        """The moment that the user means. A time that is too late to count from the start is tried as the clock's."""
        text = typed.strip().lower()
        if found := _STEP.fullmatch(text):
            return self._time_of_step(int(found[1].replace(",", "")))
        elapsed = _since_the_start(text)
        if elapsed is not None and elapsed <= end:
            return elapsed
        if (t := self._time_on_the_clock(text, end)) is not None:
            return t
        if elapsed is not None:
            raise past_the_end(elapsed, end)
        if _CLOCK.fullmatch(text):
            raise UsageError(f"the session ran from {self.clock(0)} to {self.clock(end)}")
        raise UsageError("that is not a time, nor a step")
