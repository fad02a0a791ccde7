"""Tables that drop their least needed columns rather than cut a figure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from dltui.model.units import ABSENT
from dltui.ui.drawing.lines import Line, Span, cells, safe, shorten


class Column(NamedTuple):
    title: str
    optional: int = 0
    """The highest goes first when room is short; 0 always stays."""
    text: bool = False
    """Stands on the left and may be shortened."""
    least: int = 14
    """The least width to which it may be shortened."""


def table(columns: Sequence[Column], rows: Sequence[Sequence[str | Span]], width: int) -> list[Line]:
    """The header, then a line a row. An optional column with nothing measured in it is left out."""
    spans = [[cell if isinstance(cell, Span) else safe(cell) for cell in row] for row in rows]
    widths = {
        at: max([cells(column.title), *(cells(row[at].text) for row in spans)])
        for at, column in enumerate(columns)
        if not column.optional or any(row[at].text not in ("", ABSENT) for row in spans)
    }

    def excess(shortened: bool) -> int:
        """By how many cells the table is too wide, with its texts whole or as short as they may be."""
        needed = 2 * (len(widths) - 1)
        for at, own in widths.items():
            if shortened and columns[at].text:
                own = min(own, columns[at].least)
            needed += own
        return needed - width

    while excess(shortened=True) > 0:
        least_needed = max(widths, key=lambda at: columns[at].optional)
        if not columns[least_needed].optional:
            break
        del widths[least_needed]
    texts = [at for at in widths if columns[at].text]
    if texts:
        for _ in range(excess(shortened=False)):
            widths[max(texts, key=lambda at: widths[at])] -= 1
    gap = "  "
    if excess(shortened=False) + 2 * len(widths) < 0:
        gap = "   "

    def line(row: Sequence[Span]) -> Line:
        placed: Line = []
        for at, room in widths.items():
            text, role, action = row[at]
            text = shorten(text, room)
            padding = " " * (room - cells(text))
            text = text + padding if columns[at].text else padding + text
            if placed:
                text = gap + text
            placed.append(Span(text, role, action))
        return placed

    return [line([Span(column.title, "muted") for column in columns]), *map(line, spans)]


def selected(line: Line) -> Line:
    return [span._replace(role=f"{span.role} on surface") for span in line]
