"""The page as Markdown."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from dltui.report.charts import Chart, charts_of
from dltui.report.confirmations import lead_in
from dltui.report.exports.contents import Contents, Writers
from dltui.report.exports.markdown_parts import bars, block, chart, table, text
from dltui.report.page import Diagnosis, Page, page_of
from dltui.report.predictions import advice_words, line_words
from dltui.report.run_words import MOST_INCIDENTS, after_the_incidents, place_words
from dltui.report.whole_run import RunVerdict, account_notes, incident_words


def _whole_run(page: Page, verdict: RunVerdict) -> Iterator[str]:
    yield f"**{text(str(verdict.answer))}**"
    if page.account:
        yield from ("## Where the job's time went", bars(page.account))
    yield text(f"{account_notes(verdict)} {verdict.coverage}".strip())
    yield "## Incidents"
    for number, incident in enumerate(verdict.incidents[:MOST_INCIDENTS], 1):
        yield f"{number}. {text(incident_words(incident, verdict.started))}"
        if incident.line:
            yield textwrap.indent(block([place_words(incident)]), " " * len(f"{number}. "))
    if rest := after_the_incidents(verdict):
        yield text(rest)


def _diagnosis(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.loader:
        yield f"### {text(diagnosis.loader)}"
    for finding in diagnosis.findings:
        yield f"**{text(finding.cause)}**: {text(finding.evidence)}"
        if finding.line:
            yield block([line_words(finding)])
        yield text(advice_words(finding))
        if finding.confirmation:
            yield from (text(lead_in(finding.confirmation)), block([finding.confirmation.line()]))
    if diagnosis.undecided:
        yield text(diagnosis.undecided)


def _paragraphs(page: Page, charts: list[Chart]) -> Iterator[str]:
    yield from (f"# {text(page.title)}", *map(text, page.subjects), text(page.about))
    if page.part:
        yield text(page.part)
    if page.verdict:
        yield from _whole_run(page, page.verdict)
        if page.verdict.incidents:  # The first chart shows where they lie.
            yield from map(chart, charts[:1])
            charts = charts[1:]
    if page.gaps:
        yield from ("## Gaps", *map(text, page.gaps))
    yield "## Verdict"
    for diagnosis in page.diagnoses:
        yield from _diagnosis(diagnosis)
    if page.before_and_after:
        yield from ("## Before and after", text(" ".join(page.change)), table(page.before_and_after))
    if page.tuning:
        yield from ("## The tuner's result", block(page.tuning))
    if charts:
        yield from ("## Over time", *map(chart, charts))
    if page.shares:
        yield from (f"## {text(page.shares_title)}", bars(page.shares))
    yield from ("## Trials", table(page.trials))


def files(contents: Contents) -> Writers:
    page = page_of(contents.session, contents.gaps)
    whole = "\n\n".join(_paragraphs(page, charts_of(page, contents.timeline))) + "\n"
    return {"report.md": lambda path: path.write_text(whole, encoding="utf-8")}
