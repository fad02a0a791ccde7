"""From the probes' running totals to the timeline's cells."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise

from dltui.model.lanes import CELL_S, EIGHTHS, UNSEEN
from dltui.protocol import events, records

_MOST_CELLS = 600


class _Lane:
    def __init__(self) -> None:
        self.open: dict[int, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
        """By cell, the seconds that were seen, busy and blocked."""
        self.slow: list[tuple[float, float]] = []
        self._until = self._busy_left = self._blocked_left = 0.0

    def add(self, since: float, until: float, busy: float, blocked: float) -> None:
        """`busy` and `blocked` are shares of that stretch."""
        last, self._until = int(until / CELL_S), max(self._until, until)
        for cell in range(max(int(since / CELL_S), last - _MOST_CELLS), last + 1):
            seen, totals = min(until, (cell + 1) * CELL_S) - max(since, cell * CELL_S), self.open[cell]
            totals[:] = totals[0] + seen, totals[1] + seen * busy, totals[2] + seen * blocked

    def _text(self, seen: float, busy: float, blocked: float) -> str:
        """What rounding leaves over goes to the next cell, so that a small share does not vanish."""
        if seen < CELL_S / 4:
            return UNSEEN
        busy, blocked = busy / seen * EIGHTHS + self._busy_left, blocked / seen * EIGHTHS + self._blocked_left
        whole = min(EIGHTHS, max(0, round(busy)))
        part = min(whole, max(0, round(blocked)))
        self._busy_left, self._blocked_left = busy - whole, min(blocked - part, 1)
        return f"{whole}{part}"

    def take(self) -> events.LaneCells | None:
        """The cells that are complete."""
        end = int(self._until / CELL_S)
        first = max(min(self.open, default=end), end - _MOST_CELLS)
        if first >= end:
            return None
        text = "".join(self._text(*self.open[cell]) for cell in range(first, end))
        for cell in [cell for cell in self.open if cell < end]:
            del self.open[cell]
        slow, self.slow = self.slow, []
        return first, text, slow


class LaneBuilder:
    def __init__(self, seconds: Callable[[int], float]) -> None:
        self._seconds = seconds
        self._lanes: dict[str, _Lane] = defaultdict(_Lane)

    def take(self, record: records.Lane) -> None:
        stretches = []
        for (since, busy_then, cpu_then), (until, busy_now, cpu_now) in pairwise(record["readings"]):
            if busy_then is not None and busy_now is not None and until > since:
                busy = min(max(busy_now - busy_then, 0), until - since)
                stretches.append((since, until, busy, max(0, busy - (cpu_now - cpu_then))))
        # Of the time off a core, the wait for one is known only for the whole record. Without it, nothing is claimed.
        off_core = sum(stretch[-1] for stretch in stretches)
        delay = math.inf if record["delay_ns"] is None else record["delay_ns"]
        blocked = max(0, 1 - delay / off_core) if off_core else 0
        lane, seconds = self._lanes[record["name"]], self._seconds
        for since, until, busy, off in stretches:
            lane.add(seconds(since), seconds(until), busy / (until - since), off * blocked / (until - since))
        lane.slow += [(seconds(since), seconds(until)) for since, until in record["slow"]]

    def event(self) -> events.Lanes | None:
        lanes = {name: cells for name, lane in self._lanes.items() if (cells := lane.take())}
        if not lanes:
            return None
        return {"type": "lanes", "lanes": lanes}
