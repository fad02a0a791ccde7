"""A histogram of durations that merges across processes and time."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate

from dltui.protocol.events import PackedHistogram

# Buckets are 1% wide, so a percentile is within 0.5% of the exact one. Part of the session format.
_PER_E_FOLD = 1 / math.log(1.01)
_LAST_BUCKET = 4400  # past 2**63 ns


def bucket_value(bucket: int) -> float:
    return math.exp(bucket / _PER_E_FOLD)


@dataclass
class Histogram:
    """Durations in nanoseconds. The count, total and extremes are exact."""

    buckets: dict[int, int] = field(default_factory=dict)
    count: int = 0
    total: int = 0
    low: int = 0
    high: int = 0

    @classmethod
    def of(cls, durations: Iterable[int], coarseness: int = 1) -> Histogram:
        """`coarseness` joins that many buckets, where a smaller log is worth more than the last percent."""
        # Counter runs in C and fast calls repeat their durations, so few logarithms are taken.
        distinct = Counter(durations)
        if not distinct:
            return cls()
        histogram = cls(low=min(distinct), high=max(distinct))
        buckets, scale = histogram.buckets, _PER_E_FOLD / coarseness
        for duration, times in distinct.items():
            bucket = round(math.log(duration) * scale) * coarseness if duration > 0 else 0
            buckets[bucket] = buckets.get(bucket, 0) + times
            histogram.count += times
            histogram.total += duration * times
        return histogram

    def merge(self, other: Histogram) -> None:
        if not other.count:
            return
        self.low = min(self.low, other.low) if self.count else other.low
        self.high = max(self.high, other.high)
        self.count += other.count
        self.total += other.total
        buckets = self.buckets
        if not buckets:
            buckets.update(other.buckets)
            return
        for bucket, times in other.buckets.items():
            buckets[bucket] = buckets.get(bucket, 0) + times

    def without_longest(self, count: int) -> Histogram:
        """The total and the most are then only as exact as the buckets."""
        buckets = dict(self.buckets)
        for bucket in sorted(buckets, reverse=True):
            taken = min(count, buckets[bucket])
            count -= taken
            buckets[bucket] -= taken
            if buckets[bucket]:
                break
            del buckets[bucket]
        if not buckets:
            return Histogram()
        total = round(sum(bucket_value(bucket) * times for bucket, times in buckets.items()))
        return Histogram(buckets, sum(buckets.values()), total, self.low, round(bucket_value(max(buckets))))

    def quantiles(self, *shares: float) -> list[float]:
        """Interpolated between neighbouring ranks, as numpy does. The histogram must not be empty."""
        rising = sorted(self.buckets)
        reached = list(accumulate(self.buckets[bucket] for bucket in rising))

        def at_rank(rank: int) -> float:
            if rank >= self.count - 1:
                return self.high
            if rank == 0:
                return self.low
            return min(max(bucket_value(rising[bisect_right(reached, rank)]), self.low), self.high)

        values = []
        for share in shares:
            rank, fraction = divmod(share * (self.count - 1), 1)
            below, above = at_rank(int(rank)), at_rank(int(rank) + 1)
            values.append(below + (above - below) * fraction)
        return values

    def strata(self, number: int) -> list[float]:
        """The means of that many equal parts of the durations, rising. A rare long one keeps its weight."""
        means: list[float] = []
        size = self.count / number
        # These are the count and the sum of the durations in the part that is being filled.
        held = total = 0.0
        for bucket in sorted(self.buckets):
            left = float(self.buckets[bucket])
            value = min(max(bucket_value(bucket), self.low), self.high)
            while held + left >= size * (1 - 1e-9) and len(means) < number:
                means.append((total + (size - held) * value) / size)
                left -= size - held
                held = total = 0.0
            held += left
            total += left * value
        return means

    def pack(self) -> PackedHistogram:
        return self.total, self.low, self.high, list(self.buckets), list(self.buckets.values())

    @classmethod
    def unpack(cls, packed: PackedHistogram) -> Histogram:
        total, low, high, buckets, counts = packed
        if buckets and not (min(buckets) >= 0 and max(buckets) <= _LAST_BUCKET and min(counts) > 0):
            raise ValueError("histogram out of range")
        merged = dict(zip(buckets, counts, strict=True))
        return cls(merged, sum(merged.values()), int(total), int(low), int(high))
