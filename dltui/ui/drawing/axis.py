"""A chart's time axis. It is drawn in the lower edge of the chart's box, where it takes no row."""

from __future__ import annotations

import math
from typing import NamedTuple

from dltui.ui.drawing.charts import Timeline, gutter_of, runs
from dltui.ui.drawing.lines import Line
from dltui.ui.moments import DAY_S

_INTERVALS_S = (
    *(5, 10, 15, 20, 30),
    *(60 * minutes for minutes in (1, 2, 3, 5, 10, 15, 20, 30)),
    *(3600 * hours for hours in (1, 2, 3, 4, 6, 12)),
    *(DAY_S * days for days in (1, 2, 4, 7, 14, 28)),
)
_LEAST_APART = 10  # So many columns hold a tick, a time and a gap.
_MARGIN = 2  # A box's side and its padding take this many columns.


class _Tick(NamedTuple):
    column: int
    t: float
    clock: str


def _clock_form(interval_s: float, span_s: float) -> str:
    if interval_s >= DAY_S:
        return "%b %d"
    if span_s > DAY_S:
        return "%a %H:%M"
    if interval_s >= 60:
        return "%H:%M"
    return "%H:%M:%S"


def _ticks(timeline: Timeline, columns: int) -> list[_Tick]:
    """They stand at round times of the clock."""
    step, moments = timeline.step(columns), timeline.moments
    interval = next((each for each in _INTERVALS_S if each >= _LEAST_APART * step), _LEAST_APART * step)
    form = _clock_form(interval, step * columns)
    start = timeline.start(columns)
    first = start + -moments.local(start) % interval
    times = (first + count * interval for count in range(math.ceil(step * columns / interval)))
    # A hair is added, as the clock's seconds are cut off, and not rounded.
    return [
        _Tick(timeline.column(t, columns), t, moments.clock(t + 1e-3, form)) for t in times if 0 <= t <= timeline.end
    ]


def _step_labels(timeline: Timeline, columns: int) -> dict[int, str]:
    steps = {tick.column: timeline.moments.step_at(tick.t) for tick in _ticks(timeline, columns)}
    return {column: f"{step:,}" for column, step in steps.items() if step is not None}


def _write(row: list[tuple[str, str]], at: int, text: str) -> None:
    row[at : at + len(text)] = [(letter, "muted") for letter in text]


def _label(row: list[tuple[str, str]], labels: dict[int, str], offset: int, tick: str) -> None:
    """Each label follows its tick. One that would pass the row's end stands before its tick, if there is room."""
    free_from = offset
    for column, text in labels.items():
        at = offset + column
        if not free_from <= at < len(row):
            continue
        if at + len(text) < len(row):
            _write(row, at, tick + text)
            free_from = at + len(text) + 2
        elif at - len(text) >= free_from:
            _write(row, at - len(text), text + tick)
        else:
            _write(row, at, tick)


def edge(timeline: Timeline, width: int, counts_steps: bool = False) -> Line:
    """The lower edge of a box of this width, whose `time_chart` fills it from side to side."""
    gutter = gutter_of(width - 2 * _MARGIN)
    columns = width - 2 * _MARGIN - gutter
    offset = _MARGIN + gutter
    row = [("╰", "border"), *[("─", "border")] * (width - 2)]
    for column in timeline.in_incidents(columns):
        row[offset + column] = ("━", "bad")
    labels = {tick.column: tick.clock for tick in _ticks(timeline, columns)}
    if counts_steps and (steps := _step_labels(timeline, columns)):
        labels = steps
        _write(row, offset - len(" step "), " step ")
    _label(row, labels, offset, "┴")
    return runs([*row, ("╯", "border")])


def step_row(timeline: Timeline, width: int) -> Line:
    """The steps at the clock's ticks, for the row below a `time_chart` of this width. Empty if none is known."""
    gutter = gutter_of(width)
    labels = _step_labels(timeline, width - gutter) if width > gutter else {}
    if not labels:
        return []
    row = [(" ", "muted")] * width
    _write(row, gutter - len("step "), "step")
    _label(row, labels, gutter, "│")
    return runs(row)
