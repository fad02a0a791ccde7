"""Telling a level that rises steadily from one that settles."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from dltui.analysis.findings.cause import Harm
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.units import seconds
from dltui.session.series import Trend
from dltui.session.state import Trial

HORIZON_S = 14 * 86400
"""What would take longer than this to run out is not reported."""
_AT_ONCE_S, _SOON_S = 60, 300
_BRIEF_S, _LONG_WATCHED_S = 30, 300
_FURTHEST_GUESS = 10  # times as long as it was watched
LEAST_RISE = 12 << 20
_LEAST_RISE_FOR_UNKNOWN_BATCHES = 32 << 20
_LEAST_POINTS = 6
_LEAST_S = 4
_WHILE_SWEEPS_ARE_FEW = {"memory": "allocated", "consumer_private": "consumer_allocated"}
_WARM_AFTER_BATCHES = 400
_SLACK_BATCHES = 8
_SLACK_OF_EACH = 0.25
_BATCHES_IN_HAND = 3
# A new heap may grow by a batch and its samples for each batch, until it has settled.
_FIRST_SLACK_OF_EACH = 2
_FIRST_FRAGMENTS = 96 << 20


@dataclass(frozen=True)
class Outlook:
    """When a level that rises will run out, and how far that can be trusted."""

    watched_s: float
    left_s: float

    @classmethod
    def of(cls, facts: Evidence, level: str, left_s: float) -> Outlook:
        times = [t for t, _ in _points(facts.trial, level)] or [0]
        return cls(times[-1] - times[0], left_s)

    @property
    def is_far_fetched(self) -> bool:
        """Whether it was seen for a short time, and would take long to matter."""
        if self.watched_s < _BRIEF_S:
            return self.left_s > _AT_ONCE_S
        return self.watched_s < _LONG_WATCHED_S and self.left_s > max(_SOON_S, _FURTHEST_GUESS * self.watched_s)

    @property
    def harm(self) -> Harm:
        """What is far-fetched comes after a wait, which is measured."""
        return Harm.MAY_BE_MEANT if self.is_far_fetched else Harm.WILL_END_IT

    @property
    def caveat(self) -> str:
        """A sentence to add to the evidence, if one is needed."""
        if self.is_far_fetched:
            return f" It was watched for only {seconds(self.watched_s)}, and may yet settle."
        return ""


def steady_slope(points: list[tuple[float, float]], least: float) -> float | None:
    """Growth a second, if a level has risen by `least`, by more than its noise, and is still rising."""
    points = points[len(points) // 4 :]  # the start is when everything is first allocated
    if len(points) < _LEAST_POINTS or points[-1][0] - points[0][0] < _LEAST_S:
        return None
    thirds = (points[len(points) * part // 3 : len(points) * (part + 1) // 3] for part in range(3))
    middles = [(median(t for t, _ in third), median(level for _, level in third)) for third in thirds]
    if any(later[0] <= earlier[0] for earlier, later in pairwise(middles)):
        return None
    first, second = ((b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(middles))
    slope = (middles[2][1] - middles[0][1]) / (middles[2][0] - middles[0][0])
    risen = slope * (points[-1][0] - points[0][0])
    noise = median(abs(b[1] - a[1] - slope * (b[0] - a[0])) for a, b in pairwise(points))
    (t, level), earlier = points[-1], (points[-2], points[-max(3, len(points) // 4)])
    still = min((level - then + 3 * noise) / max(t - at, 1e-9) for at, then in earlier)
    if risen >= max(least, 6 * noise) and min(first, second, still) >= 0.5 * slope:
        return slope
    return None


def _points(trial: Trial, level: str) -> list[tuple[float, float]]:
    """What a job frees as it ends says nothing about how it grew, so readings from its last call on are left out."""
    points = trial.trends.get(level, Trend()).points
    if len(points) < 2 * _LEAST_POINTS and _WHILE_SWEEPS_ARE_FEW.get(level) in trial.trends:
        points = trial.trends[_WHILE_SWEEPS_ARE_FEW[level]].points
    if trial.last_call is not None and (trial.is_over or (trial.position and trial.position.ended)):
        points = [point for point in points if point[0] < trial.last_call]
    return points


def trend_slope(trial: Trial, level: str, least: float = LEAST_RISE) -> float | None:
    return steady_slope(_points(trial, level), least)


def slope_of(facts: Evidence, level: str, least: float = LEAST_RISE) -> float | None:
    return trend_slope(facts.trial, level, least)


def memory_slope(facts: Evidence) -> float | None:
    """A heap fragments by a part of each batch, up to several batches. So early growth counts only beyond that."""
    if not (slope := slope_of(facts, "memory")):
        return None
    if not facts.has(Figure.PROBE):
        return slope_of(facts, "memory", _LEAST_RISE_FOR_UNKNOWN_BATCHES)
    totals, batch = facts.totals, facts.batch_bytes
    processes = facts.workers + 1
    if facts.trial.totals().calls > _WARM_AFTER_BATCHES * processes:
        return slope
    is_slow = slope * totals.seconds < _SLACK_OF_EACH * batch * totals.calls
    window = facts.workers * facts.prefetch
    slack = _SLACK_BATCHES if is_slow else _BATCHES_IN_HAND
    least = batch * (window + processes * slack)
    if slope * totals.seconds < _FIRST_SLACK_OF_EACH * batch * totals.calls and totals.seconds < _BRIEF_S:
        least = max(least, _FIRST_FRAGMENTS)
    return slope_of(facts, "memory", least)
