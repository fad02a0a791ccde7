"""The fifth tab: what holds the loader back, the evidence for it, and what to do."""

from __future__ import annotations

from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from dltui.analysis.findings import Finding
from dltui.analysis.findings.charts import Bars, Chart, Curve
from dltui.analysis.findings.confirming import Confirmation
from dltui.analysis.findings.evidence import Evidence
from dltui.model.knobs import show_settings
from dltui.report.confirmations import lead_in
from dltui.report.predictions import gain_words, line_words
from dltui.ui.canvas import Tab
from dltui.ui.chrome import CAUSE_ROLES
from dltui.ui.drawing import charts
from dltui.ui.drawing.lines import Line, Span, cells, fit, heading, safe, spread, width_of, wrapped
from dltui.ui.evidence import background_of, chart_of
from dltui.ui.snapshot import Focus, Snapshot
from dltui.ui.tab_data import Subject, TabData
from dltui.ui.tabs import incidents

_WIDEST = 100
_SIDE_BY_SIDE = 116
_LEADING_INCIDENTS = 3
_INDENT = "   "
_CONTINUED = " \\"
_MOST_COMMAND_ROWS = 4
_TUNERS_GAINS = "These gains were measured during tuning. The Trials tab compares whole trials, and may differ."


class _Charts(NamedTuple):
    of_findings: tuple[Chart | None, ...] = ()
    background: tuple[Chart, ...] = ()


def _charts(subject: Subject) -> _Charts:
    entry, job = subject.judged, subject.job
    drawn = []
    for finding in subject.findings:
        about = entry
        if finding.trial and finding.trial <= len(job.entries):
            about = job.entries[finding.trial - 1]
        drawn.append(chart_of(Evidence(about, job), finding))
    return _Charts(tuple(drawn), background_of(Evidence(entry, job)))


_CHARTS = TabData(_charts, empty=_Charts())


