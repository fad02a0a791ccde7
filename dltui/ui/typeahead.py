"""Keys that come faster than the screen, as they do over a slow link, act as if they had been typed one by one."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

from textual.app import App
from textual.events import Key, Paste
from textual.message_pump import MessagePump
from textual.worker import WorkType

from dltui.ui.keys import KEYS_BEFORE_TEXT, QUIT_KEYS

Typed = Key | Paste


async def _caught_up(pump: MessagePump) -> None:
    """Returns once it has handled the messages that it has now, or has closed."""
    reached: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    if pump.call_later(lambda: reached.set_result(None)):
        ends = [reached] if isinstance(pump, App) else [reached, pump.task]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)


class Typeahead:
    """Textual sends each key to what has the focus when it arrives, even if an earlier key is about to move that.

    Here a key waits until the one before it has had its effect, and until `is_ready` for it.
    """

    def __init__(self, app: App[Any], is_ready: Callable[[Typed], bool]) -> None:
        self._app = app
        self._is_ready = is_ready
        self._held: deque[Typed] = deque()
        self._is_delivering = False

    @property
    def is_idle(self) -> bool:
        return not (self._held or self._is_delivering)

    def add(self, event: Typed) -> None:
        self._held.append(event)
        self.go_on()

    def forget(self) -> None:
        self._held.clear()

    def go_on(self) -> None:
        """To be called whenever `is_ready` may have changed."""
        if self._held and not self._is_delivering:
            self._is_delivering = True
            work: WorkType[None] = self._deliver_all
            self._app.run_worker(work)

    def _next(self) -> Typed | None:
        if self._held and self._is_ready(self._held[0]):
            return self._held.popleft()
        if leaving := self._key_that_quits():  # Leaving does not wait for a long session to be read.
            self.forget()
        return leaving

    def _key_that_quits(self) -> Key | None:
        may_be_text = False
        for event in self._held:
            if isinstance(event, Key):
                if event.key in QUIT_KEYS and not (may_be_text and event.is_printable):
                    return event
                may_be_text = may_be_text or event.key in KEYS_BEFORE_TEXT
        return None

    async def _deliver_all(self) -> None:
        try:
            while event := self._next():
                await self._deliver(event)
        finally:
            self._is_delivering = False

    async def _deliver(self, event: Typed) -> None:
        app = self._app
        way_up = (app.focused or app.screen).ancestors_with_self
        app.call_later(App.on_event, app, event)
        # The key goes up to the app's bindings. Then what its action has posted, such as a field's text, goes up too.
        for pump in (app, *way_up, *way_up):
            await _caught_up(pump)
        for screen in app.screen_stack[-1:]:  # A dialog that has just opened takes the focus.
            await _caught_up(screen)
        await _caught_up(app)
