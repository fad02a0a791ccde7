"""The dashboard: it shows snapshots and sends commands."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.events import Resize
from textual.filter import LineFilter
from textual.message import Message
from textual.screen import Screen
from textual.timer import Timer

from dltui.model.errors import UsageError
from dltui.session import preferences
from dltui.ui import themes
from dltui.ui.canvas import Canvas, Tab
from dltui.ui.changes import Changes, StartAgain
from dltui.ui.chrome import KeyBar, TabBar, TitleBar, Verdict
from dltui.ui.follower import Follower, Playhead
from dltui.ui.keys import COMMANDS
from dltui.ui.palette import Palette
from dltui.ui.plain import AsciiFilter
from dltui.ui.snapshot import Snapshot
from dltui.ui.tabs.findings import Findings
from dltui.ui.tabs.log import Log
from dltui.ui.tabs.overview import Overview
from dltui.ui.tabs.stages import Stages
from dltui.ui.tabs.trials import Trials
from dltui.ui.tabs.workers import Workers

_MESSAGE_S = 6


class Fresh(Message):
    """A new snapshot waits."""


class Dashboard(App[StartAgain | None]):
    TITLE = "dltui"
    CSS = """
    TitleBar, TabBar, KeyBar { height: 1; }
    Verdict { height: 2; }
    Tab { height: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(command.keys, command.action, command.about, id=command.action)
            for command in COMMANDS
            if command.keys
        )
    ]

    def __init__(self, follower: Follower, theme: themes.Theme, ascii_only: bool = False) -> None:
        self._ascii = [AsciiFilter()] if ascii_only else []
        colourless = bool(os.environ.get("NO_COLOR"))
        super().__init__(ansi_color=True if colourless else None)
        self.follower = follower
        self.snapshot = self._latest = Snapshot(name=follower.folder.name)
        self.changes = Changes(self)
        self.paused = self.left_by_choice = self.leaves_with_command = False
        self.message: tuple[str, str] | None = None
        self.tabs: list[Tab] = [kind(kind.TITLE.lower()) for kind in (Overview, Stages, Workers, Trials, Findings, Log)]
        self.current_tab = self.tabs[0]
        self._bars = TitleBar("title"), TabBar("tabs"), Verdict("verdict"), KeyBar("keys")
        self._message_timer: Timer | None = None
        self._announced = threading.Event()
        self._themes_used = 0
        self._theme_asked = theme.name
        self.palette = Palette(theme, colourless)
        self._use_theme(theme)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    def compose(self) -> ComposeResult:
        for tab in self.tabs[1:]:
            tab.display = False
        yield from (*self._bars[:2], *self.tabs, *self._bars[2:])

    def on_mount(self) -> None:
        self.current_tab.focus()
        self.run_worker(self._follow, thread=True)

    def on_unmount(self) -> None:
        self.follower.close()

    def on_resize(self, event: Resize) -> None:
        self._bars[2].styles.height = 1 if event.size.width >= 190 else 2

    def _follow(self) -> None:
        edited = None
        for snapshot in self.follower.snapshots():
            self._latest = snapshot
            if not self._announced.is_set():  # behind a frozen terminal, messages must not pile up
                self._announced.set()
                self.post_message(Fresh())
            file = self.palette.theme.file
            seen, edited = edited, (file, file.stat().st_mtime if file.exists() else None)
            if seen and seen[0] == file and seen != edited:
                self.call_later(self.choose_theme, str(file), False)

    def on_fresh(self) -> None:
        self._announced.clear()
        ended = self.leaves_with_command and self._latest.command_ended
        if ended or (self._latest.refusal and not self.follower.playhead):
            self.snapshot = self._latest
            self.exit()
        elif not self.paused:
            self.snapshot = self._latest
            self.redraw()
            self.changes.offer_download()

    def redraw(self) -> None:
        for canvas in (*self._bars, self.current_tab):
            canvas.redraw()

    def say(self, text: str, role: str = "good") -> None:
        """Show a message in the verdict's place for a while."""

        def clear() -> None:
            self.message = None
            self.redraw()

        if self._message_timer:
            self._message_timer.stop()
        self.message, self._message_timer = (role, text), self.set_timer(_MESSAGE_S, clear)
        self.redraw()

    def in_background(
        self,
        work: Callable[[], Any],
        done: Callable[[Any], object],
        failed: Callable[[UsageError], object] | None = None,
    ) -> None:
        """A daemon thread, unlike a worker's, cannot hold up quitting while an engine or a disk is slow."""

        def run() -> None:
            try:
                self.call_later(done, work())
            except UsageError as error:
                self.call_later(failed or (lambda error: self.say(str(error), "bad")), error)

        threading.Thread(target=run, daemon=True).start()

    def confirm(self, question: str, then: Callable[[], object]) -> None:
        from dltui.ui.dialogs.prompts import Confirmation

        def answered(yes: bool | None) -> None:
            if yes:
                then()

        self.push_screen(Confirmation(question), answered)

    def _use_theme(self, theme: themes.Theme) -> None:
        self.palette = Palette(theme, self.palette.colourless)
        self._themes_used += 1  # Textual restyles only for a new name
        self.register_theme(self.palette.for_textual(f"dltui-{self._themes_used}"))
        self.theme = f"dltui-{self._themes_used}"

    def choose_theme(self, name: str, remember: bool = True) -> None:
        def load() -> themes.Theme:
            theme = themes.choose_theme(name)
            if remember:
                preferences.remember_theme(name)
            return theme

        def use(theme: themes.Theme) -> None:
            self._use_theme(theme)
            self.say(f"Theme: {theme.name}")
            for canvas in self.screen_stack[0].query(Canvas):
                canvas.refresh()

        self._theme_asked = name
        self.in_background(load, use)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for command in COMMANDS:
            if command.action != "command_palette":
                key = f"Key: {command.label or command.keys}"
                yield SystemCommand(command.about, key, functools.partial(self.run_action, command.action))
        for name in themes.theme_files():
            yield SystemCommand(f"Theme: {name}".replace("[", "("), "", functools.partial(self.choose_theme, name))

    def action_next_theme(self) -> None:
        names = list(themes.theme_files())
        current = self._theme_asked
        self.choose_theme(names[(names.index(current) + 1) % len(names) if current in names else 0])

    def action_show_tab(self, number: int) -> None:
        self.current_tab = self.tabs[(number - 1) % len(self.tabs)]
        for tab in self.tabs:
            tab.display = tab is self.current_tab
        self.screen_stack[0].set_focus(self.current_tab)
        self.redraw()

    def action_focus_next(self) -> None:
        self._step_tab(1, super().action_focus_next)

    def action_focus_previous(self) -> None:
        self._step_tab(-1, super().action_focus_previous)

    def _step_tab(self, direction: int, in_a_dialog: Callable[[], None]) -> None:
        if len(self.screen_stack) > 1:
            in_a_dialog()
        else:
            self.action_show_tab(self.tabs.index(self.current_tab) + 1 + direction)

    async def action_in_tab(self, number: int, action: str) -> None:
        self.action_show_tab(number)
        await self.current_tab.run_action(action)

    def action_pick_dataset(self) -> None:
        from dltui.ui.dialogs.picker import Picker

        def picked(source: str | None) -> None:
            if source:
                self.changes.send({}, source=source)

        if self.snapshot.mode == "run":
            self.say("A training job's dataset cannot be changed.", "warn")
        elif self.changes.possible():
            self.push_screen(Picker(), picked)

    def action_tune(self) -> None:
        if self.changes.possible():
            self.in_background(lambda: self.follower.send("tune"), self.say)

    def action_stop_job(self) -> None:
        job = self.follower.job
        if not self._latest.command_runs_here:
            self.say("This session has no training job running on this machine.", "warn")
        else:
            self.confirm(job.stop_question(), lambda: self.in_background(job.stop, self.say))

    def action_command_palette(self) -> None:
        from dltui.ui.dialogs.commands import Commands

        if len(self.screen_stack) == 1:
            self.push_screen(Commands(id="--command-palette"))

    def action_export(self) -> None:
        self.say("Exporting…", "muted")
        self.in_background(self.follower.export, lambda folder: self.say(f"Exported CSV files to ./{folder}"))

    def action_pause(self) -> None:
        if self.follower.playhead:
            self.follower.playhead.toggle()
        else:
            self.paused = not self.paused
        self.follower.wake()
        self.redraw()

    def action_zoom(self) -> None:
        self.follower.choices.whole_session ^= True
        self.say(
            "Charts show the whole session." if self.follower.choices.whole_session else "Charts show the last minutes."
        )
        self.follower.wake()

    def action_show_lane(self, trial: int) -> None:
        self.follower.choices.lane = self.snapshot.trials[trial - 1].lane
        self.follower.wake()

    def action_step_lane(self, direction: int) -> None:
        lanes, focus = [row.lane for row in self.snapshot.lanes], self.snapshot.focus
        if focus:
            current = self.follower.choices.lane if self.follower.choices.lane in lanes else focus.row.lane
            self.action_show_lane(self.snapshot.lanes[(lanes.index(current) + direction) % len(lanes)].number)

    def _playhead(self) -> Playhead | None:
        if self.follower.playhead is None and not self.snapshot.running:
            self.say(f"To replay this session, leave and run: dltui open {self.snapshot.name}", "warn")
        return self.follower.playhead

    def action_seek(self, share: float) -> None:
        if playhead := self._playhead():
            playhead.seek(playhead.t + share * playhead.end)
            self.follower.wake()

    def action_speed(self, direction: int) -> None:
        if playhead := self._playhead():
            playhead.change_speed(direction)
            self.say(f"Replay speed: {playhead.speed:g}x")

    def action_help(self) -> None:
        from dltui.ui.dialogs.help import Help

        self.push_screen(Help(self.snapshot.focus.declared if self.snapshot.focus else ()))

    async def action_quit(self) -> None:
        self.left_by_choice = True
        self.exit()
