"""Charts. Each starts at zero and says what its top stands for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from dltui.model import units
from dltui.model.histogram import bucket_value
from dltui.session.series import Point
from dltui.ui.drawing.lines import Line, Span
from dltui.ui.moments import Moments

BLOCKS = " ▁▂▃▄▅▆▇█"
_STEPS_S = (
    *(0.5, 1, 2, 3, 5, 10, 15, 20, 30),
    *(60 * minutes for minutes in (1, 2, 3, 5, 10, 15, 20, 30)),
    *(3600 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24)),
)
_LEAST_BUCKETS = 70  # A narrower axis would make calls that take alike look scattered.
_NARROW = 40
_BRAILLE = ((1, 2, 4, 64), (8, 16, 32, 128))

Values = tuple[float, ...]
_Grid = list[list[tuple[str, str]]]
"""The glyph and the role of each cell, from the lowest row up."""


@dataclass(frozen=True)
class Timeline:
    """The stretch of time that charts show, and what happened in it."""

    end: float
    seconds: float
    marks: Sequence[tuple[float, int]] = ()
    """When each trial began, and its number."""
    incidents: Sequence[tuple[float, float]] = ()
    """The start and the end of each."""
    dataset_since: float = 0
    """When the dataset was last changed. What came before does not set a chart's scale."""
    moments: Moments = field(default_factory=Moments)

    def step(self, width: int) -> float:
        return next((step for step in _STEPS_S if step * width >= self.seconds), self.seconds / max(width, 1))

    def _first(self, width: int) -> int:
        # Columns stand at fixed multiples of the step, so bars do not shimmer as time passes.
        step = self.step(width)
        first = math.floor(self.end / step) - width
        if step > 1:  # A long step would otherwise hide the latest readings until it is complete.
            first += 1
        return first

    def start(self, width: int) -> float:
        return self._first(width) * self.step(width)

    def column(self, t: float, width: int) -> int:
        """It may lie outside the chart."""
        return math.floor(t / self.step(width)) - self._first(width)

    def columns(self, points: Iterable[Point], width: int) -> list[Values | None]:
        """The least of each column's first values and the most of the others, so dips and spikes both show."""
        step, first = self.step(width), self._first(width)
        groups: list[list[Point]] = [[] for _ in range(width)]
        for point in points:
            start, end = point[0] / step - first, point[1] / step - first
            if end <= 0:
                continue
            if end - start < 1 and start >= 0:
                groups[min(int((start + end) / 2), width - 1)].append(point)
                continue
            for at in range(min(max(0, math.ceil(start - 0.5)), width - 1), min(width, math.floor(end - 0.5) + 1)):
                groups[at].append(point)
        fields = ([*zip(*group, strict=False)][2:] for group in groups)
        return [(min(each[0]), *map(max, each[1:])) if each else None for each in fields]

    def marked(self, width: int) -> dict[int, int]:
        return {at: number for t, number in self.marks if 0 <= (at := self.column(t, width)) < width}

    def in_incidents(self, width: int) -> set[int]:
        """The columns that lie mostly in one. A short one gets the column of its middle."""
        found: set[int] = set()
        for start, end in self.incidents:
            if start < self.end:
                end = min(end, self.end)
                inset = min(self.step(width), end - start) / 2
                first, last = self.column(start + inset, width), self.column(end - inset, width)
                found.update(range(max(0, min(first, width - 1)), min(width, last + 1)))
        return found


def round_up(value: float) -> float:
    if value <= 0:
        return 1
    scale = 10 ** math.floor(math.log10(value))
    return next(step * scale for step in (1, 1.5, 2, 3, 4, 5, 6, 8, 10, 20) if step * scale >= value)


def runs(row: Iterable[tuple[str, str]]) -> Line:
    return [Span("".join(cell[0] for cell in run), role) for role, run in groupby(row, key=lambda cell: cell[1])]


def _grid(
    columns: Sequence[Values | None], top: float, height: int, roles: Sequence[str], marks: Mapping[int, int]
) -> _Grid:
    grid = [[(" ", roles[0])] * len(columns) for _ in range(height)]
    for at, values in enumerate(columns):
        # A measured zero keeps a sliver, which tells it from a gap.
        tops = [max(1, min(height * 8, round(value / top * height * 8))) for value in values or ()]
        for row in range(height):
            floor = row * 8
            layer = next((layer for layer, reach in enumerate(tops) if reach > floor), None)
            if layer is None:
                if at in marks:
                    grid[row][at] = ("┊", "muted")
                continue
            filled, role = min(8, tops[layer] - floor), roles[layer]
            if filled < 8:
                behind = next((each for each, reach in zip(roles, tops, strict=True) if reach >= floor + 7), None)
                if behind and behind != role:
                    role = f"{role} on {behind}"
            grid[row][at] = (BLOCKS[filled], role)
    for at, number in marks.items():
        label = str(number)
        if height > 2 and [cell[0] for cell in grid[-1][at + 1 : at + 1 + len(label)]] == [" "] * len(label):
            grid[-1][at + 1 : at + 1 + len(label)] = [(digit, "muted") for digit in label]
        elif height > 1 and grid[-1][at][0] != "┊":
            grid[-1][at] = ("┊", "text")
    return grid


def bars(
    columns: Sequence[Values | None],
    top: float,
    height: int,
    roles: Sequence[str],
    marks: Mapping[int, int] | None = None,
) -> list[Line]:
    """Each column's values are layers, the lowest in front."""
    return [runs(row) for row in reversed(_grid(columns, top, height, roles, marks or {}))]


