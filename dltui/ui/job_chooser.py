"""The first screen on a machine where training runs: its jobs, one of which the user attaches to."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from concurrent.futures import wait
from typing import ClassVar, Literal

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.filter import LineFilter

from dltui.model import units
from dltui.model.waiting import PATIENCE_S, in_thread
from dltui.report.job_list import HEADERS, JobRow, cells, where_it_runs
from dltui.ui import themes
from dltui.ui.ascii_filter import AsciiFilter
from dltui.ui.canvas import Canvas
from dltui.ui.drawing.lines import Line, Span, box, clickable, fit, joined, key_hint, padded, safe, spread, wrapped
from dltui.ui.drawing.tables import Column, selected, table
from dltui.ui.palette import Palette
from dltui.ui.snapshot import Snapshot
from dltui.ui.tabs.panels import STATE_ROLES
from dltui.ui.watch import Watch

Choice = Watch | Literal["sample"] | None
_DROPPED_FIRST = {"user": 8, "age": 5, "ranks": 6, "workers": 3, "cores": 2, "memory": 4, "disk/s": 7, "GPU": 1}
_ABOUT_ROWS = 4
_STORAGE_HANGS = "Waiting for the sessions' storage. Only jobs are listed meanwhile."


def _about(row: JobRow) -> str:
    if row.session:
        return "A dltui session has it, and Enter joins that."
    if row.batches_per_s is None and not row.workers:
        return "No batches can be counted from here, so only its stacks can tell more. Enter attaches."
    return "Enter attaches, and only reads: the job is neither paused nor changed."


def _count(rows: Sequence[JobRow]) -> str:
    if not rows:
        return ""
    jobs = units.plural(len(rows), "job")
    if starved := sum(row.state == "starved" for row in rows):
        return f"{jobs}, {starved} starved "
    return f"{jobs} "


class JobList(Canvas, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("enter", "watch"),
    ]

    def __init__(self) -> None:
        super().__init__("jobs")
        self.rows: Sequence[JobRow] | None = None
        self._chosen: JobRow | None = None
        self._lacks_sessions = False

    @property
    def position(self) -> int:
        return next((at for at, row in enumerate(self.rows or ()) if self._chosen and row.pid == self._chosen.pid), 0)

    def take(self, rows: Sequence[JobRow], lacks_sessions: bool = False) -> None:
        self.rows, self._lacks_sessions = rows, lacks_sessions
        self._chosen = rows[self.position] if rows else None
        self.redraw()

    def _table(self, rows: Sequence[JobRow], width: int, room: int) -> list[Line]:
        columns = [
            Column(name, _DROPPED_FIRST.get(name, 0), name in ("user", "command", "state"), 18) for name in HEADERS
        ]
        is_one_user = len({row.user for row in rows}) == 1
        contents = []
        for row in rows:
            texts = dict(zip(HEADERS, cells(row), strict=True))
            if is_one_user:
                texts["user"] = ""
            roles = {"pid": "muted", "batches/s": "throughput bold", "state": STATE_ROLES.get(row.state, "muted")}
            contents.append([safe(text, roles.get(name, "text")) for name, text in texts.items()])
        header, *lines = table(columns, contents, width - 2)
        body = [[Span("  "), *header]]
        position = self.position
        first = max(0, position - room + 1)
        for at, line in enumerate(lines[first : first + room], first):
            if at == position:
                body.append(selected(clickable(fit([Span("▸ ", "accent bold"), *line], width), "watch")))
            else:
                body.append(clickable(fit([Span("  "), *line], width), f"move({at - position})"))
        return body

    def draw(self, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        rows, about = self.rows, list[Line]()
        body = [[Span("Looking…" if rows is None else "No training job is running any more.", "muted")]]
        if rows and self._chosen:
            body = self._table(rows, width - 4, max(1, height - _ABOUT_ROWS - 5))
            about = wrapped(self._chosen.command, width - 2, "muted", " ")[: _ABOUT_ROWS - 2]
            if self._chosen.in_container:
                about[1:] = wrapped(f"It is in {where_it_runs(self._chosen)}.", width - 2, "text", " ")[:2]
            about += wrapped(_about(self._chosen), width - 2, "text bold", " ")
        if self._lacks_sessions:
            about = wrapped(_STORAGE_HANGS, width - 2, "warn", " ") + about
        title = spread(
            [Span(" dltui ", "background bold on accent"), safe(f" {os.uname().nodename}", "text bold")],
            [Span(_count(rows or ()), "muted")],
            width,
        )
        hints = [
            key_hint("↑↓", "job"),
            key_hint("enter", "attach", "watch"),
            key_hint("d", "demo on a sample", "app.sample"),
            key_hint("q", "quit", "app.quit"),
        ]
        listing = box("Training jobs", body, width, max(4, min(len(body) + 2, height - _ABOUT_ROWS - 2)), focused=True)
        return [*padded([title, *listing, *about], height - 1), [Span(" "), *joined(hints, width - 1)]]

    def action_move(self, rows: int) -> None:
        if self.rows:
            self._chosen = self.rows[min(max(self.position + rows, 0), len(self.rows) - 1)]
            self.redraw()

    def action_watch(self) -> None:
        if row := self._chosen:
            self.app.exit(Watch(row.pid, row.start, row.session))


class JobChooser(App[Choice]):
    TITLE = "dltui"
    CSS = "JobList { height: 1fr; }"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,ctrl+c,escape", "quit"), Binding("d", "sample")]

    def __init__(self, theme: themes.Theme, ascii_only: bool) -> None:
        self._ascii = [AsciiFilter()] if ascii_only else []
        self.palette = Palette(theme, colourless=bool(os.environ.get("NO_COLOR")))
        self.snapshot = Snapshot()
        super().__init__(ansi_color=True if self.palette.colourless else None)
        self.register_theme(self.palette.for_textual("dltui"))
        self.theme = "dltui"
        self._list = JobList()
        self._left = threading.Event()

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    def compose(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        self._list.focus()
        threading.Thread(target=self._survey, daemon=True).start()

    def on_unmount(self) -> None:
        self._left.set()

    def _survey(self) -> None:
        from dltui.engine.attach.survey import Survey

        survey = Survey()
        while not self._left.is_set():
            looking = in_thread(survey.rows)
            if not wait([looking], PATIENCE_S).done:
                of_jobs = Survey(reads_sessions=False)
                while not (looking.done() or self._left.is_set()):
                    self.call_later(self._list.take, of_jobs.rows(), not looking.done())
                    of_jobs.watch(1)
            self.call_later(self._list.take, looking.result())
            survey.watch(1)

    def action_sample(self) -> None:
        self.exit("sample")
