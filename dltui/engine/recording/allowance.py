"""Spending a budget that changes with the free space, at a pace that never uses it up."""

from __future__ import annotations

import math

from dltui.session.budget import MIB

_MOST_FINE_BYTES = 48 * MIB
_SLOWING_S = 28 * 86400


def fine_share(budget: int) -> float:
    """The share of the event log's budget that may be spent at once."""
    return min(0.5, _MOST_FINE_BYTES / max(budget, 1))


def share_by(t: float, budget: int) -> float:
    """The share that may have been spent by a session time. It nears 1 ever more slowly: a week has about half."""
    first = fine_share(budget)
    return first + (1 - first) * math.sqrt(max(t, 0) / (max(t, 0) + _SLOWING_S))


class Allowance:
    """Bytes count as a share of the budget at their time, so a disk that fills only slows the recording."""

    def __init__(self) -> None:
        self._bytes = 0
        self._share = 0.0

    def spend(self, size: int, budget: int) -> None:
        self._bytes += size
        self._share += size / max(budget, 1)

    def left(self, budget: int, up_to_share: float = 1.0) -> float:
        # What was dear while the disk was nearly full is cheap once there is room again.
        self._share = min(self._share, self._bytes / max(budget, 1))
        return (up_to_share - self._share) * budget
