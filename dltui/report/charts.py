"""The charts of a page, and their time axis. Markdown and HTML only draw them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dltui.analysis.run import Incident
from dltui.model import units
from dltui.report.page import Page
from dltui.report.readings import Column
from dltui.report.timeline import Timeline, start_of
from dltui.report.whole_run import incident_words
from dltui.session.reading import Entry

_MOST_POINTS = 500
_MOST_TICKS = 6
_DAY_S = 86_400
_TICKS_APART_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)

Point = tuple[float, float, float]
"""Start, end and value."""


@dataclass(frozen=True)
class Tick:
    t: float
    clock: str
    step: str
    """Such as `step 1,200`. It is empty if the step is not known."""


@dataclass(frozen=True)
class Mark:
    """An incident, under its number in the page's list."""

    start: float
    end: float
    number: int
    words: str


@dataclass(frozen=True)
class Axis:
    start: float
    end: float
    ticks: list[Tick] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)

    def share(self, t: float) -> float:
        """How far along the axis a moment lies, from 0 to 1."""
        return min(1.0, max(0.0, (t - self.start) / max(self.end - self.start, 1e-9)))

    def column(self, t: float, columns: int) -> int:
        """Which of so many columns a moment falls into."""
        return min(int(self.share(t) * columns), columns - 1)


@dataclass(frozen=True)
class Chart:
    title: str
    points: list[Point]
    top: float
    """The top of the scale."""
    top_words: str
    axis: Axis

    def means(self, columns: int) -> list[float | None]:
        """The mean value in each of so many equal stretches of the axis. It is None where there is no point."""
        amounts, widths = [0.0] * columns, [0.0] * columns
        for since, until, value in self.points:
            left, right = (self.axis.share(t) * columns for t in (since, until))
            for column in range(int(left), min(int(right) + 1, columns)):
                overlap = min(right, column + 1) - max(left, column)
                amounts[column] += value * overlap
                widths[column] += overlap
        return [amount / width if width else None for amount, width in zip(amounts, widths, strict=True)]


def marks_of(incidents: Sequence[Incident], started: float) -> list[Mark]:
    return [
        Mark(each.start_s, each.end_s, number, incident_words(each, started))
        for number, each in enumerate(incidents, 1)
    ]


def _clock(started: float | None, t: float, apart_s: float, span_s: float) -> str:
    if started is None:
        return units.clock(t)
    form = "%H:%M:%S"
    if span_s > _DAY_S:
        form = "%b %d %H:%M"
    elif apart_s >= 60:
        form = "%H:%M"
    return time.strftime(form, time.localtime(round(started + t)))


def _step_at(timeline: Timeline, t: float) -> str:
    if not len(timeline.step) or t > timeline.edges[-1] or math.isnan(timeline.step[0]):
        return ""
    return f"step {np.interp(t, timeline.edges[1:], timeline.step):,.0f}"


def axis_of(timeline: Timeline, marks: Sequence[Mark] = (), until: float | None = None) -> Axis:
    """Its ticks stand at round times of the local clock. With `until`, it ends there."""
    start, end = float(timeline.edges[0]), until or float(timeline.edges[-1])
    least_s = (end - start) / _MOST_TICKS
    apart_s = next((each for each in _TICKS_APART_S if each >= least_s), math.ceil(least_s / _DAY_S) * _DAY_S)
    local_s = 0.0
    if timeline.started is not None:
        local_s = timeline.started + time.localtime(timeline.started).tm_gmtoff
    first = start + -(local_s + start) % apart_s
    moments = np.arange(first, end, apart_s).tolist() or [start]
    ticks = [Tick(t, _clock(timeline.started, t, apart_s, end - start), _step_at(timeline, t)) for t in moments]
    return Axis(start, end, ticks, list(marks))


def _points(edges: Column, values: Column) -> list[Point]:
    """The known values."""
    rows = zip(edges[:-1].tolist(), edges[1:].tolist(), values.tolist(), strict=True)
    return [row for row in rows if not math.isnan(row[2])]


def _chart(title: str, points: list[Point], words: Callable[[float], str], axis: Axis) -> list[Chart]:
    if not points:
        return []
    top = max(value for *_, value in points)
    return [Chart(title, points, top, words(top), axis)]


def rate_charts(timeline: Timeline, axis: Axis, has_ranks: bool = False) -> list[Chart]:
    """The samples and tokens a second, as far as they are known."""
    timeline = timeline.at_most(_MOST_POINTS)
    whose = ", over all ranks" if has_ranks else ""
    return [
        *_chart(f"Samples a second{whose}", _points(timeline.edges, timeline.samples_per_s), units.number, axis),
        *_chart(f"Tokens a second{whose}", _points(timeline.edges, timeline.tokens_per_s), units.number, axis),
    ]


def wait_charts(timeline: Timeline, axis: Axis) -> list[Chart]:
    """Its scale is fixed, so that small waits look small."""
    timeline = timeline.at_most(_MOST_POINTS)
    if points := _points(timeline.edges, timeline.wait_share):
        return [Chart("Share of the time spent waiting for data", points, 1, "100%", axis)]
    return []


def loader_charts(entry: Entry, axis: Axis, has_ranks: bool = False, shift_s: float = 0) -> list[Chart]:
    """What is measured on one rank alone. `shift_s` is when its machine's clock started."""
    series, charts = entry.node.charts.get(entry.trial.loader_key, {}), []
    whose = f", on rank {entry.trial.rank}" if has_ranks else ""
    for name, title, words in (
        ("batches", "Batches a second", units.number),
        ("latency", "Median latency of a call", units.duration),
        ("cpu", "Cores in use", units.number),
    ):
        if name in series:
            points = [(start + shift_s, end + shift_s, value) for start, end, value, *_ in series[name].since(0)]
            on_the_axis = [(start, end, value) for start, end, value in points if start < axis.end and end > axis.start]
            charts += _chart(title + whose, on_the_axis, words, axis)
    return charts


def charts_of(page: Page, timeline: Timeline) -> list[Chart]:
    if not len(timeline.step):
        return []
    marks = []
    if page.verdict:
        marks = marks_of(page.verdict.incidents, page.verdict.started)
    axis, entry = axis_of(timeline, marks), page.focus
    charts = rate_charts(timeline, axis, page.has_ranks)
    if entry.node.mode == "run":
        charts += wait_charts(timeline, axis)
    return charts + loader_charts(entry, axis, page.has_ranks, start_of(entry.node, timeline.started))
