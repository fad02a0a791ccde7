"""The verdict on a whole run as sentences, for the exports."""

from __future__ import annotations

from dltui.analysis.run import Incident, Part
from dltui.model import units
from dltui.report.confirmations import confirmation_words
from dltui.report.predictions import advice_words, line_words
from dltui.report.whole_run import RunVerdict, account_notes, account_words, incident_words
from dltui.session.history import part_of
from dltui.session.reading import Session

MOST_INCIDENTS = 20


def place_words(found: Incident | Part) -> str:
    return "  ".join(filter(None, (found.line, found.code)))


def part_words(session: Session) -> str:
    """Which part of the session was read. It is empty for the whole."""
    if session.span is None:
        return ""
    from_s, to_s = part_of(session)
    return f"This is only the part of the session from {units.clock(from_s)} to {units.clock(to_s)}."


def after_the_incidents(verdict: RunVerdict) -> str:
    """What their list leaves unsaid."""
    if more := verdict.incidents[MOST_INCIDENTS:]:
        lost = units.seconds(sum(each.lost_s for each in more))
        return f"The CSV export has {units.plural(len(more), 'more incident')}, which lost {lost}. {verdict.unsearched}"
    if verdict.incidents or verdict.unsearched:
        return verdict.unsearched
    return "No incident was found."


def verdict_lines(verdict: RunVerdict) -> list[str]:
    """All of it, for a format that has only room for plain text."""
    lines = [str(verdict.answer)]
    if verdict.account:
        lines.append(f"The job's time: {account_words(verdict.account)}.")
    lines += [account_notes(verdict), verdict.coverage]
    for incident in verdict.incidents[:MOST_INCIDENTS]:
        lines.append(f"{incident_words(incident, verdict.started)} {place_words(incident)}")
    lines.append(after_the_incidents(verdict))
    for finding in verdict.findings:
        lines += [f"{finding.cause}: {finding.evidence}", line_words(finding), advice_words(finding)]
        lines.append(confirmation_words(finding))
    lines.append(verdict.undecided)
    return [line.strip() for line in lines if line]
