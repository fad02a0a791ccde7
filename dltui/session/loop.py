"""The time that a job's loop has spent with one loader, warm-up included. `events.Loop` describes the parts."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class PauseTotals:
    seconds: float = 0
    count: int = 0
    lines: dict[str, float] = field(default_factory=dict)
    """The seconds of those that were seen most at each line. It is 0 for the other lines that they ran."""
    is_for_ranks: bool = False

    @property
    def line(self) -> str | None:
        return max(self.lines, key=self.lines.__getitem__, default=None)


@dataclass
class LoopTotals:
    since: float
    until: float
    seconds: float = 0
    wait_s: float = 0
    calls: int = 0
    samples: int = 0
    ranks_s: float = 0
    spans: dict[str, float] = field(default_factory=dict)
    """Without the pauses in them."""
    pauses: dict[str, PauseTotals] = field(default_factory=dict)
    unfinished: dict[str, PauseTotals] = field(default_factory=dict)
    """The pause that goes on, if any. It is no part of `seconds`."""
    warmup_steps_s: float = 0
    warmup_calls: int = 0

    @property
    def paused_s(self) -> float:
        return sum(each.seconds for each in self.pauses.values())
