"""How well samples are shuffled, from sums that merge."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from operator import mul


@dataclass
class OrderSums:
    """The moments of (position in the epoch, sample index), as exact integers."""

    n: int = 0
    x: int = 0
    y: int = 0
    xx: int = 0
    yy: int = 0
    xy: int = 0

    @classmethod
    def of(cls, first_position: int, indices: Sequence[int]) -> OrderSums:
        positions = range(first_position, first_position + len(indices))
        return cls(
            len(indices),
            sum(positions),
            sum(indices),
            sum(map(mul, positions, positions)),
            sum(map(mul, indices, indices)),
            sum(map(mul, positions, indices)),
        )

    def merge(self, other: OrderSums) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    def pack(self) -> tuple[int, ...]:
        return astuple(self)

    def correlation(self) -> float | None:
        """Pearson's r, or None where either side does not vary."""
        spread_x, spread_y = self.n * self.xx - self.x**2, self.n * self.yy - self.y**2
        if spread_x <= 0 or spread_y <= 0:
            return None
        return max(-1.0, min(1.0, (self.n * self.xy - self.x * self.y) / math.sqrt(spread_x * spread_y)))