def _recolour(grid: _Grid, column: int, old: str, new: str) -> None:
    for row in grid:
        glyph, role = row[column]
        row[column] = (glyph, role.replace(old, new))


def _mark_incidents(grid: _Grid, columns: set[int], colour: str) -> None:
    """Their bars change colour, and an arrow stands over the start of each."""
    for at in columns:
        _recolour(grid, at, colour, "bad")
        if at > 0 and at - 1 not in columns and len(grid) > 1:
            grid[-1][at] = ("▼", "bad bold")


def _fade_other_datasets(grid: _Grid, columns: Sequence[Values | None], top: float, colour: str) -> None:
    """An arrow says that a bar goes beyond the scale."""
    for at, values in enumerate(columns):
        _recolour(grid, at, colour, "border")
        if values and values[-1] > top and grid[-1][at][0] in BLOCKS:
            grid[-1][at] = ("↑", "muted")


def gutter_of(width: int) -> int:
    """The columns that the scale of a `time_chart` takes."""
    return 7 if width <= _NARROW else 8


def _with_scale(rows: list[Line], top: float, label: Callable[[float], str], gutter: int) -> list[Line]:
    labels = {len(rows) - 1: "0", 0: label(top)}
    if len(rows) >= 8 and len(rows) % 2 == 0:
        labels[len(rows) // 2] = label(top / 2)
    return [[Span(f"{labels.get(at, ''):>{gutter - 1}} ", "muted"), *row] for at, row in enumerate(rows)]


def time_chart(
    points: Sequence[Point],
    timeline: Timeline,
    size: tuple[int, int],
    roles: Sequence[str],
    label: Callable[[float], str] = units.number,
    top: Callable[[float], float] = round_up,
) -> list[Line]:
    width, height = size
    gutter = gutter_of(width)
    across = width - gutter
    if height < 1 or across < 1:
        return []
    columns = timeline.columns(points, across)
    if not any(columns):
        return []
    own = columns  # These are the present dataset's, which alone set the scale.
    changed_at = timeline.column(timeline.dataset_since, across)
    if timeline.dataset_since and changed_at >= 0:
        own = timeline.columns((point for point in points if point[0] >= timeline.dataset_since), across)
    scaled_to = own if any(own) else columns
    scale = top(max(values[-1] for values in scaled_to if values))
    grid = _grid(columns, scale, height, roles, timeline.marked(across))
    if own is not columns:
        _fade_other_datasets(grid, columns[:changed_at], scale, roles[0])
    _mark_incidents(grid, timeline.in_incidents(across), roles[0])
    rows = [runs(row) for row in reversed(grid)]
    if width <= _NARROW:
        return _with_scale(rows, scale, lambda value: label(value).replace(" ", ""), gutter)
    return _with_scale(rows, scale, label, gutter)


def sparkline(points: Sequence[Point], timeline: Timeline, width: int, top: float, role: str) -> Line:
    """A chart of one row, for a quantity whose top is stated beside it."""
    if width < 2:
        return []
    columns = [values and values[-1:] for values in timeline.columns(points, width)]
    return bars(columns, top or 1, 1, [role], timeline.marked(width))[0]


def gauge(share: float | None, width: int, role: str) -> Line:
    filled = 0
    if share:
        filled = max(1, min(width, round(share * width)))
    return [Span("━" * filled, f"{role} bold"), Span("─" * (width - filled), "border")]


def histogram(buckets: Sequence[tuple[int, int]], width: int, height: int, role: str) -> list[Line]:
    """Calls by duration, on a logarithmic axis."""
    if not buckets or width < 20 or height < 1:
        return []
    low, high = min(buckets)[0], max(buckets)[0]
    if high - low < _LEAST_BUCKETS:
        centre = (low + high) // 2
        low, high = centre - _LEAST_BUCKETS // 2, centre + _LEAST_BUCKETS // 2 + 1
    ends = [units.duration(bucket_value(bucket)) for bucket in (low, high)]
    room = width
    if height == 1:  # The ends of the axis then stand beside the bars.
        room -= len(ends[0]) + len(ends[1]) + 2
    counts = [0] * room
    for bucket, count in buckets:
        counts[min(room - 1, (bucket - low) * room // (high - low))] += count
    rows = bars([(count,) if count else None for count in counts], max(counts), max(1, height - 1), [role])
    if height == 1:
        return [[Span(f"{ends[0]} ", "muted"), *rows[0], Span(f" {ends[1]}", "muted")]]
    middle = units.duration(bucket_value((low + high) // 2)).center(width - len(ends[0]) - len(ends[1]))
    return [*rows, [Span(ends[0] + middle + ends[1], "muted")]]


def scatter(
    points: Sequence[tuple[float, float]],
    width: int,
    height: int,
    role: str,
    label: Callable[[float], str] = units.number,
) -> list[Line]:
    gutter = max(7, len(label(max((y for _, y in points), default=0))) + 1)
    if not points or height < 1 or width <= gutter:
        return []
    across, down = (width - gutter) * 2, height * 4
    right, top = (max(point[axis] for point in points) or 1 for axis in (0, 1))
    grid = [[0] * (width - gutter) for _ in range(height)]
    for position, index in points:
        x, y = int(max(0, position) / right * (across - 1)), down - 1 - int(max(0, index) / top * (down - 1))
        grid[y // 4][x // 2] |= _BRAILLE[x % 2][y % 4]
    rows = [[Span("".join(chr(0x2800 + dots) if dots else " " for dots in row), role)] for row in grid]
    return _with_scale(rows, top, label, gutter)
