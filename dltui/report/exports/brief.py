"""One page of Markdown from which someone who has not seen the run can make the edit, and verify it.

Every list is cut, so that a week's run on many ranks is no longer than a minute's.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from dltui.analysis.findings import Finding
from dltui.analysis.findings.confirming import Confirm, Confirmation, confirmation_of
from dltui.analysis.findings.evidence import Evidence
from dltui.model import units
from dltui.report.confirmations import lead_in
from dltui.report.exports import brief_context
from dltui.report.exports.brief_context import clipped, said
from dltui.report.exports.contents import Contents, Writers
from dltui.report.exports.markdown_parts import block, code
from dltui.report.page import Page, page_of
from dltui.report.predictions import advice_words
from dltui.report.whole_run import RunVerdict, account_notes, account_words, incident_words
from dltui.session.reading import Entry

_MOST_FINDINGS = 3
_MOST_INCIDENTS = 2
_MOST_PARTS = 5
_MOST_LINES = 8
_LEAST_PART = 0.02
_LONGEST_TITLE = 200
_LONGEST_CODE = 240
_SITES = {"made": "made at", "loads": "loads at", "collates": "collates at", "iterated": "iterated at"}
_STATUSES = (
    "Run both in the job's folder and environment. The first prints the second with its SESSION. That says how much "
    "faster the loader is, and exits with 0 if the batches compared are identical, 3 if they differ and 4 if unclear."
)


def _at(line: str | None) -> str:
    return f" at {code(line)}" if line else ""


def _findings_of(page: Page) -> list[Finding]:
    """Each once, the main loader's first. That another loader is healthy is no news."""
    main, *others = page.diagnoses
    found = [*main.findings, *(each for other in others for each in other.findings if each.cause != "healthy")]
    distinct: dict[tuple[str, str], Finding] = {}
    for finding in found:
        distinct.setdefault((finding.cause, finding.line or finding.where), finding)
    return list(distinct.values())


def _whole_run(verdict: RunVerdict) -> Iterator[str]:
    if verdict.account:
        yield f"- The job's time: {said(account_words(verdict.account))}. {said(account_notes(verdict))}".rstrip()
    for incident in verdict.incidents[:_MOST_INCIDENTS]:
        place = f" See {code(incident.line)}." if incident.line else ""
        yield f"- {said(incident_words(incident, verdict.started))}{place}"
    if more := verdict.incidents[_MOST_INCIDENTS:]:
        lost = units.seconds(sum(each.lost_s for each in more))
        yield f"- {units.plural(len(more), 'smaller incident')} lost {lost}."


def _costliest_parts(facts: Evidence) -> Iterator[str]:
    for part in sorted(facts.parts, key=lambda each: -each.share)[:_MOST_PARTS]:
        if (share := facts.charted(part.share)) >= _LEAST_PART:
            place = "" if part.name == part.line else _at(part.line)
            yield f"{said(part.name)} {units.percent(share)}{place}"


def _verdict(page: Page) -> Iterator[str]:
    yield "## Verdict"
    if page.verdict:
        yield f"**{said(str(page.verdict.answer))}**"
        yield from _whole_run(page.verdict)
    yield f"- {brief_context.figures(page.focus)}"
    if parts := list(_costliest_parts(Evidence(page.focus, page.job))):
        yield f"- Where the time goes in loading: {', '.join(parts)}."
    if status := page.focus.node.exit_status:
        ending = f"with status {status}" if status > 0 else f"by signal {-status}"
        yield f"- The command ended {ending}."


def _entry_of(finding: Finding, page: Page) -> Entry:
    return next((each for each in page.job.entries if each.number == finding.trial), page.focus)


def _findings(findings: Sequence[Finding], page: Page) -> Iterator[str]:
    yield "## Findings"
    if undecided := page.diagnoses[0].undecided:
        yield f"- {said(undecided)}"
    for number, finding in enumerate(findings[:_MOST_FINDINGS], 1):
        loader, whose = _entry_of(finding, page).trial.loader, ""
        if loader != page.focus.trial.loader and loader not in finding.evidence:
            whose = f" in {said(loader)}"
        yield f"{number}. **{said(finding.cause)}**{whose}{_at(finding.line)}: {said(finding.evidence)}"
        yield f"   - Advice: {said(advice_words(finding))}"
    if more := findings[_MOST_FINDINGS:]:
        causes = ", ".join(dict.fromkeys(each.cause for each in more))
        yield f"{_MOST_FINDINGS + 1}. Also found, and given in full by `--format markdown`: {said(causes)}."


