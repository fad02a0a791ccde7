"""The dashboard: it shows snapshots and sends commands."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, ClassVar

from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.events import Key, Resize
from textual.filter import LineFilter
from textual.message import Message
from textual.screen import Screen

from dltui.model.waiting import in_thread
from dltui.session import preferences
from dltui.ui import themes
from dltui.ui.ascii_filter import AsciiFilter
from dltui.ui.canvas import Canvas, Tab, shown_tab
from dltui.ui.changes import Changes
from dltui.ui.chrome import AnswerBar, KeyBar, ReadingBar, TabBar, TitleBar
from dltui.ui.keys import COMMANDS, KEYS_WITHOUT_A_SESSION, TAB_KEYS
from dltui.ui.palette import Palette
from dltui.ui.seeking import Seeking
from dltui.ui.session_reader import SessionReader
from dltui.ui.shell import Shell
from dltui.ui.tabs import find_tabs
from dltui.ui.typeahead import Typed
from dltui.ui.verdict import Verdict

_THEMES_PATIENCE_S = 0.3
_ONE_LINE_VERDICT_FROM = 190  # columns


class Fresh(Message):
    """A new snapshot waits."""


class Dashboard(Shell):
    TITLE = "dltui"
    CSS = """
    TitleBar, ReadingBar, TabBar, AnswerBar, KeyBar { height: 1; }
    Verdict { height: 2; }
    Tab { height: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(command.keys, command.action, command.about, id=command.action) for command in COMMANDS),
        *(Binding(str(key), f"show_tab({key})", id=f"show_tab({key})") for key in TAB_KEYS),
    ]

    def __init__(self, reader: SessionReader, theme: themes.Theme, ascii_only: bool = False) -> None:
        self._ascii = [AsciiFilter()] if ascii_only else []
        super().__init__(reader, Palette(theme, colourless=bool(os.environ.get("NO_COLOR"))), ascii_only)
        self._latest = self.snapshot
        self.changes = Changes(self)
        self._seeking = Seeking(self)
        self.left_by_choice = self.leaves_with_command = False
        self.tabs = [tab(self.changes) for tab in find_tabs()]
        self.reader.choices.tab_data = self.tabs[0].DATA
        self._title_bar = TitleBar("title")
        self._tab_bar = TabBar(self.tabs)
        self._verdict = Verdict("verdict")
        self._key_bar = KeyBar(self.tabs)
        self._answer = AnswerBar("answer")
        self._reading = ReadingBar("reading")
        self._answer.display = self._reading.display = False
        self._announced = threading.Event()
        self._themes_used = 0
        self._theme_names = [file.stem for file in sorted(themes.bundled("themes").glob("*.toml"))]
        self._theme_seen: tuple[Path, float | None] | None = None
        self._theme_asked = theme.name
        self._use_theme(theme)
        for tab in self.tabs[1:]:
            tab.display = False

    @property
    def current_tab(self) -> Tab:
        return shown_tab(self.tabs)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    def compose(self) -> ComposeResult:
        yield from (self._title_bar, self._reading, self._tab_bar, self._answer)
        yield from self.tabs
        yield from (self._verdict, self._key_bar)

    def on_mount(self) -> None:
        self.current_tab.focus()
        self.run_worker(self._follow, thread=True)

    def on_unmount(self) -> None:
        self.reader.close()

    def on_resize(self, event: Resize) -> None:
        self._verdict.styles.height = 1 if event.size.width >= _ONE_LINE_VERDICT_FROM else 2
        self._reading.fit_height(self.snapshot, event.size)

    def _follow(self) -> None:
        looking: Future[None] | None = None
        for snapshot in self.reader.snapshots():
            self._latest = snapshot
            if not self._announced.is_set():  # while the terminal is frozen, nothing takes these messages
                self._announced.set()
                self.post_message(Fresh())
            if looking is None or looking.done():
                looking = in_thread(self._reload_edited_theme)

    def _reload_edited_theme(self) -> None:
        file = self.palette.theme.file
        modified = file.stat().st_mtime if file.exists() else None
        before = self._theme_seen
        self._theme_seen = file, modified
        if before and before[0] == file and before != self._theme_seen:
            self.call_later(self.choose_theme, str(file), False)

    def _known_themes(self) -> list[str]:
        """The user's folder may be on storage that hangs. Then these are the ones that were seen last."""
        listing = in_thread(themes.theme_files)
        if wait([listing], _THEMES_PATIENCE_S).done:
            self._theme_names = list(listing.result())
        return self._theme_names

    def on_fresh(self) -> None:
        self._announced.clear()
        ended = self.leaves_with_command and self._latest.command_ended
        if ended or self.reader.refusal or (self._latest.refusal and not self.reader.is_replay):
            self.snapshot = self._latest
            self.exit()
        elif not self.paused:
            self.snapshot = self._latest
            self.redraw()
            self.changes.offer_download()

    def redraw(self) -> None:
        if self._answer.display != (self.snapshot.mode == "run"):
            self._answer.display = self.snapshot.mode == "run"
        self._reading.fit_height(self.snapshot, self.size)
        bars = self._title_bar, self._tab_bar, self._verdict, self._key_bar, self._reading, self._answer
        for canvas in (*bars, self.current_tab):
            canvas.redraw()
        self.typeahead.go_on()

    def is_ready_for(self, event: Typed) -> bool:
        snapshot, tab = self.snapshot, self.current_tab
        if len(self.screen_stack) > 1 or not isinstance(event, Key) or event.key in KEYS_WITHOUT_A_SESSION:
            return True
        if self.paused or snapshot.alert or snapshot.refusal:  # There may be nothing more to wait for.
            return True
        if tab.DATA and snapshot.focus and tab.DATA not in snapshot.focus.tab_data:
            return event.key not in tab._bindings.key_to_bindings
        return bool(snapshot.mode)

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
        def entry(about: str, key: object, action: str) -> SystemCommand:
            return SystemCommand(about, f"Key: {key}", functools.partial(self.run_action, action))

        for command in COMMANDS:
            if command.action != "command_palette":
                yield entry(command.about, command.label, command.action)
        for tab in self.tabs:
            yield entry(f"Show {tab.TITLE}", tab.KEY, f"show_tab({tab.KEY})")
            for own in tab.COMMANDS:
                if own.action:
                    yield entry(own.about, f"{own.label} in tab {tab.KEY}", f"in_tab({tab.KEY}, {own.action!r})")
        for name in self._known_themes():
            yield SystemCommand(f"Theme: {name}".replace("[", "("), "", functools.partial(self.choose_theme, name))

    def action_next_theme(self) -> None:
        names = self._known_themes()
        position = 0
        if self._theme_asked in names:
            position = (names.index(self._theme_asked) + 1) % len(names)
        self.choose_theme(names[position])

    def action_show_tab(self, key: int) -> None:
        if not any(key == tab.KEY for tab in self.tabs):
            return
        for tab in self.tabs:
            tab.display = key == tab.KEY
        self.screen_stack[0].set_focus(self.current_tab)
        self.reader.choices.tab_data = self.current_tab.DATA
        self.reader.wake()
        self.redraw()

    def action_focus_next(self) -> None:
        self._step_tab(1, super().action_focus_next)

    def action_focus_previous(self) -> None:
        self._step_tab(-1, super().action_focus_previous)

    def _step_tab(self, direction: int, in_a_dialog: Callable[[], None]) -> None:
        if len(self.screen_stack) > 1:
            in_a_dialog()
        else:
            position = (self.tabs.index(self.current_tab) + direction) % len(self.tabs)
            self.action_show_tab(self.tabs[position].KEY)

    async def action_in_tab(self, key: int, action: str) -> None:
        self.action_show_tab(key)
        await self.current_tab.run_action(action)

    def action_pick_dataset(self) -> None:
        self.changes.pick_dataset()

    def action_apply(self, place: int | None = None) -> None:
        focus = self.snapshot.focus
        if not (self.changes.possible() and focus):
            return
        finding = None
        if place is None:
            finding = focus.applicable
        elif place < len(focus.findings):
            finding = focus.findings[place]
        if finding and finding.settings:
            loader = self.snapshot.trials[(finding.trial or focus.row.number) - 1].loader
            self.changes.send({name: [value] for name, value in finding.settings}, loader=loader)
        elif not focus.row.is_probed:
            self.say("Settings can be changed only from inside the job. Press t to go in and tune it.", "warn")
        else:
            self.say("No finding advises a setting that can be changed from here.", "warn")

    def action_tune(self) -> None:
        if not self.changes.possible():
            return
        focus, loader = self.snapshot.focus, None
        if focus and focus.row.is_probed:
            loader = focus.row.loader
        self.request({"type": "tune", "loader": loader})

    def action_go_inside(self) -> None:
        if self.snapshot.attached is None:
            self.say("dltui is inside this workload already.", "warn")
        elif self.changes.possible():
            self.request({"type": "enter"})

    def action_what_if(self) -> None:
        from dltui.ui.dialogs.what_if import Show, WhatIf

        if (focus := self.snapshot.focus) is None:
            self.say("Nothing has been measured yet.", "warn")
            return

        def predict(text: str, show: Show) -> None:
            work = functools.partial(self.reader.what_if, focus.row.number, text)
            self.in_background(work, lambda lines: show(lines, False), lambda error: show([str(error)], True))

        if len(self.screen_stack) == 1:
            self.push_screen(WhatIf(focus, predict))

    def action_stop_job(self) -> None:
        job = self.reader.job
        if self._latest.attached:
            self.say("dltui did not start this job, and never stops it. q leaves it running.", "warn")
        elif not self._latest.command_runs_here:
            self.say("This session has no training job running on this machine.", "warn")
        else:
            self.confirm(job.stop_question(), lambda: self.in_background(job.stop, self.say))

    def action_command_palette(self) -> None:
        from dltui.ui.dialogs.commands import Commands

        if len(self.screen_stack) == 1:
            self.push_screen(Commands(id="--command-palette"))

    def action_export(self, form: str = "csv") -> None:
        what = {"csv": "CSV files", "brief": "a brief"}.get(form, f"a file for {form}")

        def show_progress(doing: str, share: float) -> None:
            self.call_later(self.say, f"Exporting. {doing}, {share:.0%}…", "muted")

        self.say("Exporting…", "muted")
        self.in_background(
            lambda: self.reader.export(form, show_progress), lambda folder: self.say(f"Exported {what} to ./{folder}")
        )

    def action_pause(self) -> None:
        if self.reader.playhead:
            self.reader.playhead.toggle()
        else:
            self.paused = not self.paused
        self.reader.wake()
        self.redraw()

    def action_zoom(self) -> None:
        choices = self.reader.choices
        choices.whole_session = not self.snapshot.is_zoomed_out
        choices.charts_from = None
        if choices.whole_session:
            self.say("Charts show the whole session.")
        else:
            self.say("Charts show the last minutes.")
        self.reader.wake()

    def action_show_loader(self, trial: int) -> None:
        self.reader.choices.loader_key = self.snapshot.trials[trial - 1].loader_key
        self.reader.wake()

    def action_step_loader(self, direction: int) -> None:
        focus, loaders = self.snapshot.focus, self.snapshot.loaders
        if focus is None:
            return
        keys = [row.loader_key for row in loaders]
        current = self.reader.choices.loader_key
        if current is None or current not in keys:
            current = focus.row.loader_key
        self.action_show_loader(loaders[(keys.index(current) + direction) % len(keys)].number)

    def action_seek(self, share: float) -> None:
        self._seeking.by_share(share)

    def action_incident(self, direction: int) -> None:
        self._seeking.to_incident(direction)

    def action_show_incident(self, start_s: float) -> None:
        self._seeking.to_incident_at(start_s)

    def action_ask_for_a_time(self) -> None:
        self._seeking.ask()

    def action_speed(self, direction: int) -> None:
        if playhead := self.reader.playhead:
            playhead.change_speed(direction)
            self.say(f"Replay speed: {playhead.speed:g}x")

    def action_help(self) -> None:
        from dltui.ui.dialogs.help import Help, TabHelp

        tabs = [TabHelp(tab.KEY, tab.TITLE, tab.ABOUT, tab.COMMANDS) for tab in self.tabs]
        settings = self.snapshot.focus.declared if self.snapshot.focus else ()
        self.push_screen(Help(tabs, settings))

    async def action_quit(self) -> None:
        self.left_by_choice = True
        self.exit()
