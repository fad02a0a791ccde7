"""Timelines: a lane for the consumer and each worker, and a heat map of ranks."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dltui.model import units
from dltui.model.lanes import CELL_S, EIGHTHS, UNSEEN
from dltui.protocol.events import CONSUMER
from dltui.session.lanes import KEPT_CELLS, Lane
from dltui.ui.drawing.charts import BLOCKS, runs
from dltui.ui.drawing.lines import Line, Span, clickable, fit, joined, safe, spread
from dltui.ui.palette import Palette

_CELLS_A_COLUMN = (1, 2, 3, 5, 10)
_CYCLES_SHOWN = 12
_LATE_CELLS = 25  # processes report at their own moments, about once a second
_LABELS = 10  # cells to the left of a lane
_FIGURES = 11  # cells to its right
_TALLEST = 7  # rows
_IDLE = 0.05  # A worker below this share is called idle, provided that another is busy.
_BUSY = 0.5
_HEAT = ((0.05, "·", "good"), (0.25, "░", "warn"), (0.5, "▒", "warn"), (0.75, "▓", "warn"), (math.inf, "█", "bad"))

Cell = tuple[str, str]
"""A glyph and its role."""
_NOTHING = " ", "text"


class Column(NamedTuple):
    """Shares of the column's time."""

    busy: float
    blocked: float
    is_slow: bool


