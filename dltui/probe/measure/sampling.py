"""Timing only some of many calls, where timing all of them would cost too much."""

from __future__ import annotations

from time import perf_counter_ns

_ALWAYS_TIMED = 8


class Sampling:
    """Keeps the cost of timing under `budget`, a share of the time. A timed call stands for the untimed ones too."""

    def __init__(self, budget: float, longest_stride: int) -> None:
        self.calls = 0
        self.budget, self._longest_stride = budget, longest_stride
        self._timed_calls = self._last_timed = self._next_timed = 0
        self._last_timed_at = perf_counter_ns()
        self._cycle_ns = 0.0

    @property
    def untimed_ahead(self) -> int:
        return max(0, self._next_timed - self.calls - 1)

    def next_weight(self, must_be_timed: bool = False) -> int:
        """How many calls the one that begins now stands for; 0 if it goes untimed."""
        self.calls += 1
        if must_be_timed or self.calls >= self._next_timed:
            return self.calls - self._last_timed
        return 0

    def take_back(self) -> None:
        """The last call only found the end of the data. If it was timed, the next one is timed in its place."""
        if self._last_timed == self.calls:
            self._last_timed, self._next_timed = self.calls - 1, self.calls
        self.calls -= 1

    def can_afford(self, cost_ns: int) -> bool:
        """Whether this much could be spent on every call."""
        return cost_ns < self.budget * self._cycle_ns

    def note_cost(self, weight: int, cost_ns: int) -> None:
        """After a timed call."""
        now = perf_counter_ns()
        self._timed_calls += 1
        cycle_ns = (now - self._last_timed_at) / weight
        self._cycle_ns += (cycle_ns - self._cycle_ns) * max(0.25, 1 / self._timed_calls)
        stride = cost_ns / (self.budget * max(self._cycle_ns, 1)) if self.calls >= _ALWAYS_TIMED else 0
        # The stride varies, so that it cannot always hit, or always miss, a slow sample that recurs.
        varied = 0.75 + self._timed_calls * 0.618 % 0.5
        self._next_timed = self.calls + max(1, round(min(stride, 2 * self.calls, self._longest_stride) * varied))
        self._last_timed_at, self._last_timed = now, self.calls
