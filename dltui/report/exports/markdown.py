"""The page as Markdown."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.report.charts import Chart, charts_of
from dltui.report.exports.contents import Contents, Writers
from dltui.report.exports.markdown_parts import bars, block, chart, table, text
from dltui.report.page import Page, page_of
from dltui.report.predictions import advice_words, line_words


def _paragraphs(page: Page, charts: list[Chart]) -> Iterator[str]:
    yield from (f"# {text(page.title)}", *map(text, page.subjects), text(page.about))
    if page.gaps:
        yield from ("## Gaps", *map(text, page.gaps))
    yield "## Verdict"
    for finding in page.findings:
        yield f"**{text(finding.cause)}**: {text(finding.evidence)}"
        if finding.line:
            yield block([line_words(finding)])
        yield text(advice_words(finding))
    if page.undecided:
        yield text(page.undecided)
    if page.before_and_after:
        yield from ("## Before and after", text(" ".join(page.change)), table(page.before_and_after))
    if page.tuning:
        yield from ("## The tuner's result", block(page.tuning))
    if charts:
        yield from ("## Over time", *map(chart, charts))
    if page.shares:
        yield from ("## Where the time goes", bars(page.shares))
    yield from ("## Trials", table(page.trials))


def files(contents: Contents) -> Writers:
    page = page_of(contents.session, contents.gaps)
    whole = "\n\n".join(_paragraphs(page, charts_of(page, contents.timeline))) + "\n"
    return {"report.md": lambda path: path.write_text(whole, encoding="utf-8")}
