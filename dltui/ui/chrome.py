"""The bars above and below the tabs."""

from __future__ import annotations

import functools

from rich.console import Console
from rich.text import Text
from textual.geometry import Size

from dltui.model import units
from dltui.model.knobs import show_settings
from dltui.model.reading import Reading
from dltui.model.text import printable, script_of
from dltui.report.containers import name_of
from dltui.report.loop_lines import loop_headline
from dltui.ui.canvas import Canvas, Tab, shown_tab
from dltui.ui.drawing.lines import (
    Line,
    Span,
    clickable,
    first_fitting,
    joined,
    key_hint,
    safe,
    shorten,
    spread,
    width_of,
)
from dltui.ui.snapshot import Focus, Snapshot

_CUT_AT_ONCE = 8
_WIDE = 72  # columns; a narrower screen leaves out the cores and the tabs' badges
STATUS_WORDS = {"starting": "starting", "warming": "warming up"}
_STATUS_ROLES = {"measuring": "good", "failed": "bad", "stalled": "bad"}
_ANSWER_ROLES = {"starved": "warn bold", "keeping_up": "good bold", "unclear": "muted", "stalled": "bad bold"}
CAUSE_ROLES = {"healthy": "good", "stalled": "bad", "failing_samples": "bad"}


def _attached_to(snapshot: Snapshot) -> list[Line]:
    """The title's parts for an attached job. The level comes second, so that it shows however narrow the screen is."""
    focus = snapshot.focus
    process = f"pid {snapshot.attached}"
    if focus and snapshot.has_several_hosts:
        process += f" on {focus.row.host}"
    parts = [
        safe(shorten(script_of(snapshot.command.split()), 24), "text bold"),
        safe(snapshot.level or "attaching", "accent bold", "app.go_inside"),
        safe(process, "muted"),
    ]
    if snapshot.machine and snapshot.machine.in_container:
        parts.insert(2, safe(f"in {name_of(snapshot.machine.container_id)}", "muted"))
    if focus and snapshot.ranks > 1:
        parts.append(Span(f"rank {focus.row.rank} of {snapshot.ranks}", "muted"))
    if focus and focus.row.is_probed:
        parts.append(safe(focus.row.loader, "muted"))
    return [[part] for part in parts]


def _measuring(snapshot: Snapshot, focus: Focus, width: int) -> list[Line]:
    """The title's parts for a loader or a dataset: its name, and then what else is known of it."""
    row, is_a_job = focus.row, snapshot.mode == "run"
    if is_a_job:
        name, about = row.loader, [snapshot.command]
        if snapshot.ranks > 1:
            name = f"rank {row.rank} {name}"
    else:
        name, about = row.source, [row.kind, focus.detail]
    if "reader" in row.knobs:  # It is part of the name, so that it always shows.
        name = f"{name} · {row.knobs['reader']} reader"
    name = shorten(printable(name), width, keep_end=not is_a_job)
    return [[Span(name, "text bold", "app.pick_dataset")], *([safe(part, "muted")] for part in about if part)]


def _status(focus: Focus | None) -> str:
    if focus is None:
        return "starting"
    if focus.is_stalled:
        return "stalled"
    return focus.row.status


class TitleBar(Canvas):
    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        left = [Span(" dltui ", "background bold on accent"), Span(" ")]
        right = self._state(snapshot, width)
        room = width - width_of(left) - width_of(right) - 1
        if snapshot.attached:
            left += joined(_attached_to(snapshot), room, " · ")
        elif snapshot.focus:
            left += joined(_measuring(snapshot, snapshot.focus, room), room, " · ")
        else:
            left.append(safe(snapshot.command, "text bold"))
        return [spread(left, right, width)]

    def _state(self, snapshot: Snapshot, width: int) -> Line:
        focus, playhead = snapshot.focus, self.dashboard.reader.playhead
        parts = []
        if focus:
            parts.append(f"trial {focus.row.number}")
        if playhead:
            word, role = ("replay", "accent bold") if self.dashboard.reader.is_replay else ("past", "warn bold")
            mark = Span(f"○ {word}", role)
            if playhead.playing:
                mark = Span(f"▸ {word} {playhead.speed:g}x", role)
            parts.append(f"{units.clock(playhead.t)} of {units.clock(playhead.end)}")
        elif self.dashboard.paused:
            mark = Span("○ paused", "warn bold")
        elif not snapshot.running:
            mark = Span("○ ended", "muted bold")
        else:
            status, doing = _status(focus), snapshot.activity
            if not doing and parts:
                doing = parts.pop()
            mark = Span(f"● {doing or 'session'}", f"{_STATUS_ROLES.get(status, 'warn')} bold")
            if focus and status == "measuring":
                parts.append(units.clock(focus.row.figures.seconds))
            else:
                parts.append(STATUS_WORDS.get(status, status))
        if snapshot.machine and width >= _WIDE:
            parts.append(units.plural(focus.cores if focus else snapshot.machine.cores, "core"))
        return [mark, Span("".join(f" · {part}" for part in parts) + " ", "muted")]


@functools.lru_cache(8)
def _reading_lines(reading: Reading, width: int, height: int) -> list[str]:
    """Wraps what was read. If the lines are too few, the longest clauses are cut, so that each still shows."""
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


