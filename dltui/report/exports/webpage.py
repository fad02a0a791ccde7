"""The page as one HTML file."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings import Finding
from dltui.analysis.run import Incident
from dltui.report.charts import Chart, charts_of
from dltui.report.confirmations import lead_in
from dltui.report.exports.contents import Contents, Writers
from dltui.report.exports.html_parts import bars, chart, document, table, text
from dltui.report.page import Diagnosis, Page, page_of
from dltui.report.predictions import gain_words, line_words
from dltui.report.run_words import MOST_INCIDENTS, after_the_incidents, place_words
from dltui.report.whole_run import RunVerdict, account_notes, incident_words


def _finding(finding: Finding) -> Iterator[str]:
    style = "finding healthy" if finding.cause == "healthy" else "finding"
    yield f'<div class="{style}">'
    yield f"<p><b>{text(finding.cause)}</b>: {text(finding.evidence)}</p>"
    if finding.line:
        yield f"<pre>{text(line_words(finding))}</pre>"
    advice = text(finding.advice)
    if gain := gain_words(finding, names_the_setting=True):
        advice += f" <b>{text(gain)}</b>"
    yield f"<p>{advice}</p>"
    if finding.confirmation:
        yield f"<p>{text(lead_in(finding.confirmation))}</p><pre>{text(finding.confirmation.line())}</pre>"
    yield "</div>"


def _diagnosis(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.loader:
        yield f"<h3>{text(diagnosis.loader)}</h3>"
    for finding in diagnosis.findings:
        yield from _finding(finding)
    if diagnosis.undecided:
        yield f"<p>{text(diagnosis.undecided)}</p>"


def _incident(incident: Incident, started: float) -> str:
    place = ""
    if incident.line:
        place = f"<pre>{text(place_words(incident))}</pre>"
    return f"<li>{text(incident_words(incident, started))}{place}</li>"


def _whole_run(page: Page, verdict: RunVerdict) -> Iterator[str]:
    yield f'<p class="lead">{text(str(verdict.answer))}</p>'
    if page.account:
        yield from ("<h2>Where the job's time went</h2>", bars(page.account))
    yield f"<p>{text(account_notes(verdict))} {text(verdict.coverage)}</p><h2>Incidents</h2>"
    if shown := verdict.incidents[:MOST_INCIDENTS]:
        yield f"<ol>{''.join(_incident(incident, verdict.started) for incident in shown)}</ol>"
    if rest := after_the_incidents(verdict):
        yield f"<p>{text(rest)}</p>"


def _parts(page: Page, charts: list[Chart]) -> Iterator[str]:
    yield from (f"<p>{text(line)}</p>" for line in page.subjects)
    yield f'<p class="muted">{text(page.about)}</p>'
    if page.part:
        yield f"<p>{text(page.part)}</p>"
    if page.verdict:
        yield from _whole_run(page, page.verdict)
        if page.verdict.incidents:  # The first chart shows where they lie.
            yield from map(chart, charts[:1])
            charts = charts[1:]
    if page.gaps:
        yield from ("<h2>Gaps</h2>", *(f"<p>{text(gap)}</p>" for gap in page.gaps))
    yield "<h2>Verdict</h2>"
    for diagnosis in page.diagnoses:
        yield from _diagnosis(diagnosis)
    if page.before_and_after:
        yield f"<h2>Before and after</h2><p>{text(' '.join(page.change))}</p>{table(page.before_and_after)}"
    if page.tuning:
        yield "<h2>The tuner's result</h2><pre>{}</pre>".format("\n".join(map(text, page.tuning)))
    if charts:
        yield from ("<h2>Over time</h2>", *map(chart, charts))
    if page.shares:
        yield from (f"<h2>{text(page.shares_title)}</h2>", bars(page.shares))
    yield from ("<h2>Trials</h2>", table(page.trials))


def notebook_html(page: Page) -> str:
    """The page in brief. It has no style, which would reach the whole notebook."""
    main = page.diagnoses[0]
    verdict = main.undecided
    if main.findings:
        verdict = f"{main.findings[0].evidence} {main.findings[0].advice}"
    heading = "<br>".join(map(text, page.subjects or [page.title]))
    return f"<p><b>{heading}</b></p>{table(page.trials)}<p>{text(' '.join([*page.gaps, verdict]))}</p>"


def files(contents: Contents) -> Writers:
    page = page_of(contents.session, contents.gaps)
    whole = document(page.title, _parts(page, charts_of(page, contents.timeline)))
    return {"report.html": lambda path: path.write_text(whole, encoding="utf-8")}
