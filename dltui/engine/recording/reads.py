"""Comparing the reads of all of a loader's workers, a few dozen at a time. Only sums are logged.

Storage that is at its limit serves its readers in turn: a read ends when the one before it has ended and its own bytes
have passed, whenever it began. With room to spare, a read ends a fixed time after its own start. So the question is
which of those two moments, with the read's size, foretells its end.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median

from dltui.protocol import records
from dltui.protocol.counters import CounterName, Counts
from dltui.protocol.events import ReadPlace
from dltui.protocol.records import TimedRead

WINDOW = 24
_MOST_WINDOWS = 4  # for each tick
_MOST_WAITING, _MOST_PLACES = 8192, 16
_REPORTED_WITHIN_NS = 1_200_000_000  # By then every worker has told of its reads.
_OVERLAPPING = 1.4  # So many reads must be under way at once, on average, for their order to tell anything.
_EVEN = 0.45  # Turns are even if what their sizes leave unexplained spreads over less than this share of one.
_CLOSE = 0.6  # A link that needs no more than this share of the mean turn has room to spare.
_AS_WELL, _FAR_WORSE = 1.3, 2  # These compare how well the two moments foretell the end.


def _centred(values: Sequence[float]) -> list[float]:
    mean = fmean(values)
    return [each - mean for each in values]


def _product(first: Sequence[float], second: Sequence[float]) -> float:
    return sum(a * b for a, b in zip(first, second, strict=True))


def _unexplained(times: Sequence[float], sizes: Sequence[float]) -> float:
    """The spread that a line through the centred `sizes` leaves, without the outer sixths."""
    slope = _product(sizes, times) / (_product(sizes, sizes) or 1)
    rest = sorted(time - slope * size for time, size in zip(times, sizes, strict=True))
    outer = len(rest) // 6
    return rest[-1 - outer] - rest[outer]


def evidence_in(reads: Sequence[TimedRead]) -> Counts:
    """They are in the order of their ends, and the first only precedes the others."""
    waits = [waited / 1e6 for _, waited, _ in reads[1:]]
    turns = [min(_end(read) - _end(earlier), read[1]) / 1e6 for earlier, read in pairwise(reads)]
    sizes = _centred([size / 1e3 for *_, size in reads[1:]])
    earlier_sizes = _centred([size / 1e3 for *_, size in reads[:-1]])
    counts: Counts = {
        "reads.windows": 1,
        "reads.compared": len(waits),
        "reads.size_size": _product(sizes, sizes),
        "reads.size_wait": _product(sizes, waits),
        "reads.earlier_size_wait": _product(earlier_sizes, waits),
        "reads.wait_wait": _product(_centred(waits), waits),
    }
    if sum(waits) > _OVERLAPPING * sum(turns):
        of_turns, of_waits = _unexplained(turns, sizes), _unexplained(waits, sizes)
        are_even = of_turns < _EVEN * median(turns) and median(turns) > 0.7 * fmean(turns)
        if are_even and of_turns <= _AS_WELL * of_waits:
            counts["reads.in_turn"] = 1
        elif of_turns >= _FAR_WORSE * of_waits:
            counts["reads.side_by_side"] = 1
        short = _CLOSE * fmean(turns)
        counts["reads.close"] = sum(turn < short for turn in turns)
    return counts


def _end(read: TimedRead) -> int:
    """Of its wait, which is taken to come before the work on what was read."""
    return read[0] + read[1]


class ReadComparer:
    def __init__(self) -> None:
        self._reads: list[TimedRead] = []
        self._places: dict[str, ReadPlace] = {}
        self._told = self._now = 0

    def take(self, record: records.Reads, at: int, counts_from: float) -> None:
        self._now = max(self._now, at)
        if len(self._reads) < _MOST_WAITING:
            self._reads += (read for read in record["reads"] if read[0] >= counts_from)
        for place in record["places"]:
            if len(self._places) < _MOST_PLACES:
                self._places[place["name"]] = place

    def places_if_new(self) -> list[ReadPlace]:
        """All of them, if there are more than at the last call."""
        told, self._told = self._told, len(self._places)
        return list(self._places.values()) if self._told > told else []

    def take_counts(self) -> Counts:
        self._reads.sort(key=_end)
        complete = sum(_end(read) < self._now - _REPORTED_WITHIN_NS for read in self._reads)
        starts = range(0, complete - WINDOW, WINDOW)
        counts = Counter[CounterName]()
        for start in starts[:_MOST_WINDOWS]:
            counts.update(evidence_in(self._reads[start : start + WINDOW + 1]))
        del self._reads[: len(starts) * WINDOW]
        return dict(counts)
