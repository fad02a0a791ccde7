"""The last minute of a worker's or a consumer's timeline."""

from __future__ import annotations

import re
from dataclasses import dataclass

from dltui.model.lanes import CELL_S, UNSEEN

KEPT_CELLS = 600
_MOST_SLOW = 100
_CELLS = re.compile(r"(?:[0-8]{2}|--)*")


@dataclass(frozen=True)
class Lane:
    first: int = 0
    """The number of its first cell, counted from the session's start."""
    cells: str = ""
    """As `model.lanes` describes."""
    slow: tuple[float, ...] = ()
    """The start and the end of each fetch that took far longer than usual, one after the other."""

    @property
    def end(self) -> int:
        return self.first + len(self.cells) // 2

    def between(self, first: int, end: int) -> str:
        """Exactly those cells."""
        low, high = (min(max(each - self.first, 0), self.end - self.first) for each in (first, end))
        before = min(max(self.first - first, 0), end - first)
        return (UNSEEN * before + self.cells[2 * low : 2 * high]).ljust(2 * (end - first), UNSEEN[0])

    def with_cells(self, first: int, cells: str, slow: list[tuple[float, float]]) -> Lane:
        """New cells win over old ones, as a worker may be replaced by another of its name."""
        if not _CELLS.fullmatch(cells):
            raise ValueError("not a lane's cells")
        end = first + len(cells) // 2
        if end < self.end - KEPT_CELLS:
            return self
        start = min(first, max(self.first if self.cells else first, end - KEPT_CELLS))
        text = (self.between(start, first) + cells + self.between(end, max(end, self.end)))[-2 * KEPT_CELLS :]
        start = max(end, self.end) - len(text) // 2
        spans = dict(zip(self.slow[::2], self.slow[1::2], strict=True)) | {float(a): float(b) for a, b in slow}
        kept = [span for span in spans.items() if span[1] > start * CELL_S][-_MOST_SLOW:]
        return Lane(start, text, tuple(moment for span in kept for moment in span))
