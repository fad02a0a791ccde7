"""A loader's throughput, totalled over the ranks that have it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from operator import itemgetter

from dltui.protocol.events import DISPATCHED
from dltui.session.latest import MOST_CHARTED
from dltui.session.reading import Entry
from dltui.session.series import Point
from dltui.ui.snapshot import Total, TrialRow

_LONGEST_GAP_S = 1.0
_SETTLED_S = 30  # Every rank has reported for a moment that is this old.


def _loads(rank: Entry) -> bool:
    """One that is handed its batches by the first rank has only samples that were counted there."""
    return rank.trial.detail != DISPATCHED


def total_of(ranks: Sequence[Entry], rows: Sequence[TrialRow], world_size: int) -> Total | None:
    """`rows` are those of all trials. None for a single rank, and until one has a rate."""
    measured = [rank for rank in ranks if rows[rank.number - 1].estimate and not rank.is_lost]
    loading = [rows[rank.number - 1] for rank in measured if _loads(rank)]
    if world_size < 2 or not loading:
        return None
    return Total(
        ranks=len(measured),
        world_size=world_size,
        samples_per_s=sum(row.estimate.value for row in loading if row.estimate),
        tokens_per_s=sum(row.figures.tokens_per_s or 0 for row in loading),
        bytes_per_s=sum(row.figures.bytes_per_s or 0 for row in loading),
        is_charted=len(ranks) <= MOST_CHARTED and all(rank.node.has_charts for rank in ranks),
    )


def _throughput(rank: Entry, since: float) -> tuple[Point, ...]:
    series = rank.node.charts.get(rank.trial.loader_key, {}).get("throughput")
    return series.since(since) if series else ()


class TotalChart:
    """Adds to each of one rank's readings those that the others took at the same time."""

    def __init__(self) -> None:
        self._ranks: list[str] = []
        self._settled: dict[Point, Point] = {}
        """The sums that every rank has reported for, by the first rank's reading. They are not added up again."""

    def points(self, entry: Entry, ranks: Sequence[Entry], since: float) -> tuple[Point, ...]:
        first, *others = sorted(filter(_loads, ranks), key=lambda rank: rank.trial is not entry.trial)
        keys = [rank.trial.loader_key for rank in (first, *others)]
        if keys != self._ranks:
            self._ranks, self._settled = keys, {}
        own = _throughput(first, since)
        new = {point: point for point in own if point not in self._settled}
        earliest = min((point[0] for point in new), default=first.node.t) - _LONGEST_GAP_S
        for other in others:
            ahead_s = first.node.started - other.node.started
            if theirs := _throughput(other, earliest + ahead_s):
                new = {point: _added(total, theirs, ahead_s) for point, total in new.items()}
        sums = self._settled | new
        self._settled = {point: sums[point] for point in own if point[1] < first.node.t - _SETTLED_S}
        return tuple(sums[point] for point in own)


def _added(own: Point, others: Sequence[Point], ahead_s: float) -> Point:
    """Adds to a reading the other rank's at its middle. That rank's clock is `ahead_s` ahead."""
    start, end, low, high = own
    middle = (start + end) / 2 + ahead_s
    # The other rank's next reading may not have come yet, and then its last one stands for it.
    at = min(bisect_left(others, middle, key=itemgetter(1)), len(others) - 1)
    other_start, other_end, other_low, other_high = others[at]
    if not other_start - _LONGEST_GAP_S <= middle <= other_end + _LONGEST_GAP_S:
        return own
    return start, end, low + other_low, high + other_high
