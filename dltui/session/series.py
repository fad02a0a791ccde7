"""A measured quantity over time, in bounded memory."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, field

Point = tuple[float, ...]
"""Start and end time, then one or more values."""

_RECENT_POINTS = 480
_WHOLE_POINTS = 400
_TREND_POINTS = 64


@dataclass
class Series:
    """The last minutes as they were measured, and the whole session in ever wider spans."""

    recent: list[Point] = field(default_factory=list)
    whole: list[Point] = field(default_factory=list)
    span_s: float = 1.0

    def add(self, start: float, end: float, low: float, *highs: float) -> None:
        """Merging keeps the least of `low` and the most of each of `highs`, so dips and spikes both survive."""
        point = (float(start), float(end), float(low), *map(float, highs or (low,)))
        self.recent.append(point)
        if len(self.recent) > _RECENT_POINTS:
            del self.recent[: _RECENT_POINTS // 6]
        _extend(self.whole, point, self.span_s)
        while len(self.whole) > _WHOLE_POINTS:
            self.span_s *= 2
            points, self.whole = self.whole, []
            for each in points:
                _extend(self.whole, each, self.span_s)

    def since(self, start: float) -> tuple[Point, ...]:
        """The points from `start` on, at the finest grain that is left of each moment."""
        if not self.recent:
            return ()
        older = [point for point in self.whole if start <= point[1] and point[0] < self.recent[0][0]]
        return (*older, *self.recent[bisect_left(self.recent, start, key=lambda point: point[1]) :])


def _extend(points: list[Point], point: Point, span_s: float) -> None:
    if points and points[-1][0] // span_s == point[0] // span_s:
        last = points[-1]
        points[-1] = (last[0], max(last[1], point[1]), min(last[2], point[2]), *map(max, last[3:], point[3:]))
    else:
        points.append(point)


@dataclass
class Trend:
    """Evenly spread readings of a level over a whole trial, and the latest one."""

    points: list[tuple[float, float]] = field(default_factory=list)
    gap_s: float = 0.0

    def add(self, t: float, value: float) -> None:
        if len(self.points) > 1 and self.points[-1][0] - self.points[-2][0] < self.gap_s:
            self.points.pop()
        self.points.append((float(t), float(value)))
        if len(self.points) > _TREND_POINTS:
            self.points = self.points[::2]
            self.gap_s = (self.points[-1][0] - self.points[0][0]) / len(self.points)
