"""The bars above and below the tabs."""

from __future__ import annotations

import functools
import re

from rich.console import Console
from rich.text import Text
from textual.geometry import Size

from dltui.analysis.findings import Finding
from dltui.model import units
from dltui.model.knobs import show_settings
from dltui.model.reading import Reading
from dltui.model.text import printable, script_of
from dltui.report.predictions import gain_words, line_words
from dltui.report.verdicts import WITHOUT_A_LOADER
from dltui.ui.canvas import Canvas, Tab, shown_tab
from dltui.ui.drawing.lines import Line, Span, first_fitting, joined, safe, shorten, spread, width_of, wrapped
from dltui.ui.snapshot import Snapshot

_NOTICE_S, _NO_LOADER_S = 8, 15
_CUT_AT_ONCE = 8
_WIDE = 72  # columns; a narrower screen leaves out the cores and the tabs' badges
_STATUS_WORDS = {"starting": "starting", "warming": "warming up"}
_ANSWER_ROLES = {"starved": "warn bold", "keeping_up": "good bold", "unclear": "muted", "stalled": "bad bold"}
CAUSE_ROLES = {"healthy": "good", "stalled": "bad", "failing_samples": "bad"}


def _attached_to(snapshot: Snapshot) -> list[Line]:
    """The level comes second, so that it shows however narrow the screen is."""
    focus, ranks = snapshot.focus, len({each.rank for each in snapshot.loaders})
    parts = [
        safe(shorten(script_of(snapshot.command.split()), 24), "text bold"),
        safe(snapshot.level or "attaching", "accent bold", "app.go_inside"),
        Span(f"pid {snapshot.attached}", "muted"),
    ]
    parts += [Span(f"rank {focus.row.rank} of {ranks}", "muted")] if focus and ranks > 1 else []
    parts += [safe(focus.row.loader, "muted")] if focus and focus.row.is_probed else []
    return [[part] for part in parts]


class TitleBar(Canvas):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        focus, right = snapshot.focus, self._state(snapshot, width)
        left = [Span(" dltui ", "background bold on accent"), Span(" ")]
        room = width - width_of(left) - width_of(right) - 1
        if snapshot.attached:
            left += joined(_attached_to(snapshot), room, " · ")
        elif focus:
            row = focus.row
            ranked = f"rank {row.rank} " if len({each.rank for each in snapshot.loaders}) > 1 else ""
            name = ranked + row.loader if snapshot.mode == "run" else row.source
            about = [row.kind, focus.detail] if snapshot.mode != "run" else [snapshot.command]
            if "reader" in row.knobs:  # it must always show
                name = f"{name} · {row.knobs['reader']} reader"
            name_span = Span(
                shorten(printable(name), room, keep_end=snapshot.mode != "run"), "text bold", "app.pick_dataset"
            )
            left += joined([[name_span], *([safe(part, "muted")] for part in about if part)], room, " · ")
        else:
            left.append(safe(snapshot.command, "text bold"))
        return [spread(left, right, width)]

    def _state(self, snapshot: Snapshot, width: int) -> Line:
        focus, playhead = snapshot.focus, self.dashboard.reader.playhead
        parts = [f"trial {focus.row.number}"] if focus else []
        if playhead:
            mark = Span(f"▸ replay {playhead.speed:g}x" if playhead.playing else "○ replay", "accent bold")
            parts.append(f"{units.clock(playhead.t)} of {units.clock(playhead.end)}")
        elif self.dashboard.paused:
            mark = Span("○ paused", "warn bold")
        elif not snapshot.running:
            mark = Span("○ ended", "muted bold")
        else:
            status = focus.row.status if focus else "starting"
            status = "stalled" if focus and focus.is_stalled else status
            role = "bad" if status in ("failed", "stalled") else "good" if status == "measuring" else "warn"
            mark = Span(f"● {snapshot.activity or (parts.pop() if parts else 'session')}", f"{role} bold")
            measured = status == "measuring"
            parts.append(units.clock(focus.row.seconds) if focus and measured else _STATUS_WORDS.get(status, status))
        if snapshot.machine and width >= _WIDE:
            parts.append(units.plural(focus.cores if focus else snapshot.machine.cores, "core"))
        return [mark, Span("".join(f" · {part}" for part in parts) + " ", "muted")]


@functools.lru_cache(8)
def _reading_lines(reading: Reading, width: int, height: int) -> list[str]:
    """Where the lines are too few, the longest clause is cut, so that each of them still shows."""
    clauses, console = [printable(each) for each in reading.clauses()], Console()
    for longest in range(width * height, 0, -_CUT_AT_ONCE):
        # Rich wraps by cells, of which a letter in a file's name may take two.
        lines = Text(" · ".join(shorten(each, longest) for each in clauses)).wrap(console, width)
        if len(lines) <= height:
            return [line.plain for line in lines]
    return [""]


