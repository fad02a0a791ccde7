"""The page as one HTML file, without scripts, that fetches nothing."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator
from pathlib import Path

from dltui.analysis.findings import Finding
from dltui.model import units
from dltui.model.text import printable
from dltui.report.page import Chart, Page, Table, page_of
from dltui.report.predictions import gain_words, line_words
from dltui.session.gaps import Gap
from dltui.session.reading import Session

_WIDTH, _HEIGHT = 1000, 100
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --ink: #1a8f7c; --faint: #8882; --muted: #888; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; margin-bottom: 0; } h2 { font-size: 1.1rem; margin-top: 2rem; }
h1, p, pre { overflow-wrap: anywhere; } p { margin: .4rem 0; }
.muted, figcaption span, th { color: var(--muted); font-weight: normal; }
.finding { border-left: 4px solid #d98324; padding-left: 1rem; margin: 1rem 0; } .healthy { border-color: var(--ink); }
pre { background: var(--faint); padding: .5rem .8rem; white-space: pre-wrap; margin: .4rem 0; }
.wide { overflow-x: auto; } table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem 0 .25rem 1rem; text-align: right; white-space: nowrap; }
tr { border-bottom: 1px solid var(--faint); }
th:first-child, td:first-child { text-align: left; padding-left: 0; white-space: normal; }
figure { margin: 1rem 0; }
svg { display: block; width: 100%; height: 6rem; fill: var(--ink); background: var(--faint); }
.bar { background: var(--ink); height: .8rem; } td:has(.bar) { width: 20rem; }
</style>"""


def _text(text: str) -> str:
    return html.escape(printable(text))


def table_html(table: Table) -> str:
    rows = (("th", table.headers), *(("td", row) for row in table.rows))
    cells = ("".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row) for tag, row in rows)
    return f'<div class="wide"><table>{"".join(f"<tr>{row}</tr>" for row in cells)}</table></div>'


def _chart(chart: Chart) -> str:
    start, end = chart.points[0][0], chart.points[-1][1]
    top = max(value for *_, value in chart.points) or 1
    across, up = _WIDTH / max(end - start, 1e-9), _HEIGHT / top
    bars = "".join(
        f"M{(since - start) * across:.1f} {_HEIGHT}v{-value * up:.1f}H{(until - start) * across:.1f}V{_HEIGHT}z"
        for since, until, value in chart.points
    )
    caption = f"{chart.title} <span>up to {_text(chart.top)}, over {units.seconds(end - start)}</span>"
    picture = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" role="img"><path d="{bars}"/></svg>'
    return f"<figure><figcaption>{caption}</figcaption>{picture}</figure>"


def _share(name: str, share: float) -> str:
    bar = f'<div class="bar" style="width:{share:.1%}"></div>'
    return f"<tr><td>{_text(name)}</td><td>{_text(units.percent(share))}</td><td>{bar}</td></tr>"


def _finding(finding: Finding) -> Iterator[str]:
    style = "finding healthy" if finding.cause == "healthy" else "finding"
    yield f'<div class="{style}">'
    yield f"<p><b>{_text(finding.cause)}</b>: {_text(finding.evidence)}</p>"
    if finding.line:
        yield f"<pre>{_text(line_words(finding))}</pre>"
    advice = _text(finding.advice)
    if gain := gain_words(finding, names_the_setting=True):
        advice += f" <b>{_text(gain)}</b>"
    yield f"<p>{advice}</p></div>"


def _parts(page: Page) -> Iterator[str]:
    yield from (_HEAD, f"<title>{_text(page.title)}</title>", f"<h1>{_text(page.title)}</h1>")
    yield from (f"<p>{_text(line)}</p>" for line in page.subjects)
    yield f'<p class="muted">{_text(page.about)}</p>'
    if page.gaps:
        yield from ("<h2>Gaps</h2>", *(f"<p>{_text(gap)}</p>" for gap in page.gaps))
    yield "<h2>Verdict</h2>"
    for finding in page.findings:
        yield from _finding(finding)
    if page.undecided:
        yield f"<p>{_text(page.undecided)}</p>"
    if page.before_and_after:
        yield f"<h2>Before and after</h2><p>{_text(' '.join(page.change))}</p>{table_html(page.before_and_after)}"
    if page.tuning:
        yield "<h2>The tuner's result</h2><pre>{}</pre>".format("\n".join(map(_text, page.tuning)))
    if page.charts:
        yield from ("<h2>Over time</h2>", *map(_chart, page.charts))
    if page.shares:
        yield f"<h2>Where the time goes</h2><table>{''.join(_share(*each) for each in page.shares)}</table>"
    yield from ("<h2>Trials</h2>", table_html(page.trials), "</html>")


def notebook_html(page: Page) -> str:
    """The page in brief. It has no style, which would reach the whole notebook."""
    verdict = page.undecided
    if page.findings:
        verdict = f"{page.findings[0].evidence} {page.findings[0].advice}"
    text = " ".join([*page.gaps, verdict])
    heading = "<br>".join(map(_text, page.subjects or [page.title]))
    return f"<p><b>{heading}</b></p>{table_html(page.trials)}<p>{_text(text)}</p>"


def files(session: Session, gaps: list[Gap]) -> dict[str, Callable[[Path], object]]:
    text = "\n".join(_parts(page_of(session, gaps))) + "\n"
    return {"report.html": lambda path: path.write_text(text, encoding="utf-8")}
