"""The pieces of a Markdown page. Its charts are text, so it needs no other file."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence

from dltui.model import units
from dltui.model.text import printable
from dltui.report.charts import Axis, Chart
from dltui.report.page import Share, Table

_COLUMNS = 72
_ROWS = 4
_BAR = 30
_EIGHTHS = " ▁▂▃▄▅▆▇█"


def text(words: str) -> str:
    """Names stay text, and make no link, picture or tag."""
    escaped = re.sub(r"[\\`*\[\]|~#$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", printable(words))
    return html.escape(escaped, quote=False)


def _fence(lines: list[str], least: int) -> str:
    """Hiding an escape sequence can join two runs of backticks, so they are counted as they will be shown."""
    return "`" * max([least, *(len(run) + 1 for line in lines for run in re.findall("`+", printable(line)))])


def code(words: str) -> str:
    """Within a line."""
    fence = _fence([words], 1)
    space = " " if "`" in words else ""
    return f"{fence}{space}{printable(words)}{space}{fence}"


def block(lines: list[str]) -> str:
    fence = _fence(lines, 3)
    return "\n".join([fence, *(printable(line).rstrip() for line in lines), fence])


def table(figures: Table) -> str:
    rows = [
        list(map(text, figures.headers)),
        ["---", *["--:"] * (len(figures.headers) - 1)],
        *(list(map(text, row)) for row in figures.rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def bars(shares: Sequence[Share]) -> str:
    lines = []
    for each in shares:
        words = [f"{units.percent(each.share):>4}", f"{'█' * round(_BAR * each.share):<{_BAR}}", each.name]
        if each.seconds is not None:
            words.insert(0, f"{units.seconds(each.seconds):>7}")
        lines.append(f"{' '.join(words)}  {each.line}")
    return block(lines)


def _heights(shown: Chart) -> list[int]:
    """Each column's height, in eighths of a row."""
    scale = 8 * _ROWS / (shown.top or 1)
    return [round(scale * (mean or 0)) for mean in shown.means(_COLUMNS)]


def _marks(axis: Axis) -> list[str]:
    if not axis.marks:
        return []
    cells = [" "] * _COLUMNS
    for mark in reversed(axis.marks):  # The costliest is drawn last.
        first, last = axis.column(mark.start, _COLUMNS), axis.column(mark.end, _COLUMNS)
        cells[first : last + 1] = "^" * (last + 1 - first)
        if mark.number < 10:
            cells[first] = str(mark.number)
    return ["".join(cells) + " incidents"]


def _ticks(axis: Axis) -> list[str]:
    clocks = steps = ""
    for tick in axis.ticks:
        column = axis.column(tick.t, _COLUMNS)
        if not clocks or column > max(len(clocks), len(steps)):
            clocks = f"{clocks:<{column}}|{tick.clock}"
            steps = f"{steps:<{column}} {tick.step}"
    return [line for line in (clocks, steps) if line.strip()]


def chart(shown: Chart) -> str:
    axis, heights = shown.axis, _heights(shown)
    rows = ["".join(_EIGHTHS[min(max(height - 8 * row, 0), 8)] for height in heights) for row in reversed(range(_ROWS))]
    caption = f"{shown.title}, from 0 to {shown.top_words}, over {units.seconds(axis.end - axis.start)}"
    return block([caption, *rows, *_marks(axis), *_ticks(axis)])
