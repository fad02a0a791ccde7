"""The lines of the screen that compares two runs."""

from __future__ import annotations

from collections.abc import Mapping

from dltui.model import units
from dltui.model.text import printable
from dltui.report.charts import Chart
from dltui.report.comparing.words import PartRow, Told, span_words
from dltui.ui.drawing.charts import Values, bars, round_up
from dltui.ui.drawing.lines import Line, Span, beside, box, cells, fit, safe, shares, shorten, spread, wrapped

_VERDICT_ROLES = {"faster": "good bold", "slower": "bad bold", "unclear": "text bold"}
_NAME_WIDTH = 22
_TIME_WIDTH = 7
_CHANGE_WIDTH = 14
_LEAST_CHART_ROWS, _MOST_CHART_ROWS = 2, 10
_AROUND_A_CHART = 3  # Its box's two edges, and its axis.
_GUTTER = 7


def title(told: Told, width: int) -> Line:
    """Sessions' names begin alike, so it is their ends that are kept."""
    line = [Span(" dltui ", "background bold on accent")]
    for label, name in zip("AB", told.names, strict=True):
        kept = shorten(printable(name), (width - 15) // 2, keep_end=True)
        line += [Span(f"  {label} ", "accent bold"), Span(kept, "text bold")]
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


def _accounts(told: Told, width: int) -> list[Line]:
    inside = width - 4
    name_width = min(max(_NAME_WIDTH, inside // 4), max(cells(part.name) for part in told.parts))
    bar_width = max(0, (inside - name_width - _CHANGE_WIDTH) // 2 - _TIME_WIDTH - 1)
    longest_s = max(max(part.a_s, part.b_s) for part in told.parts)
    labels = "".join(f"{label:>{_TIME_WIDTH}} {'':<{bar_width}}" for label in "AB")
    rows = [[Span(" " * name_width + labels, "accent bold"), Span(f"{'in B':>{_CHANGE_WIDTH}}", "muted")]]
    for part in told.parts:
        rows.append(_part(part, longest_s, name_width, bar_width))
        notes = list(filter(None, (part.pace, *part.details)))
        if cells(together := "  ·  ".join(notes)) <= inside - 2:
            notes = [together]
        for note in notes:
            rows += wrapped(note, inside, "text", "  ")
    rows += wrapped(told.nothing_moved, inside)
    return _boxed(f"Where the time went, {told.work}", rows, width)


def _differing(told: Told, width: int) -> list[Line]:
    inside = width - 4
    what_width = min(inside // 3, max((cells(each.what) for each in told.differing), default=0))
    rows = wrapped(told.nothing_differed, inside)
    for what, a, b in told.differing:
        name = [safe(what + " " * (what_width - cells(what) + 2), "text bold")]
        values = [Span("A ", "accent"), safe(a), Span("  B ", "accent"), safe(b)]
        if sum(cells(span.text) for span in (*name, *values)) <= inside:
            rows.append(name + values)
            continue
        rows.append(name)
        for label, value in (("A", a), ("B", b)):
            for at, line in enumerate(wrapped(value, inside - 4)):
                rows.append([Span("    " if at else f"  {label} ", "accent"), *line])
    return _boxed("What differed around the runs", rows + wrapped(told.unknown, inside, "muted"), width)


def _columns(chart: Chart, count: int) -> list[Values | None]:
    """The mean rate of each column's time."""
    amounts, widths = [0.0] * count, [0.0] * count
    for since, until, value in chart.points:
        left, right = (chart.axis.share(t) * count for t in (since, until))
        for at in range(int(left), min(int(right) + 1, count)):
            overlap = min(right, at + 1) - max(left, at)
            amounts[at] += value * overlap
            widths[at] += overlap
    return [(amount / width,) if width else None for amount, width in zip(amounts, widths, strict=True)]


def _axis(chart: Chart, count: int) -> Line:
    """The times at its ends, and the incidents between them."""
    axis, marks = chart.axis, [" "] * count
    for mark in axis.marks:
        first, last = (min(int(axis.share(t) * count), count - 1) for t in (mark.start, mark.end))
        marks[first : last + 1] = "▲" * (last + 1 - first)
    start, end = units.clock(axis.start), units.clock(axis.end)
    between = [Span(f"{start:>{_GUTTER - 1}} ", "muted"), Span("".join(marks).rstrip(), "bad")]
    if "▲" in marks[-len(end) - 1 :]:
        return between
    return spread(between, [Span(end, "muted")], count + _GUTTER)


def _chart(label: str, chart: Chart, width: int, height: int) -> list[Line]:
    count, top = max(1, width - 4 - _GUTTER), round_up(chart.top)
    scale = {0: units.number(top), height - 1: "0"}
    rows = bars(_columns(chart, count), top, height, ["throughput"])
    rows = [[Span(f"{scale.get(at, ''):>{_GUTTER - 1}} ", "muted"), *row] for at, row in enumerate(rows)]
    note = "▲ incident" if chart.axis.marks else ""
    return box(f"{label}: {chart.title}", [*rows, _axis(chart, count)], width, height + _AROUND_A_CHART, note)


def _rates(charts: Mapping[str, Chart], width: int, room: int) -> list[Line]:
    if not charts:
        return []
    height = max(_LEAST_CHART_ROWS, min(_MOST_CHART_ROWS, room - _AROUND_A_CHART))
    widths = shares(width, *(1 for _ in charts))
    return beside(*(_chart(label, charts[label], own, height) for label, own in zip(charts, widths, strict=True)))


def body(told: Told, charts: Mapping[str, Chart], width: int, height: int) -> list[Line]:
    """The charts come last and take the room that is left, so that the words are seen without scrolling."""
    words = [*_verdict(told, width), *_accounts(told, width), *_differing(told, width)]
    return words + _rates(charts, width, height - len(words))
