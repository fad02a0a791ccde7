"""The pieces of an HTML page that has no scripts and fetches nothing. Whatever text they are given stays text."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence

from dltui.model import units
from dltui.model.text import printable
from dltui.report.charts import Axis, Chart, Mark, Tick
from dltui.report.page import Share, Table

_WIDTH, _HEIGHT = 1000, 100
_MOST_NUMBERED = 9
_NUMBER_WIDTH = 0.035  # On a phone, an incident's number takes this share of the axis.
_LABEL_HALF_WIDTH = 0.1
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --ink: #1a8f7c; --alert: #b85c00; --faint: #8882; --muted: #666; }
@media (prefers-color-scheme: dark) { :root { --ink: #2fb5a0; --alert: #f0a04b; --muted: #aaa; } }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; line-height: 1.25; margin-bottom: .3rem; } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; }
h3 { font-size: 1rem; margin: 1rem 0 0; }
h1, h2, h3, p, pre, li, .bars { overflow-wrap: anywhere; } p { margin: .4rem 0; } li { margin: .3rem 0; }
ol { padding-left: 1.6rem; } li::marker { color: var(--alert); font-weight: bold; }
.muted, figcaption span, th { color: var(--muted); font-weight: normal; }
.lead { font-size: 1.2rem; font-weight: bold; margin-top: 1.2rem; }
.finding { border-left: 4px solid var(--alert); padding-left: 1rem; margin: 1rem 0; }
.healthy { border-color: var(--ink); }
pre { background: var(--faint); padding: .5rem .8rem; white-space: pre-wrap; margin: .4rem 0; }
.wide { overflow-x: auto; } table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem 0 .25rem 1rem; text-align: right; white-space: nowrap; }
tr { border-bottom: 1px solid var(--faint); }
th:first-child, td:first-child { text-align: left; padding-left: 0; white-space: normal; min-width: 9rem; }
.bars { width: 100%; } .bars td:last-child { width: 45%; } .bars td:first-child { min-width: 0; }
.bars small { display: block; color: var(--muted); font-family: ui-monospace, monospace; }
.bar { background: var(--ink); height: .8rem; min-width: 1px; }
figure { margin: 1.2rem 0; } .plot, .axis { position: relative; }
svg { display: block; width: 100%; height: 6rem; fill: var(--ink); background: var(--faint); }
.mark { position: absolute; top: 0; bottom: 0; min-width: 2px; border-top: 3px solid var(--alert);
  background: color-mix(in srgb, var(--alert) 25%, transparent); font: bold .75rem/1.2 system-ui, sans-serif; }
.mark b { position: absolute; padding: 0 .25rem; background: var(--alert); color: Canvas; }
.axis { height: 2.4rem; font-size: .75rem; line-height: 1.25; color: var(--muted); }
.axis div { position: absolute; height: .3rem; border-left: 1px solid var(--muted); }
.axis span { position: absolute; top: .35rem; white-space: nowrap; text-align: center; transform: translateX(-50%); }
.axis .first { text-align: left; transform: none; } .axis .last { text-align: right; transform: translateX(-100%); }
@media (max-width: 40rem) {
  body { margin: 1rem auto; } h1 { font-size: 1.15rem; }
  .crowded div:nth-child(even) span { display: none; } .bars td:last-child { width: 25%; }
}
</style>"""


def text(words: str) -> str:
    return html.escape(printable(words))


def document(title: str, parts: Iterable[str]) -> str:
    """A whole page under this heading. The parts are HTML."""
    return "\n".join([_HEAD, f"<title>{text(title)}</title>", f"<h1>{text(title)}</h1>", *parts, "</html>\n"])


def _row(cells: Iterable[str], tag: str = "td") -> str:
    """The cells are HTML."""
    inside = "".join(f"<{tag}>{cell}</{tag}>" for cell in cells)
    return f"<tr>{inside}</tr>"


def table(figures: Table) -> str:
    rows = [_row(map(text, figures.headers), "th"), *(_row(map(text, row)) for row in figures.rows)]
    return f'<div class="wide"><table>{"".join(rows)}</table></div>'


def bars(shares: Sequence[Share]) -> str:
    rows = []
    for each in shares:
        name = text(each.name)
        if each.line:
            name += f"<small>{text(each.line)}</small>"
        cells = [name, text(units.percent(each.share)), f'<div class="bar" style="width:{each.share:.1%}"></div>']
        if each.seconds is not None:
            cells.insert(1, units.seconds(each.seconds))
        rows.append(_row(cells))
    return f'<table class="bars">{"".join(rows)}</table>'


def _tick(tick: Tick, axis: Axis) -> str:
    share, style = axis.share(tick.t), ""
    if share < _LABEL_HALF_WIDTH:
        style = "first"
    elif share > 1 - _LABEL_HALF_WIDTH:
        style = "last"
    label = f'<span class="{style}">{text(tick.clock)}<br>{text(tick.step)}</span>'
    return f'<div style="left:{share:.2%}">{label}</div>'


def _marks(axis: Axis) -> str:
    """The costliest get their numbers, where there is room."""
    numbered: list[Mark] = []
    marks = []
    for mark in axis.marks:
        left, label = axis.share(mark.start), ""
        has_room = all(abs(axis.share(other.start) - left) >= _NUMBER_WIDTH for other in numbered)
        if has_room and mark.number <= _MOST_NUMBERED:
            numbered.append(mark)
            label = f"<b>{mark.number}</b>"
        place = f"left:{left:.2%};width:{axis.share(mark.end) - left:.2%}"
        marks.append(f'<div class="mark" style="{place}" title="{text(mark.words)}">{label}</div>')
    return "".join(marks)


def _outline(shown: Chart) -> str:
    """Points that touch are one shape, as a browser would draw seams between them."""
    path: list[str] = []
    reached = None
    for since, until, value in shown.points:
        left, right = (round(_WIDTH * shown.axis.share(t), 1) for t in (since, until))
        if left != reached:
            if path:
                path.append(f"V{_HEIGHT}z")
            path.append(f"M{left} {_HEIGHT}")
        path.append(f"V{_HEIGHT * (1 - value / (shown.top or 1)):.1f}H{right}")
        reached = right
    return "".join(path) + f"V{_HEIGHT}z"


def chart(shown: Chart) -> str:
    axis = shown.axis
    extent = f"from 0 to {shown.top_words}, over {units.seconds(axis.end - axis.start)}"
    picture = (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" role="img" aria-label="{text(shown.title)}">'
        f'<path d="{_outline(shown)}"/></svg>'
    )
    style = "axis crowded" if len(axis.ticks) > 3 else "axis"
    return (
        f"<figure><figcaption>{text(shown.title)} <span>{text(extent)}</span></figcaption>"
        f'<div class="plot">{picture}{_marks(axis)}</div>'
        f'<div class="{style}">{"".join(_tick(tick, axis) for tick in axis.ticks)}</div></figure>'
    )