def _loader(page: Page) -> Iterator[str]:
    trial = page.focus.trial
    if sites := [f"{words} {code(trial.sites[name])}" for name, words in _SITES.items() if name in trial.sites]:
        yield f"- The loader: {', '.join(sites)}."
    yield from (f"- Reads: {said(line)}" for line in page.subjects[:1])
    yield from brief_context.settings(page.focus, page.job)


def _source(lines_so_far: Sequence[str], entries: Sequence[Entry]) -> list[str]:
    """Each line that the page names, as `grep -n` would show it. Those named first come first."""
    words = "\n".join(lines_so_far).replace("\\", "")
    named: dict[str, tuple[int, str]] = {}
    for trial in (entry.trial for entry in entries):
        for line, source in trial.code.items():
            if found := re.search(rf"(?<![\w./-]){re.escape(line)}(?!\d)", words):
                file, _, number = line.rpartition(":")
                place = f"{trial.paths.get(line, file)}:{number}"
                named.setdefault(line, (found.start(), f"{place}: {clipped(source, _LONGEST_CODE)}"))
    return [shown for _, shown in sorted(named.values())[:_MOST_LINES]]


def _commands(confirmation: Confirmation) -> Iterator[str]:
    yield said(lead_in(confirmation))
    if confirmation.way is Confirm.SAME_BATCHES:
        before, after = confirmation.line(), confirmation.line("--against", "SESSION")
        yield from (block([before, "# That names the SESSION. Now make the edit.", after]), _STATUSES)
    else:
        yield block([confirmation.line()])


def _verifying(findings: Sequence[Finding], page: Page, session_name: str) -> Iterator[str]:
    yield "## Verifying a cure"
    numbers: dict[Confirmation, list[str]] = {}
    for number, finding in enumerate(findings[:_MOST_FINDINGS], 1):
        if finding.confirmation:
            numbers.setdefault(finding.confirmation, []).append(str(number))
    # A baseline has to be recorded before any edit.
    for confirmation in sorted(numbers, key=lambda each: each.way is not Confirm.SAME_BATCHES):
        first, *rest = _commands(confirmation)
        if len(findings) > 1:
            first = f"For finding {' and '.join(numbers[confirmation])}. {first}"
        yield from (first, *rest)
    if numbers:
        return
    if of_any_edit := confirmation_of(Confirm.SAME_BATCHES, page.focus, page.job):
        yield f"No finding has a cure to verify. For an edit of your own: {code(of_any_edit.line())}"
    else:
        comparing = code(f"dltui compare {session_name} NEW_SESSION")
        yield f"This session has no training command. Measure again after the edit, and compare the speed: {comparing}."
        yield "For a script that uses this loader, `dltui verify -- COMMAND` compares the batches too."


def _sections(contents: Contents) -> list[list[str]]:
    page = page_of(contents.session, contents.gaps)
    findings = _findings_of(page)
    verdict = list(_verdict(page))
    found = list(_findings(findings, page))
    loader = list(_loader(page))
    entries = [page.focus, *(_entry_of(finding, page) for finding in findings[:_MOST_FINDINGS])]
    if source := _source([*found, *loader, *verdict], entries):
        loader.append(block(source))
    return [
        [f"# dltui brief: {code(clipped(page.title, _LONGEST_TITLE))}", f"{brief_context.about(contents)} {page.part}"],
        verdict,
        found,
        ["## The code and its settings", *loader],
        ["## What was tried", *brief_context.tried(page)],
        ["## What was not measured", *brief_context.not_measured(page)],
        ["## Versions and machine", *brief_context.surroundings(page.focus, contents.session.nodes)],
        list(_verifying(findings, page, contents.session.folder.name)),
    ]


def files(contents: Contents) -> Writers:
    whole = "\n\n".join("\n".join(map(str.rstrip, lines)) for lines in _sections(contents)) + "\n"
    return {"brief.md": lambda path: path.write_text(whole, encoding="utf-8")}