def _bars(chart: Bars, width: int) -> list[Line]:
    labels = min(max((cells(bar.label) for bar in chart.bars), default=0), width // 2)
    figures = max((len(bar.text) for bar in chart.bars), default=0)
    top = chart.top or max((bar.value for bar in chart.bars), default=0) or 1
    lines: list[Line] = []
    for bar in chart.bars:
        style, colour = ("text bold", "warn") if bar.is_at_fault else ("text", "accent")
        gauge = charts.gauge(bar.value / top, width - labels - figures - 2, colour)
        lines.append([*fit([safe(bar.label, style)], labels), Span(f" {bar.text:>{figures}} ", style), *gauge])
    return lines


def _chart(chart: Chart, width: int, height: int) -> list[Line]:
    if isinstance(chart, Curve):
        body = charts.scatter(
            [(x - chart.points[0][0], y) for x, y in chart.points], width, height, "warn", chart.label
        )
    else:
        body = _bars(chart, width)
    return [[Span(chart.title, "muted")], *body]


def _rows_of(confirmation: Confirmation, width: int) -> list[str]:
    """The command, broken as a shell would take it. It is empty if it does not fit."""
    room, rows = width - len(_CONTINUED), list[str]()
    for piece in confirmation.pieces():
        if rows and cells(f"{rows[-1]} {piece}") <= room:
            rows[-1] += f" {piece}"
        else:
            rows.append(piece)
    if len(rows) > _MOST_COMMAND_ROWS or max(map(cells, rows)) > room:
        return []
    return [*(row + _CONTINUED for row in rows[:-1]), rows[-1]]


def _command(confirmation: Confirmation | None, width: int) -> list[Line]:
    """Draws the command that confirms a cure.

    If room is short, the folder moves into the words. If it is still short, the job's command is left to the user.
    """
    if confirmation is None:
        return []
    words, rows = lead_in(confirmation), _rows_of(confirmation, width)
    if not rows and (rows := _rows_of(replace(confirmation, folder=""), width)):
        words = f"{words.removesuffix(':')}, in {confirmation.folder}:"
    if not rows:
        shortened = replace(confirmation, words=(), folder="")
        return wrapped(lead_in(shortened), width, "muted") + wrapped(shortened.line(), width)
    return [*wrapped(words, width, "muted"), *([safe(row, "text")] for row in rows)]


def _what_to_do(finding: Finding, place: int, width: int, can_apply: bool, has_the_key: bool) -> list[Line]:
    lines = wrapped(finding.advice, width, "accent")
    if finding.withheld:
        lines += wrapped(f"No prediction: {finding.withheld}.", width, "muted")
    if finding.settings and can_apply:
        action = f"app.apply({place})"
        key = Span(" a " if has_the_key else " click ", "background bold on accent", action)
        lines.append([key, Span(f" applies {show_settings(dict(finding.settings))}", "text bold", action)])
    return lines


def _title(finding: Finding, place: int, width: int) -> list[Line]:
    """The gain goes below the name if the two do not fit side by side."""
    name = [Span(f"{place + 1}  {finding.cause}", f"{CAUSE_ROLES.get(finding.cause, 'warn')} bold")]
    if finding.where != finding.cause:
        name.append(safe(f"  in {finding.where}", "muted"))
    is_clear = finding.predicted_interval is not None and finding.predicted_interval[0] >= 0.005
    gain = Span(gain_words(finding).removesuffix("."), "good" if is_clear else "muted")
    if gain.text and width_of([*name, Span(_INDENT), gain]) > width:
        return [name, [Span(_INDENT), gain]]
    return [spread(name, [gain], width)]


def _findings(focus: Focus, drawn: _Charts, width: int, can_apply: bool) -> list[Line]:
    lines: list[Line] = []
    is_wide = width >= _SIDE_BY_SIDE
    if is_wide:
        words_width = min(width // 2, _WIDEST)
    else:
        words_width = min(width - len(_INDENT), _WIDEST)
    for place, finding in enumerate(focus.findings):
        if place:
            lines.append([])
        lines += _title(finding, place, width)
        body = wrapped(finding.evidence, words_width)
        if finding.line:
            body += wrapped(line_words(finding), words_width, "text bold")
        body += _what_to_do(finding, place, words_width, can_apply, finding is focus.applicable)
        chart = drawn.of_findings[place] if place < len(drawn.of_findings) else None
        if chart and is_wide:
            beside = _chart(chart, width - words_width - 2 * len(_INDENT), 8)
            body = [[*fit(a, words_width + len(_INDENT)), *b] for a, b in zip_longest(body, beside, fillvalue=Line())]
        body += _command(finding.confirmation, width - len(_INDENT))
        if chart and not is_wide:
            body += [[], *_chart(chart, words_width, 5)]
        lines += [[Span(_INDENT), *line] for line in body]
    return lines


def _background(drawn: _Charts, width: int) -> list[Line]:
    """The other measurements, for a screen with room to spare."""
    shown, own_width = {chart.title for chart in drawn.of_findings if chart}, min(width - len(_INDENT), _WIDEST)
    others = [[[], *_chart(chart, own_width, 5)] for chart in drawn.background if chart.title not in shown]
    lines = [[Span(_INDENT), *line] for chart in others for line in chart]
    if not lines:
        return []
    return heading("Also measured") + lines[1:]


def _leading(snapshot: Snapshot, focus: Focus, width: int) -> list[Line]:
    """The costliest incidents, and then what the findings are about."""
    span = [Span(f"Over the {snapshot.judged_span}", "text bold")]
    if focus.judged_since is not None:
        span.append(Span(f"  since {snapshot.moments.clock(focus.judged_since)}", "muted"))
    if not snapshot.incidents:
        return [span]
    title = [Span("Incidents", "text bold"), Span("  by time lost", "muted")]
    if len(snapshot.incidents) > _LEADING_INCIDENTS:
        title.append(Span(f"; {len(snapshot.incidents) - _LEADING_INCIDENTS:,} more follow the findings", "muted"))
    return [title, *incidents.in_full(snapshot, snapshot.incidents[:_LEADING_INCIDENTS], width), [], span]


class Findings(Tab):
    KEY = 5
    TITLE = "Findings"
    ABOUT = "Incidents, what holds the loader back, the evidence, and what to do"
    DATA = _CHARTS

    def badge(self, snapshot: Snapshot) -> str:
        if snapshot.focus is None:
            return ""
        troubles = sum(each.cause != "healthy" for each in snapshot.focus.findings)
        return str(troubles) if troubles else ""

    def content(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        focus = snapshot.focus
        if focus is None:
            return [[Span("Nothing has been measured yet.", "muted")]]
        drawn = _CHARTS.of(snapshot)
        lines = _leading(snapshot, focus, width)
        lines += _findings(focus, drawn, width, snapshot.can_change) or wrapped(focus.undecided, width, "muted")
        background, width = _background(drawn, width), min(width, _WIDEST)
        if smaller := snapshot.incidents[_LEADING_INCIDENTS:]:
            lines += heading("Smaller incidents") + incidents.in_full(snapshot, smaller, width)
        if snapshot.run.unsearched:
            lines += [[], *wrapped(snapshot.run.unsearched, width, "muted")]
        if snapshot.tuning and snapshot.tuning.get("report"):
            lines += heading("The tuner's result")
            for text in map(str, snapshot.tuning["report"]):
                lines += wrapped(text.lstrip(), width, indent=_INDENT + text.removesuffix(text.lstrip()))
            if snapshot.mode == "run" and any(row.gain for row in snapshot.trials):
                lines += wrapped(_TUNERS_GAINS, width, "muted", _INDENT)
        if focus.failures:
            lines += heading("Failed samples")
            lines += [line for failure in focus.failures for line in wrapped(str(failure), width, "muted", _INDENT)]
        for whose, stack in focus.stacks.items():
            lines += heading(f"Where {safe(whose).text} stands") + [[safe(_INDENT + each, "muted")] for each in stack]
        if len(lines) + len(background) <= height:
            lines += background
        return lines
