"""A comparison as one HTML or Markdown page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from dltui.report.charts import Chart
from dltui.report.comparing.words import PartRow, Told, span_words
from dltui.report.exports import html_parts, markdown_parts
from dltui.report.page import Table

_TITLE = "What changed from A to B"
_STYLE = """<style>
.sides, .differing { width: 100%; } .sides td { vertical-align: top; } .sides .pair { width: 30%; padding-top: .45rem; }
.sides small { display: block; color: var(--muted); overflow-wrap: anywhere; }
.sides .bar { height: .5rem; margin: 2px 0; } .sides .of-a { background: var(--muted); }
.lost, .slower { color: var(--alert); font-weight: bold; } .gained, .faster { color: var(--ink); font-weight: bold; }
.differing td, .differing th { text-align: left; white-space: normal; overflow-wrap: anywhere; vertical-align: top; }
@media (max-width: 40rem) { .sides .pair { display: none; } }
</style>"""


def _differing(told: Told) -> Table:
    return Table(["what", "A", "B"], list(map(list, told.differing)))


def _labelled(charts: Mapping[str, Chart]) -> list[Chart]:
    return [replace(chart, title=f"{label}: {chart.title}") for label, chart in charts.items()]


def _html_part(part: PartRow, longest_s: float) -> str:
    text = html_parts.text
    notes = "".join(f"<small>{text(each)}</small>" for each in (part.pace, *part.details) if each)
    bars = "".join(
        f'<div class="bar {side}" style="width:{seconds / longest_s:.1%}"></div>'
        for side, seconds in (("of-a", part.a_s), ("of-b", part.b_s))
    )
    direction = "lost" if part.b_s > part.a_s else "gained"
    return (
        f"<tr><td>{text(part.name)}{notes}</td><td>{span_words(part.a_s)}</td><td>{span_words(part.b_s)}</td>"
        f'<td class="{direction}">{part.change}</td><td class="pair">{bars}</td></tr>'
    )


def _html_paragraphs(*lines: str, style: str = "") -> list[str]:
    return [f'<p class="{style}">{html_parts.text(line)}</p>' for line in lines if line]


def _html(told: Told, charts: Mapping[str, Chart]) -> Iterator[str]:
    yield from _html_paragraphs(f"A is {told.names[0]}, and B is {told.names[1]}.", style="muted")
    yield from _html_paragraphs(told.headline, style=f"lead {told.verdict}")
    yield from _html_paragraphs(*told.remarks, *told.gaps)
    yield f"<h2>Where the time went, {html_parts.text(told.work)}</h2>"
    yield from _html_paragraphs(told.nothing_moved)
    yield '<table class="sides">'
    yield '<tr><th>part</th><th>A</th><th>B</th><th>in B</th><th class="pair">A above B</th></tr>'
    yield from (_html_part(part, told.longest_s) for part in told.parts)
    yield "</table><h2>What differed around the runs</h2>"
    if told.differing:
        yield f'<div class="differing">{html_parts.table(_differing(told))}</div>'
    yield from _html_paragraphs(told.nothing_differed)
    yield from _html_paragraphs(told.unknown, style="muted")
    if charts:
        yield from ("<h2>Over time</h2>", *map(html_parts.chart, _labelled(charts)))


def html_page(told: Told, charts: Mapping[str, Chart]) -> str:
    return html_parts.document(_TITLE, [_STYLE, *_html(told, charts)])


def _markdown(told: Told, charts: Mapping[str, Chart]) -> Iterator[str]:
    text = markdown_parts.text
    yield from (f"# {_TITLE}", text(f"A is {told.names[0]}, and B is {told.names[1]}."), f"**{text(told.headline)}**")
    yield from map(text, (*told.remarks, *told.gaps))
    yield from (f"## Where the time went, {text(told.work)}", told.nothing_moved)
    rows = [[part.name, span_words(part.a_s), span_words(part.b_s), part.change, part.pace] for part in told.parts]
    yield markdown_parts.table(Table(["part", "A", "B", "in B", "pace"], rows))
    yield "\n".join(f"- **{text(part.name)}**: {text(detail)}" for part in told.moved for detail in part.details)
    yield "## What differed around the runs"
    yield told.nothing_differed or markdown_parts.table(_differing(told))
    yield text(told.unknown)
    if charts:
        yield from ("## Over time", *map(markdown_parts.chart, _labelled(charts)))


def markdown_page(told: Told, charts: Mapping[str, Chart]) -> str:
    return "\n\n".join(filter(None, _markdown(told, charts))) + "\n"
