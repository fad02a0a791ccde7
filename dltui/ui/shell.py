"""What the dashboard's parts share: the snapshot, the colours, and the ways to tell or ask the user something."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from textual.app import App
from textual.timer import Timer

from dltui.model.errors import UsageError
from dltui.protocol.commands import Enter, Tune
from dltui.ui.palette import Palette
from dltui.ui.session_reader import SessionReader
from dltui.ui.snapshot import Snapshot
from dltui.ui.watch import StartAgain, Watch

_MESSAGE_S = 6


class Shell(App[StartAgain | Watch | None]):
    def __init__(self, reader: SessionReader, palette: Palette) -> None:
        super().__init__(ansi_color=True if palette.colourless else None)
        self.reader, self.palette = reader, palette
        self.snapshot = Snapshot(name=reader.folder.name)
        self.paused = False
        self.message: tuple[str, str] | None = None
        self._message_timer: Timer | None = None

    def redraw(self) -> None:
        raise NotImplementedError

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

    def request(self, command: Tune | Enter) -> None:
        """Send it, and again with consent if the session asks and the user agrees."""

        def refused(error: UsageError) -> None:
            if error.code == "needs_consent":
                command["consent"] = True
                self.confirm(str(error), lambda: self.request(command))
            else:
                self.say(f"{str(error)[:1].upper()}{str(error)[1:]}", "bad")

        if command.get("consent") and self.snapshot.level in ("outside", "stacks"):
            self.say("Going inside…", "muted")
        self.in_background(lambda: self.reader.send(command), self.say, refused)

    def confirm(self, question: str, then: Callable[[], object]) -> None:
        from dltui.ui.dialogs.prompts import Confirmation

        def answered(yes: bool | None) -> None:
            if yes:
                then()

        self.push_screen(Confirmation(question), answered)