def _incident_marks(snapshot: Snapshot) -> list[Line]:
    """What every tab shows of the incidents, in full and then for a narrow screen."""
    if not snapshot.incidents:
        return [[]]
    words, role = f"▲ {units.plural(len(snapshot.incidents), 'incident')}", "bad bold"
    if snapshot.incident_now:
        words, role = " ▲ incident now ", "background bold on bad"
    whole, tight, sign = (Span(each, role, "app.incident(-1)") for each in (words, words.strip(), "▲"))
    return [[whole, Span(" ")], [tight], [sign, Span(" ")]]


class TabBar(Canvas):
    def __init__(self, tabs: list[Tab]) -> None:
        super().__init__("tabs")
        self._tabs = tabs

    def _titles(self, snapshot: Snapshot, gap: str, has_badges: bool, has_titles: bool) -> Line:
        """The shown tab is always spelled out. The others are followed by `gap`, or have only their key."""
        current = shown_tab(self._tabs)
        line: Line = []
        for tab in self._tabs:
            action = f"app.show_tab({tab.KEY})"
            title = tab.TITLE
            if has_badges and (badge := tab.badge(snapshot)):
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
        incidents = _incident_marks(snapshot)
        line = self._titles(snapshot, " ", has_badges=width >= _WIDE, has_titles=True)
        if width_of(line) + width_of(incidents[0]) >= width:
            line = self._titles(snapshot, "", has_badges=width >= _WIDE, has_titles=True)
        if width_of(line) + width_of(incidents[0]) >= width:
            line = self._titles(snapshot, "", has_badges=False, has_titles=True)
        if width_of(line) > width:
            line = self._titles(snapshot, "", has_badges=False, has_titles=False)
        ends = [[safe(f" {snapshot.name} ", "muted")]]
        if snapshot.gaps:
            words = (f"▲ {units.plural(len(snapshot.gaps), 'gap')} ", "▲")
            marks = [[Span(each, "warn bold", "app.show_tab(6)")] for each in words]
            ends = [marks[0] + ends[0], *marks]
        else:
            ends.append([])
        ends = [mark + end for mark in incidents for end in ends]
        fitting = [end for end in ends if width_of(line) + width_of(end) < width]
        if fitting:
            line = spread(line, fitting[0], width)
        return [line]


class AnswerBar(Canvas):
    """Whether the job waits for data, what that costs, and over which span."""

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        if snapshot.shown_loop and not (snapshot.focus and snapshot.focus.is_stalled):
            return [[safe(f" {loop_headline(snapshot.shown_loop)}", "text bold")]]
        if not (snapshot.focus and (answer := snapshot.focus.answer)):
            return [[Span(" No loader has been seen yet.", "muted")]]
        headline = Span(f" {answer.headline}", _ANSWER_ROLES[answer.state])
        first_clause = answer.detail.partition(", ")[0]
        details = [f": {each}." for each in (answer.detail, first_clause) if each]
        span = [] if answer.state == "stalled" else [Span(f"  {snapshot.judged_span}", "muted")]
        ways = [[headline, Span(detail, "text bold")] for detail in (*details, ".")]
        line = first_fitting(width - width_of(span), *ways) + span
        return [clickable(line, "app.show_tab(5)")]


class KeyBar(Canvas):
    def __init__(self, tabs: list[Tab]) -> None:
        super().__init__("keys")
        self._tabs = tabs

    def _hints(self, snapshot: Snapshot) -> list[Line]:
        """The keys that do something now, the most useful first."""
        focus, playhead = snapshot.focus, self.dashboard.reader.playhead
        hints = []
        if playhead and not playhead.is_at_end:
            hints.append(key_hint("esc", "now" if snapshot.running else "end", "app.seek(1)"))
        if snapshot.can_change and focus and (finding := focus.applicable):
            hints.append(key_hint("a", f"apply {show_settings(dict(finding.settings))}", "app.apply"))
        hints += [key_hint(*each) for each in shown_tab(self._tabs).hints(snapshot)]
        if snapshot.incidents:
            hints.append(key_hint("n", "incident", "app.incident(1)"))
        go_to = key_hint("g", "go to", "app.ask_for_a_time")
        if playhead:
            hints.append(key_hint("space", "pause" if playhead.playing else "play", "app.pause"))
            hints += [go_to, key_hint(", .", "seek")]
            if playhead.playing:
                hints.append(key_hint("- +", "speed"))
        elif snapshot.mode == "live":
            hints.append(key_hint("d", "dataset", "app.pick_dataset"))
        if not playhead and snapshot.can_change and focus and focus.can_be_tuned and not snapshot.shown_loop:
            hints.append(key_hint("t", "tune", "app.tune"))
        if focus and focus.row.estimate:
            hints.append(key_hint("w", "what if", "app.what_if"))
        if snapshot.command_runs_here:
            hints.append(key_hint("X", "stop job", "app.stop_job"))
        if len(snapshot.loaders) > 1:
            hints.append(key_hint("[ ]", "loader", "app.step_loader(1)"))
        hints.append(key_hint("e", "export", "app.export"))
        if not playhead:
            hints.append(key_hint("space", "resume" if self.dashboard.paused else "pause", "app.pause"))
            hints.append(go_to)
        return hints

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        hints = self._hints(snapshot)
        extra = [
            key_hint("z", "zoom", "app.zoom"),
            key_hint("T", "theme", "app.next_theme"),
            key_hint(":", "commands", "app.command_palette"),
        ]
        last = joined([key_hint("?", "help", "app.help"), key_hint("q", "quit", "app.quit")], width)
        room = width - width_of(last) - 3
        shown = first_fitting(room, joined(hints + extra, 1000), joined(hints, room))
        return [[Span(" "), *shown, Span("  "), *last]]
