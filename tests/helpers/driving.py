"""Driving the real app with Textual's pilot."""

import asyncio
import contextlib
import functools
import time
from unittest import mock

from support import PATIENCE_S

from dltui.engine.client.launch import launch
from dltui.sources.resolving import resolve
from dltui.ui.app import Dashboard
from dltui.ui.session_reader import SessionReader
from dltui.ui.themes import choose_theme


def asynchronous(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


class User:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    async def press(self, *keys):
        """Returns once the keys have had their effect. The pilot alone guesses that from the use of the CPU."""
        await self.pilot.press(*keys)
        if isinstance(self.app, Dashboard):
            await self.until(lambda: self.app.typeahead.is_idle or not self.app.is_running)
            await self.pilot.pause()

    def sees(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, self.sees()
            await asyncio.sleep(0.03)

    async def expect(self, *texts):
        await self.until(lambda: all(text in self.sees() for text in texts))

    async def measured(self, number):
        await self.until(
            lambda: len(self.app.snapshot.trials) >= number and self.app.snapshot.trials[number - 1].estimate
        )
        return self.app.snapshot.trials[number - 1]

    async def look_at(self, number):
        """Shows a tab of a replay as it is once the reader has worked out what that tab needs."""
        await self.press(str(number))
        self.app.snapshot, _ = self.app.reader.snapshot()
        self.app.redraw()
        await self.pilot.pause()

    async def click(self, text):
        await self.expect(text)
        y, line = next((y, line) for y, line in enumerate(self.sees().splitlines()) if text in line)
        await self.pilot.click(offset=(line.index(text), y))


@contextlib.asynccontextmanager
async def viewing(folder, lease=None, size=(80, 24), theme="midnight"):
    reader = SessionReader(folder, lease)
    if lease is None:
        reader.open_replay()
    app = Dashboard(reader, choose_theme(theme))
    try:
        async with app.run_test(size=size) as pilot:
            yield User(pilot)
    finally:
        app.reader.close()


@contextlib.asynccontextmanager
async def replaying(folder, size=(80, 24), before_end_s=2.5):
    """A recording shortly before its end, with no thread that reads on, so that the screen depends on no timing."""
    with mock.patch.object(SessionReader, "snapshots", lambda reader: iter(())):
        async with viewing(folder, size=size) as user:
            user.app.reader.playhead.seek(user.app.reader.playhead.end - before_end_s)
            while not user.app.reader.snapshot()[1]:
                pass
            yield user


@contextlib.asynccontextmanager
async def live(source, size=(80, 24), **lists):
    launched = launch(
        {"mode": "live", "source": resolve(source).pack(), "options": {}, "lists": lists}, source, command=[]
    )
    try:
        async with viewing(launched.folder, launched.lease, size) as user:
            yield user
    finally:
        launched.lease.close()
        launched.process.wait(PATIENCE_S)
