"""The measurements that a cause rests on, as data for a chart, and the charts that several causes share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dltui.analysis.accounting import time_shares
from dltui.analysis.attribution import work_shares
from dltui.analysis.findings.evidence import Evidence
from dltui.model.units import percent, seconds

_MOST_BARS = 5
_MOST_RANKS = 10
_LEAST_SHARE = 0.005
_LEAST_CORES = 0.05
_LEAST_POINTS = 4


class Bar(NamedTuple):
    label: str
    value: float
    text: str
    is_at_fault: bool = False


@dataclass(frozen=True)
class Bars:
    title: str
    bars: tuple[Bar, ...]
    top: float | None = None
    """By default the longest bar fills the width."""


@dataclass(frozen=True)
class Curve:
    title: str
    points: tuple[tuple[float, float], ...]
    label: Callable[[float], str]


Chart = Bars | Curve
ChartMaker = Callable[[Evidence, str], Chart | None]
"""It is given the finding's `where`. It returns None if its figures are missing, as a finding can outlast them."""


def share_bars(title: str, shares: Mapping[str, float], at_fault: Collection[str]) -> Bars | None:
    """The largest shares of a whole. Those at fault are always among them."""
    bars = [
        Bar(name, share, percent(share), name in at_fault) for name, share in shares.items() if share >= _LEAST_SHARE
    ]
    if not bars:
        return None
    kept = sorted(bars, key=lambda bar: (not bar.is_at_fault, -bar.value))[:_MOST_BARS]
    return Bars(title, tuple(sorted(kept, key=lambda bar: -bar.value)), 1)


def rank_bars(title: str, values: Mapping[int, float], label: Callable[[float], str], where: str) -> Bars:
    """A bar for each of the first ranks, and for the one at fault."""
    bars = [Bar(f"rank {rank}", value, label(value), where == f"rank {rank}") for rank, value in values.items()]
    kept = sorted(bars, key=lambda bar: not bar.is_at_fault)[:_MOST_RANKS]
    return Bars(title, tuple(bar for bar in bars if bar in kept))


def work_chart(facts: Evidence, where: str) -> Chart | None:
    shares: dict[str, float] = {}
    for name, share, _ in work_shares(facts):
        shares[name] = shares.get(name, 0) + share
    return share_bars("Where the loading's time goes", shares, [where])


def cores_chart(facts: Evidence, where: str, out_of_reach: float = 0) -> Chart | None:
    """Who uses the cores. `where` is the bar at fault."""
    if not facts.totals.usage.seconds:
        return None
    pool = facts.pool
    used = min(pool.cpu, pool.cores)
    cores = {
        "job" if facts.is_job else "trial": used,
        "other processes": pool.cores - used - pool.free,
        "idle": pool.free,
        "out of reach": out_of_reach,
    }
    bars = (Bar(name, count, f"{count:.1f}", name == where) for name, count in cores.items() if count >= _LEAST_CORES)
    return Bars("Cores", tuple(bars), pool.cores + out_of_reach)


def time_chart(*at_fault: str) -> ChartMaker:
    def make(facts: Evidence, where: str) -> Chart | None:
        return share_bars(f"Where the {facts.consumer}'s time goes", time_shares(facts.job, facts.entry), at_fault)

    return make


def growth_chart(title: str, label: Callable[[float], str], *trends: str) -> ChartMaker:
    """The first of these trends that has enough readings."""

    def make(facts: Evidence, where: str) -> Chart | None:
        for name in trends:
            trend = facts.trial.trends.get(name)
            if trend and len(trend.points) >= _LEAST_POINTS:
                span = trend.points[-1][0] - trend.points[0][0]
                return Curve(f"{title} over {seconds(span)}", tuple(trend.points), label)
        return None

    return make