@dataclass(frozen=True)
class Window:
    width: int
    step: int
    """Cells in a column."""

    @classmethod
    def fitting(cls, width: int, cycle_s: float | None) -> Window:
        """Wide enough for a dozen batches of each worker, as far as the lanes reach back."""
        width = max(1, min(width - _LABELS - _FIGURES, KEPT_CELLS))
        steps = [step for step in _CELLS_A_COLUMN if step * width <= KEPT_CELLS]
        wanted = _CYCLES_SHOWN * (cycle_s or 0) / CELL_S
        return cls(width, next((step for step in steps if step * width >= wanted), steps[-1]))

    def columns(self, lane: Lane, end: int) -> list[Column | None]:
        """None where the lane was out of use. Columns stand at fixed multiples of the step, so they do not shimmer."""
        first = (end // self.step - self.width) * self.step
        text, size = lane.between(first, first + self.width * self.step), 2 * self.step
        slow = list(zip(lane.slow[::2], lane.slow[1::2], strict=True))
        columns: list[Column | None] = []
        for at in range(self.width):
            seen = text[at * size : (at + 1) * size].replace(UNSEEN, "")
            since, until = ((first + each * self.step) * CELL_S for each in (at, at + 1))
            is_slow = any(start < until and since < stop for start, stop in slow)
            busy, blocked = (sum(map(int, seen[part::2])) / (EIGHTHS * len(seen) / 2 or 1) for part in (0, 1))
            columns.append(Column(busy, blocked, is_slow and busy > 0) if seen else None)
        return columns

    def axis(self, is_now: bool) -> Line:
        span = units.seconds(self.width * self.step * CELL_S)
        left, right = f"{span} before", "its last use"
        if is_now:
            left, right = f"{span} ago", "now"
        return [Span(" " * _LABELS), *spread([Span(left, "muted")], [Span(right, "muted")], self.width)]


def common_end(lanes: Iterable[Lane]) -> int:
    """The last cell that all lanes in use have reached."""
    ends = [lane.end for lane in lanes]
    return min(end for end in ends if end >= max(ends) - _LATE_CELLS)


def mean_busy(columns: Iterable[Column | None]) -> float | None:
    shares = [column.busy for column in columns if column]
    if not shares:
        return None
    return sum(shares) / len(shares)


def _eighths(share: float, row: int, height: int) -> int:
    """How much of a row a bar fills. Row 0 is the lowest. It stops short of the top, which keeps lanes apart."""
    if share < 1 / (2 * EIGHTHS):
        return 0
    reach = max(1, round(share * (8 * height - 1)))
    return min(8, max(0, reach - 8 * row))


def _of_consumer(column: Column, row: int, height: int, palette: Palette) -> Cell:
    filled = _eighths(column.busy, row, height)
    if palette.blends:
        return BLOCKS[filled], "warn on good soft"
    if filled or row:
        return BLOCKS[filled], "warn"
    return "━", "good"


def _of_worker(column: Column, row: int, height: int, palette: Palette) -> Cell:
    """The time in which it was blocked lies on top of the rest."""
    filled, working = (_eighths(share, row, height) for share in (column.busy, column.busy - column.blocked))
    if not filled:
        return " " if row else "·", "muted"
    if column.is_slow:
        return "!" if palette.colourless else BLOCKS[filled], "bad"
    if palette.blends and 0 < working < filled == 8:
        return BLOCKS[working], "cpu on memory"
    if working < filled / 2:
        return "▒" if palette.colourless else BLOCKS[filled], "memory"
    return BLOCKS[filled], "cpu"


def _legend(palette: Palette, has_workers: bool, width: int) -> Line:
    keys = [("▇", "warn", "waiting")]
    if palette.blends:
        keys.append(("▇", "good soft", "stepping"))
    else:
        keys.append(("━", "good", "stepping"))
    if has_workers:
        blocked, slow = "▒!" if palette.colourless else "▇▇"
        keys += [("▇", "cpu", "loading"), (blocked, "memory", "blocked"), ("·", "muted", "idle")]
        keys += [(slow, "bad", "slow batch")]
    return joined(([Span(glyph, role), Span(f" {word}", "muted")] for glyph, role, word in keys), width)


def _order(name: str) -> tuple[bool, int, str]:
    return name != CONSUMER, len(name), name


def _idle_after_its_last(columns: list[Column | None]) -> list[Column | None]:
    seen = max((at + 1 for at, column in enumerate(columns) if column), default=0)
    return [*columns[:seen], *[Column(0, 0, False)] * (len(columns) - seen)]


def timeline(
    lanes: Mapping[str, Lane], gone: Mapping[str, str], window: Window, room: int, is_now: bool, palette: Palette
) -> list[Line]:
    """Lanes are as tall as `room` allows, up to a point. The axis and the legend are the last two lines.

    `gone` has the state of each worker that has exited in mid-epoch, and so records nothing any more.
    """
    end = common_end(lanes.values())
    drawn = {name: window.columns(lanes.get(name, Lane()), end) for name in sorted({*lanes, *gone}, key=_order)}
    drawn |= {name: _idle_after_its_last(drawn[name]) for name in gone}
    means = {name: mean for name, columns in drawn.items() if (mean := mean_busy(columns)) is not None}
    busiest = max((mean for name, mean in means.items() if name != CONSUMER), default=0)
    height = max(1, min(_TALLEST, (room - 2) // max(len(means), 1)))
    lines = []
    for name, mean in means.items():
        draw = _of_worker
        label_role, verb = "text", "busy"
        if name == CONSUMER:
            draw = _of_consumer
            label_role, verb = "text bold", "waits"
        words = Span(f" {verb} {units.percent(mean)}", "muted")
        if name in gone or (name != CONSUMER and mean < _IDLE and busiest >= _BUSY):
            words = Span(f" {gone.get(name, 'idle')}", "warn bold")
        for row in reversed(range(height)):
            bars = runs(draw(column, row, height, palette) if column else _NOTHING for column in drawn[name])
            if row == 0:
                lines.append([*fit([safe(name, label_role)], _LABELS), *bars, words])
            else:
                lines.append([Span(" " * _LABELS), *bars])
    width = _LABELS + window.width + _FIGURES
    return [*lines, window.axis(is_now), _legend(palette, bool(means.keys() - {CONSUMER}), width)]


def _heat(share: float | None) -> Cell:
    if share is None:
        return _NOTHING
    return next((glyph, role) for limit, glyph, role in _HEAT if share < limit)


def _heat_legend(width: int) -> Line:
    words = ("under 5%", "25%", "50%", "75%", "more")
    keys = ([Span(glyph, role), Span(f" {word}", "muted")] for (_, glyph, role), word in zip(_HEAT, words, strict=True))
    return joined([[Span("share of the time spent waiting", "muted")], *keys], width)


class RankLane(NamedTuple):
    rank: int
    trial: int
    wait_share: float | None
    lane: Lane | None
    end: int
    """The present, on its own machine's clock."""


def heat_map(ranks: Sequence[RankLane], window: Window, room: int, is_now: bool) -> list[Line]:
    """A row of time for each rank. If they do not fit, a cell for each, and rows for those that wait most."""
    lines: list[Line] = []
    timed = [each for each in ranks if each.lane]
    if len(timed) < len(ranks) or len(timed) > room - 2:
        across = max(8, window.width // 8 * 8)
        for first in range(0, len(ranks), across):
            part = ranks[first : first + across]
            cells = [Span(*_heat(each.wait_share), f"app.show_loader({each.trial})") for each in part]
            lines.append([*fit([Span(f"{part[0].rank}-{part[-1].rank}")], _LABELS), *cells])
        worst = sorted(timed, key=lambda each: -(each.wait_share or 0))[: max(2, room - len(lines) - 3)]
        timed = sorted(worst, key=lambda each: each.rank)
        if timed:
            lines.append([])
    for each in timed:
        columns = window.columns(each.lane or Lane(), each.end)
        cells = runs(_heat(column.busy if column else None) for column in columns)
        line = [*fit([Span(f"rank {each.rank}")], _LABELS), *cells]
        line.append(Span(f" waits {units.percent(mean_busy(columns))}", "muted"))
        lines.append(clickable(line, f"app.show_loader({each.trial})"))
    if timed:
        lines.append(window.axis(is_now))
    return [*lines, _heat_legend(_LABELS + window.width + _FIGURES)]