class ReadingBar(Canvas):
    """What was read, decoded and passed over. It takes the lines that it needs, up to a quarter of the screen."""

    def fit_height(self, snapshot: Snapshot, screen: Size) -> None:
        """Between trials it stays as it is, so that the screen does not jump."""
        if snapshot.focus and snapshot.focus.reading.is_told:
            self.display = True
            self.styles.height = len(self.draw(snapshot, screen.width, max(1, screen.height // 4)))

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        if not (snapshot.focus and snapshot.focus.reading.is_told):
            return [[]]
        return [[Span(f" {line}", "muted")] for line in _reading_lines(snapshot.focus.reading, width - 1, height)]


def _troubles(tab: Tab, snapshot: Snapshot) -> str:
    if tab.TITLE != "Findings" or snapshot.focus is None:
        return ""
    return str(sum(each.cause != "healthy" for each in snapshot.focus.findings) or "")


class TabBar(Canvas):
    def __init__(self, tabs: list[Tab]) -> None:
        super().__init__("tabs")
        self._tabs = tabs

    def _titles(self, snapshot: Snapshot, gap: str, has_badges: bool, has_titles: bool) -> Line:
        """The shown tab is always spelled out. The arguments say how the others are."""
        current = shown_tab(self._tabs)
        line: Line = []
        for tab in self._tabs:
            action = f"app.show_tab({tab.KEY})"
            title = tab.TITLE
            if has_badges and (badge := tab.badge(snapshot) or _troubles(tab, snapshot)):
                title += f" ({badge})"
            if tab is current:
                opening, closing = "  " if self.dashboard.palette.blends else "[]"
                line.append(Span(f"{opening}{tab.KEY} ", "accent on surface", action))
                line.append(Span(title, "accent bold on surface", action))
                line.append(Span(closing, "accent on surface", action))
            else:
                line.append(Span(f" {tab.KEY} ", "muted", action))
                if has_titles:
                    line.append(Span(title + gap, "text", action))
        return line

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        line = self._titles(snapshot, " ", has_badges=width >= _WIDE, has_titles=True)
        if width_of(line) > width:
            line = self._titles(snapshot, "", has_badges=width >= _WIDE, has_titles=True)
        if width_of(line) > width:
            line = self._titles(snapshot, "", has_badges=False, has_titles=False)
        ends = [[safe(f"{snapshot.name} ", "muted")]]
        if snapshot.gaps:
            words = (f"▲ {units.plural(len(snapshot.gaps), 'gap')} ", "▲")
            marks = [[Span(each, "warn bold", "app.show_tab(6)")] for each in words]
            ends = [marks[0] + ends[0], *marks]
        fitting = [end for end in ends if width_of(line) + width_of(end) < width]
        return [spread(line, fitting[0], width) if fitting else line]


class AnswerBar(Canvas):
    """Whether the job waits for data, and what that costs."""

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        if not (snapshot.focus and (answer := snapshot.focus.answer)):
            return [[Span(" No loader has been seen yet.", "muted")]]
        headline = Span(f" {answer.headline}", _ANSWER_ROLES[answer.state])
        whole = [headline, Span(f": {answer.detail}." if answer.detail else ".", "text bold")]
        line = first_fitting(width, whole, [headline, Span(".")])
        return [[span._replace(action="app.show_tab(5)") for span in line]]


def _main_clause(sentence: str, if_cut: str) -> str:
    clause, *rest = re.split(r", (?:and|or|but|yet) |; ", re.sub(r" \([^()]*\)", "", sentence))
    return clause + if_cut * bool(rest)


def _brief(finding: Finding, width: int, height: int) -> str:
    """The advice and the line matter most, so the evidence gives way first. The Findings tab has it all."""
    first, advice = (re.split(r"(?<=\.) ", text)[0] for text in (finding.evidence, finding.advice))
    gain = f" Gain: {gain_words(finding)}." if gain_words(finding) else ""
    line = f"{line_words(finding)}  " * bool(finding.line)
    place = f"{finding.line}: " * bool(finding.line)
    texts = [f"{line}{finding.evidence} {finding.advice}{gain}", f"{line}{first} {advice}{gain}"]
    fact, cure = _main_clause(first, "."), _main_clause(advice, "…")
    texts += [f"{line}{fact} {advice}{gain}", f"{place}{first} {advice}{gain}", f"{place}{fact} {advice}{gain}"]
    texts += [f"{line}{fact} {cure}{gain}", f"{place}{fact} {advice}", f"{place}{fact} {cure}{gain}"]
    for text in texts:
        if len(wrapped(text, width)) <= height:
            return text
    return f"{shorten(printable(place + fact), width if height > 1 else width // 2)} {cure}{gain}"


class Verdict(Canvas):
    """The one thing that the user should know now."""

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        role, text = self.dashboard.message or self._verdict(snapshot, width - 4, height)
        lines = wrapped(text, width - 4, "text" if role == "muted" else "text bold")
        if len(lines) > height:
            lines[height - 1] = [safe(" ".join(line[0].text for line in lines[height - 1 :]), lines[0][0].role)]
        mark = Span({"good": " ● ", "muted": " ○ ", "bad": " ✗ "}.get(role, " ▲ "), f"{role} bold")
        shown = [[span._replace(action="app.show_tab(5)") for span in line] for line in lines[:height]]
        return [[Span("   ") if at else mark, *line] for at, line in enumerate(shown)] + [[]] * (height - len(shown))

    @staticmethod
    def _verdict(snapshot: Snapshot, width: int, height: int) -> tuple[str, str]:
        focus, notice = snapshot.focus, snapshot.notice
        if snapshot.share_read is not None and not snapshot.alert:
            return "muted", f"Reading the session, {snapshot.share_read:.0%}…"
        if snapshot.job_ended and not snapshot.replay_end:
            return "warn", f"The job (pid {snapshot.attached}) has ended. These are its last figures."
        if snapshot.command_ended and snapshot.exit_status is None and not snapshot.attached:
            return "bad", "The command has ended, and its exit status is unknown."
        if snapshot.alert and not snapshot.command_ended:
            return "bad", snapshot.alert
        if snapshot.exit_status is not None and not snapshot.replay_end:
            ending = f"The command has ended with status {snapshot.exit_status}."
            return ("bad", f"{ending} Its output is in the Log tab.") if snapshot.exit_status else ("good", ending)
        if focus and focus.row.error:
            return "bad", f"Trial {focus.row.number} failed: {focus.row.error}"
        is_over = snapshot.replay_end is not None and snapshot.t >= snapshot.replay_end
        if notice and snapshot.t - notice.t < _NOTICE_S and not (is_over and focus and focus.findings):
            return "bad" if notice.level == "error" else "warn", notice.text
        if focus is None and snapshot.attached:
            return "muted", "Attaching…"
        if focus is None:
            hint = f" {WITHOUT_A_LOADER}" * (snapshot.t > _NO_LOADER_S)
            return "muted", f"Waiting for the command to use a loader.{hint}" if snapshot.mode == "run" else "Starting."
        if focus.findings:
            leading = focus.findings[0]
            return CAUSE_ROLES.get(leading.cause, "warn"), _brief(leading, width, height)
        if focus.row.status in _STATUS_WORDS:
            return "muted", f"{focus.progress or _STATUS_WORDS[focus.row.status].capitalize()}…"
        return "muted", focus.undecided


def _hint(key: str, word: str, action: str = "") -> Line:
    return [Span(key, "accent bold", action), Span(f" {word}", "muted", action)]


class KeyBar(Canvas):
    def __init__(self, tabs: list[Tab]) -> None:
        super().__init__("keys")
        self._tabs = tabs

    def _hints(self, snapshot: Snapshot) -> list[Line]:
        """The keys that do something now, the most useful first."""
        focus, playhead = snapshot.focus, self.dashboard.reader.playhead
        hints = []
        if snapshot.can_change and focus and (finding := focus.applicable):
            hints.append(_hint("a", f"apply {show_settings(dict(finding.settings))}", "app.apply"))
        hints += [_hint(*each) for each in shown_tab(self._tabs).hints(snapshot)]
        if playhead:
            hints.append(_hint("space", "pause" if playhead.playing else "play", "app.pause"))
            hints += [_hint(", .", "seek"), _hint("- +", "speed")]
        elif snapshot.mode == "live":
            hints += [_hint("d", "dataset", "app.pick_dataset"), _hint("t", "tune", "app.tune")]
        elif snapshot.mode == "run" and snapshot.running:
            hints.append(_hint("t", "tune", "app.tune"))
        if focus and focus.row.estimate:
            hints.append(_hint("w", "what if", "app.what_if"))
        if snapshot.command_runs_here:
            hints.append(_hint("X", "stop job", "app.stop_job"))
        if len(snapshot.loaders) > 1:
            hints.append(_hint("[ ]", "loader", "app.step_loader(1)"))
        hints.append(_hint("e", "export", "app.export"))
        if not playhead:
            hints.append(_hint("space", "resume" if self.dashboard.paused else "pause", "app.pause"))
        return hints

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        hints = self._hints(snapshot)
        extra = [
            _hint("z", "zoom", "app.zoom"),
            _hint("T", "theme", "app.next_theme"),
            _hint(":", "commands", "app.command_palette"),
        ]
        last = joined([_hint("?", "help", "app.help"), _hint("q", "quit", "app.quit")], width)
        room = width - width_of(last) - 3
        shown = first_fitting(room, joined(hints + extra, 1000), joined(hints, room))
        return [[Span(" "), *shown, Span("  "), *last]]
