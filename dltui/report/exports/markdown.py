"""The page as Markdown. Its charts are text, so it needs no other file."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from dltui.model import units
from dltui.model.text import printable
from dltui.report.page import Chart, Page, Table, page_of
from dltui.report.predictions import advice_words, line_words
from dltui.session.gaps import Gap
from dltui.session.reading import Session

_COLUMNS = 72
_ROWS = 4
_BAR = 30
_EIGHTHS = " ▁▂▃▄▅▆▇█"


def _text(text: str) -> str:
    """Names stay text, and make no link, picture or tag."""
    escaped = re.sub(r"[\\`*\[\]|~#$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", printable(text))
    return html.escape(escaped, quote=False)


def _block(lines: list[str]) -> str:
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    return "\n".join([fence, *(printable(line).rstrip() for line in lines), fence])


def _table(table: Table) -> str:
    rows = [
        list(map(_text, table.headers)),
        ["---", *["--:"] * (len(table.headers) - 1)],
        *(list(map(_text, row)) for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _chart(chart: Chart) -> str:
    start, end = chart.points[0][0], chart.points[-1][1]
    top = max(value for *_, value in chart.points) or 1
    moments = (start + (end - start) * (at + 0.5) / _COLUMNS for at in range(_COLUMNS))
    values = [next((value for since, until, value in chart.points if since <= t <= until), 0) for t in moments]
    heights = [round(8 * _ROWS * value / top) for value in values]
    rows = ["".join(_EIGHTHS[min(max(height - 8 * row, 0), 8)] for height in heights) for row in reversed(range(_ROWS))]
    return _block([f"{chart.title}, up to {chart.top}, over {units.seconds(end - start)}", *rows])


def _paragraphs(page: Page) -> Iterator[str]:
    yield from (f"# {_text(page.title)}", *map(_text, page.subjects), _text(page.about))
    if page.gaps:
        yield from ("## Gaps", *map(_text, page.gaps))
    yield "## Verdict"
    for finding in page.findings:
        yield f"**{_text(finding.cause)}**: {_text(finding.evidence)}"
        if finding.line:
            yield _block([line_words(finding)])
        yield _text(advice_words(finding))
    if page.undecided:
        yield _text(page.undecided)
    if page.before_and_after:
        yield from ("## Before and after", _text(" ".join(page.change)), _table(page.before_and_after))
    if page.tuning:
        yield from ("## The tuner's result", _block(page.tuning))
    if page.charts:
        yield from ("## Over time", *map(_chart, page.charts))
    if page.shares:
        bars = [f"{units.percent(share):>4} {'█' * round(_BAR * share):<{_BAR}} {name}" for name, share in page.shares]
        yield from ("## Where the time goes", _block(bars))
    yield from ("## Trials", _table(page.trials))


def files(session: Session, gaps: list[Gap]) -> dict[str, Callable[[Path], object]]:
    text = "\n\n".join(_paragraphs(page_of(session, gaps))) + "\n"
    return {"report.md": lambda path: path.write_text(text, encoding="utf-8")}
