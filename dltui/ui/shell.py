"""What the dashboard's parts share: the snapshot, the colours, and the ways to tell or ask the user something."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from textual.app import App
from textual.events import Event, Key, Paste
from textual.timer import Timer

from dltui.model.errors import UsageError
from dltui.model.text import sentence
from dltui.protocol.commands import Command, Enter, Tune
from dltui.report.hook import OFFER
from dltui.report.promises import TRYING
from dltui.ui.palette import Palette
from dltui.ui.session_reader import SessionReader
from dltui.ui.snapshot import Snapshot
from dltui.ui.typeahead import Typeahead, Typed
from dltui.ui.watch import StartAgain, Watch

_MESSAGE_S = 6
_QUIET_S = 0.3


class Shell(App[StartAgain | Watch | None]):
    def __init__(self, reader: SessionReader, palette: Palette, ascii_only: bool = False) -> None:
        super().__init__(ansi_color=True if palette.colourless else None)
        self.reader, self.palette = reader, palette
        self.ascii_only = ascii_only
        self.snapshot = Snapshot(name=reader.folder.name)
        self.paused = False
        self.message: tuple[str, str] | None = None
        self._message_timer: Timer | None = None
        self.typeahead = Typeahead(self, self.is_ready_for)

    def redraw(self) -> None:
        raise NotImplementedError

    def is_ready_for(self, event: Typed) -> bool:
        """Whether the screen has what that key would act on."""
        raise NotImplementedError

    async def on_event(self, event: Event) -> None:
        if isinstance(event, Key | Paste) and not event.is_forwarded:
            self.typeahead.add(event)
        else:
            await super().on_event(event)

    def say(self, text: str, role: str = "good", seconds: float | None = _MESSAGE_S) -> None:
        """Show a message in the verdict's place for a while, or with no `seconds` until the next one."""

        def clear() -> None:
            self.message = None
            self.redraw()

        if self._message_timer:
            self._message_timer.stop()
        self.message = role, text
        self._message_timer = None
        if seconds:
            self._message_timer = self.set_timer(seconds, clear)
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

    def send_to_job(
        self, command: Command, done: Callable[[str], object], failed: Callable[[UsageError], object]
    ) -> None:
        """Says what is being waited for, until the answer comes."""
        waiting = TRYING
        if command["type"] == "enter":
            waiting = "Going inside…"
        elif self.snapshot.level in ("outside", "stacks"):
            waiting = "Going inside, and trying the loader…"
        elif self.snapshot.activity:
            waiting = "Asking the tuner…"
        message = "muted", waiting

        def show() -> None:
            self.say(waiting, "muted", seconds=None)

        def then(react: Callable[[Any], object], outcome: object) -> None:
            telling.stop()
            if self.message == message:
                self.message = None
                self.redraw()
            react(outcome)
            if isinstance(outcome, UsageError) and outcome.code == "no_hook":
                self.confirm(f"{sentence(str(outcome))} {OFFER}", self._install_hook)

        telling = self.set_timer(_QUIET_S, show)
        self.in_background(lambda: self.reader.send(command), partial(then, done), partial(then, failed))

    def _install_hook(self) -> None:
        self.in_background(lambda: self.reader.send(Enter(type="enter", install_hook=True)), self.say)

    def request(self, command: Tune | Enter) -> None:
        """Send it, and again with consent if the session asks and the user agrees."""

        def refused(error: UsageError) -> None:
            if error.code == "needs_consent":
                command["consent"] = True
                if command["type"] == "tune":
                    command["promise"] = error.promise
                self.confirm(str(error), lambda: self.request(command))
            elif error.code != "superseded":
                self.say(f"{str(error)[:1].upper()}{str(error)[1:]}", "bad")

        if self.snapshot.mode == "run":
            self.send_to_job(command, self.say, refused)
        else:
            self.in_background(lambda: self.reader.send(command), self.say, refused)

    def explain(self, title: str, text: str) -> None:
        """Opens a dialog, for what is too long for the verdict's place, and too important to vanish."""
        from dltui.ui.dialogs.prompts import Explanation

        self.push_screen(Explanation(title, text))

    def confirm(self, question: str, then: Callable[[], object]) -> None:
        from dltui.ui.dialogs.prompts import Confirmation

        def answered(yes: bool | None) -> None:
            if yes:
                then()

        self.typeahead.forget()  # What was typed before the question is no answer to it.
        self.push_screen(Confirmation(question), answered)
