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
        needs = (min(own, columns[at].least) if shortened and columns[at].text else own for at, own in widths.items())
        return sum(needs) + 2 * (len(widths) - 1) - width

    while excess(True) > 0 and columns[least := max(widths, key=lambda at: columns[at].optional)].optional:
        del widths[least]
    texts = [at for at in widths if columns[at].text]
    for _ in range(excess(False) if texts else 0):
        widths[max(texts, key=lambda at: widths[at])] -= 1
    gap = " " * (3 if excess(False) + 2 * len(widths) < 0 else 2)

    def line(row: Sequence[Span]) -> Line:
        placed: Line = []
        for at, room in widths.items():
            text = shorten(row[at].text, room)
            padding = " " * (room - cells(text))
            text = text + padding if columns[at].text else padding + text
            placed.append(row[at]._replace(text=gap + text if placed else text))
        return placed

    return [line([Span(column.title, "muted") for column in columns]), *map(line, spans)]


def selected(line: Line) -> Line:
    return [span._replace(role=f"{span.role} on surface") for span in line]
