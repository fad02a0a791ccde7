"""The lines of the screen that compares two runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from dltui.model import units
from dltui.model.text import printable
from dltui.report.charts import Chart
from dltui.report.comparing.words import Differing, PartRow, Told, span_words
from dltui.ui.drawing.charts import Values, bars, round_up
from dltui.ui.drawing.lines import (
    Line,
    Span,
    beside,
    box,
    cells,
    fit,
    joined_below,
    safe,
    shares,
    shorten,
    spread,
    width_of,
    wrapped,
)

_VERDICT_ROLES = {"faster": "good bold", "slower": "bad bold", "unclear": "text bold"}
_NAME_WIDTH = 22
_TIME_WIDTH = 7
_CHANGE_WIDTH = 14
_LEAST_CHART_ROWS, _MOST_CHART_ROWS = 2, 10
_AROUND_A_CHART = 2  # Its axis, and the one edge of its box that it does not share.
_BRIEF_PARTS = 5


class Body(NamedTuple):
    lines: list[Line]
    is_cut: bool
    """Whether some of the words have given way, so that all panels fit."""


def title(told: Told, width: int) -> Line:
    """Sessions' names begin alike, so it is their ends that are kept."""
    line = [Span(" dltui ", "background bold on accent")]
    for label, name in zip("AB", told.names, strict=True):
        kept = shorten(printable(name), (width - 17) // 2, keep_end=True)
        line += [Span(f"  {label}: ", "accent bold"), Span(kept, "text bold")]
    return line


def _verdict(told: Told, width: int) -> list[Line]:
    lines = wrapped(told.headline, width - 1, _VERDICT_ROLES[told.verdict], " ")
    for remark in told.remarks:
        lines += wrapped(remark, width - 1, "text", " ")
    for gap in told.gaps:
        lines += wrapped(gap, width - 1, "warn", " ")
    return lines


def _boxed(name: str, rows: list[Line], width: int) -> list[Line]:
    return box(name, rows, width, len(rows) + 2)


def _time_and_bar(seconds: float, longest_s: float, width: int, role: str) -> Line:
    filled = max(1, round(width * seconds / longest_s)) if seconds else 0
    return [Span(f"{span_words(seconds):>{_TIME_WIDTH}} ", role), Span(f"{'━' * filled:<{width}}", role)]


def _part(part: PartRow, longest_s: float, name_width: int, bar_width: int) -> Line:
    name_role = a_role = b_role = "muted"
    if part.change:
        name_role, a_role = "text bold", "text"
        b_role = "bad bold" if part.b_s > part.a_s else "good bold"
    return [
        *fit([safe(part.name, name_role)], name_width),
        *_time_and_bar(part.a_s, longest_s, bar_width, a_role),
        *_time_and_bar(part.b_s, longest_s, bar_width, b_role),
        Span(f"{part.change:>{_CHANGE_WIDTH}}", b_role),
    ]


def _in_brief(told: Told) -> list[PartRow]:
    """The small parts that did not move become one."""
    kept = max(_BRIEF_PARTS - 1, len(told.moved))
    rest = told.parts[kept:]
    if len(rest) < 2:
        return told.parts
    return [*told.parts[:kept], PartRow("the rest", sum(each.a_s for each in rest), sum(each.b_s for each in rest))]


def _notes(part: PartRow, width: int, is_brief: bool) -> list[Line]:
    notes = list(filter(None, (part.pace, *part.details)))
    together = "  ·  ".join(notes)
    if notes and (cells(together) <= width - 2 or (is_brief and part.pace)):
        return [[safe(f"  {together}")]]
    lines = [line for note in notes for line in wrapped(note, width, "text", "  ")]
    return lines[:2] if is_brief else lines


def _accounts(told: Told, width: int, is_brief: bool) -> list[Line]:
    inside = width - 4
    parts = _in_brief(told) if is_brief else told.parts
    name_width = min(max(_NAME_WIDTH, inside // 4), max(cells(part.name) for part in parts))
    bar_width = max(0, (inside - name_width - _CHANGE_WIDTH) // 2 - _TIME_WIDTH - 1)
    longest_s = max(max(part.a_s, part.b_s) for part in parts)
    labels = "".join(f"{label:>{_TIME_WIDTH}} {'':<{bar_width}}" for label in "AB")
    rows = [[Span(" " * name_width + labels, "accent bold"), Span(f"{'in B':>{_CHANGE_WIDTH}}", "muted")]]
    for part in parts:
        rows += [_part(part, longest_s, name_width, bar_width), *_notes(part, inside, is_brief)]
    rows += wrapped(told.nothing_moved, inside)
    return _boxed(f"Where the time went, {told.work}", rows, width)


def _difference(each: Differing, what_width: int, width: int, is_brief: bool) -> list[Line]:
    name = safe(each.what + " " * (2 + max(0, what_width - cells(each.what))), "text bold")
    a, b = safe(each.a), safe(each.b)
    room = width - cells(name.text) - len("A   B ")
    if width_of([a, b]) <= room or is_brief:
        a = safe(shorten(a.text, max(room // 2, room - cells(b.text))))
        return [[name, Span("A ", "accent"), a, Span("  B ", "accent"), b]]
    lines = [[name]]
    for label, value in (("A", each.a), ("B", each.b)):
        for at, part in enumerate(wrapped(value, width - 4)):
            lines.append([Span("    " if at else f"  {label} ", "accent"), *part])
    return lines


def _differing(told: Told, width: int, most_rows: int | None = None) -> list[Line]:
    inside = width - 4
    what_width = min(inside // 3, max((cells(each.what) for each in told.differing), default=0))
    rows = wrapped(told.nothing_differed, inside)
    for each in told.differing:
        rows += _difference(each, what_width, inside, is_brief=most_rows is not None)
    if most_rows is not None and len(rows) > most_rows:
        rows[most_rows - 1 :] = [[Span(f"and {len(rows) - most_rows + 1} more", "warn")]]
    rows += wrapped(told.unknown, inside, "muted")
    return _boxed("What differed around the runs", rows[:most_rows], width)


def _columns(chart: Chart, count: int) -> list[Values | None]:
    return [None if mean is None else (mean,) for mean in chart.means(count)]


def _axis(chart: Chart, count: int, gutter: int) -> Line:
    """The times at its ends, and the incidents between them."""
    axis, marks = chart.axis, [" "] * count
    for mark in axis.marks:
        first, last = axis.column(mark.start, count), axis.column(mark.end, count)
        marks[first : last + 1] = "▲" * (last + 1 - first)
    start, end = units.clock(axis.start), units.clock(axis.end)
    between = [Span(f"{start:>{gutter - 1}} ", "muted"), Span("".join(marks).rstrip(), "bad")]
    if "▲" in marks[-len(end) - 1 :]:
        return between
    return spread(between, [Span(end, "muted")], count + gutter)


def _chart(label: str, chart: Chart, width: int, height: int) -> list[Line]:
    top = round_up(chart.top)
    scale = {0: units.number(top), height - 1: "0"}
    gutter = 1 + max(len(scale[0]), len(units.clock(chart.axis.start)))
    count = max(1, width - 4 - gutter)
    rows = bars(_columns(chart, count), top, height, ["throughput"])
    rows = [[Span(f"{scale.get(at, ''):>{gutter - 1}} ", "muted"), *row] for at, row in enumerate(rows)]
    note = "▲ incident" if chart.axis.marks else ""
    return box(f"{label}: {chart.title}", [*rows, _axis(chart, count, gutter)], width, height + 3, note)


def _with_rates(words: list[Line], charts: Mapping[str, Chart], width: int, height: int) -> list[Line]:
    """The charts take the room that the words leave."""
    if not charts:
        return words
    rows = max(_LEAST_CHART_ROWS, min(_MOST_CHART_ROWS, height - len(words) - _AROUND_A_CHART))
    widths = shares(width, *(1 for _ in charts))
    drawn = (_chart(label, charts[label], own, rows) for label, own in zip(charts, widths, strict=True))
    return joined_below(words, beside(*drawn))


def body(told: Told, charts: Mapping[str, Chart], width: int, height: int, shows_all: bool) -> Body:
    verdict = _verdict(told, width)
    words = verdict + joined_below(_accounts(told, width, is_brief=False), _differing(told, width))
    whole = _with_rates(words, charts, width, height)
    if shows_all or len(whole) <= height:
        return Body(whole, is_cut=False)
    above = verdict + _accounts(told, width, is_brief=True)
    spare_rows = height - len(_with_rates(above, charts, width, 0)) - 1
    words = joined_below(above, _differing(told, width, max(2, spare_rows)))
    return Body(_with_rates(words, charts, width, height), is_cut=True)
