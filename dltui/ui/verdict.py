"""The verdict below the tabs, and how a finding is cut down to fit there."""

from __future__ import annotations

import re

from dltui.analysis.findings import Finding
from dltui.model.text import printable
from dltui.report.loop_lines import loading_words
from dltui.report.predictions import gain_words, line_words
from dltui.report.verdicts import WITHOUT_A_LOADER
from dltui.ui.canvas import Canvas
from dltui.ui.chrome import CAUSE_ROLES, STATUS_WORDS
from dltui.ui.drawing.lines import (
    Line,
    Span,
    clickable,
    padded,
    safe,
    shorten,
    wrapped,
)
from dltui.ui.snapshot import Snapshot

_NOTICE_S = 8
_NO_LOADER_S = 15
_BRACKETS = r"\((?:[^()]|\([^()]*\))*\)"
_CODE_OR_ASIDE = re.compile(rf"(?P<code>\S{_BRACKETS}| \([\d, ]+,[\d ]*\))| {_BRACKETS}")
"""A call's arguments and a tuple of numbers are code, which would be broken without them."""
_VERDICT_MARKS = {"good": " ● ", "muted": " ○ ", "bad": " ✗ "}


def _main_clause(sentence: str, if_cut: str) -> str:
    """The sentence up to its first conjunction, without its asides. It ends in `if_cut` if there was more."""
    clause, *rest = re.split(r", (?:and|or|but|yet) |; ", _CODE_OR_ASIDE.sub(r"\g<code>", sentence))
    if rest:
        return clause + if_cut
    return clause


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) ", text)[0]


def _brief(finding: Finding, width: int, height: int) -> str:
    """The advice and the line matter most, so the evidence gives way first. The Findings tab has it all."""
    evidence, advice = _first_sentence(finding.evidence), _first_sentence(finding.advice)
    fact, cure = _main_clause(evidence, "."), _main_clause(advice, "…")
    gain = line = place = ""
    if words := gain_words(finding):
        gain = f" {words}"
    if finding.line:
        line = f"{line_words(finding)}  "
        if not evidence.startswith(finding.line):
            place = f"{finding.line}: "
    texts = [
        f"{line}{finding.evidence} {finding.advice}{gain}",
        f"{line}{evidence} {advice}{gain}",
        f"{line}{fact} {advice}{gain}",
        f"{place}{evidence} {advice}{gain}",
        f"{place}{fact} {advice}{gain}",
        f"{line}{fact} {cure}{gain}",
        f"{place}{fact} {advice}",
        f"{place}{fact} {cure}{gain}",
    ]
    for text in texts:
        if len(wrapped(text, width)) <= height:
            return text
    room = width
    if height == 1:  # The advice then shares the line.
        room = width // 2
    return f"{shorten(printable(place + fact), room)} {cure}{gain}"


def _about_the_session(snapshot: Snapshot) -> tuple[str, str] | None:
    """The role and the text of news that comes before any finding, such as that the job has failed."""
    if snapshot.share_read is not None and not snapshot.alert:
        return "muted", f"Reading the session, {snapshot.share_read:.0%}…"
    if snapshot.command_ended and snapshot.exit_status is None and not snapshot.attached:
        return "bad", "The command has ended, and its exit status is unknown."
    if snapshot.alert and not (snapshot.command_ended or (snapshot.job_ended and not snapshot.replay_end)):
        return "bad", snapshot.alert
    if snapshot.exit_status and not snapshot.replay_end:
        return "bad", f"The command has ended with status {snapshot.exit_status}. Its output is in the Log tab."
    return None


def _ending(snapshot: Snapshot) -> str:
    """That the job has ended while it was being watched. The verdict on its run follows that."""
    if snapshot.replay_end:
        return ""
    if snapshot.job_ended:
        return f"The job (pid {snapshot.attached}) has ended."
    if snapshot.exit_status == 0:
        return "The command has ended with status 0."
    return ""


def _before_any_trial(snapshot: Snapshot) -> str:
    if snapshot.attached:
        return "Attaching…"
    if snapshot.mode != "run":
        return "Starting."
    waiting = "Waiting for the command to use a loader."
    if snapshot.seen_loop and snapshot.seen_loop["unread"] and snapshot.t > _NO_LOADER_S:
        return f"{waiting} {WITHOUT_A_LOADER} Stacks cannot be read: {snapshot.seen_loop['unread']}."
    if snapshot.t > _NO_LOADER_S:
        return f"{waiting} {WITHOUT_A_LOADER}"
    return waiting


def _verdict(snapshot: Snapshot, width: int, height: int) -> tuple[str, str]:
    """The role and the text of the verdict."""
    if news := _about_the_session(snapshot):
        return news
    focus, notice = snapshot.focus, snapshot.notice
    if ending := _ending(snapshot):
        if not (focus and focus.findings):
            return "good", ending
        leading = focus.findings[0]
        brief = _brief(leading, width - (len(ending) + height) // height, height)
        return CAUSE_ROLES.get(leading.cause, "warn"), f"{ending} {brief}"
    if focus and focus.row.error:
        return "bad", f"Trial {focus.row.number} failed: {focus.row.error}"
    is_over = snapshot.replay_end is not None and snapshot.t >= snapshot.replay_end
    if notice and snapshot.t - notice.t < _NOTICE_S and not (is_over and focus and focus.findings):
        if notice.level == "error":
            return "bad", notice.text
        return "warn", notice.text
    if snapshot.shown_loop and not (focus and focus.findings):
        return "muted", loading_words(snapshot.shown_loop)
    if focus is None:
        return "muted", _before_any_trial(snapshot)
    if focus.findings:
        leading = focus.findings[0]
        return CAUSE_ROLES.get(leading.cause, "warn"), _brief(leading, width, height)
    if focus.row.status in STATUS_WORDS:
        return "muted", f"{focus.progress or STATUS_WORDS[focus.row.status].capitalize()}…"
    return "muted", focus.undecided


class Verdict(Canvas):
    """The one thing that the user should know now."""

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        role, text = self.dashboard.message or _verdict(snapshot, width - 4, height)
        lines = wrapped(text, width - 4, "text" if role == "muted" else "text bold")
        if len(lines) > height:
            lines[height - 1] = [safe(" ".join(line[0].text for line in lines[height - 1 :]), lines[0][0].role)]
        margin = Span(_VERDICT_MARKS.get(role, " ▲ "), f"{role} bold")
        drawn = []
        for line in lines[:height]:
            drawn.append([margin, *clickable(line, "app.show_tab(5)")])
            margin = Span("   ")
        return padded(drawn, height)
