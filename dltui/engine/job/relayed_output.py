"""The output of a job under the dashboard, as its relay tells it."""

from __future__ import annotations

import asyncio
import contextlib
import json

from dltui.engine.recording.output import last_lines
from dltui.engine.server import Engine
from dltui.protocol.output import OutputNews, RelayGreeting

_TAIL_BYTES = 64 << 10
_PATIENCE_S = 2.5
_FIRST_RELAYS_PATIENCE_S = 4


class RelayedOutput:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._recorder = engine, engine.recorder
        self._is_expected = self._is_connected = self._is_over = False
        self._relays = 0
        self._tail = b""
        self._news: OutputNews | None = None
        self._heard_at = 0.0
        engine.on_relay = self._serve

    async def _serve(self, greeting: RelayGreeting, reader: asyncio.StreamReader) -> None:
        self._is_expected = True
        if greeting["type"] == "relay_follows":
            return
        self._relays += 1
        self._is_connected, self._is_over = True, False
        self._news = None
        with contextlib.suppress(ConnectionError):
            while (line := await reader.readline()).endswith(b"\n"):
                self._take(json.loads(line))
        self._is_connected = False
        self._is_over = bool(self._news and self._news["is_closed"])
        if not self._is_over:
            self._recorder.notice("The process that stores the job's output was killed. A few lines may be missing.")
        if self._news and self._news["is_behind"]:
            self._recorder.gap("output", "dropped", self._heard_at)

    def _take(self, news: OutputNews) -> None:
        self._news, self._heard_at = news, self._recorder.now()
        if news["skipped_lines"] is not None:
            self._engine.output.skip(news["skipped_lines"])
            self._tail = b""
        data = news["text"].encode("latin-1")
        self._engine.output.feed(data)
        self._tail += data
        if len(self._tail) > 2 * _TAIL_BYTES:
            self._tail = self._tail[-_TAIL_BYTES:].partition(b"\n")[2]
        for loss in news["losses"]:
            self._recorder.gap("output", loss["cause"], self._recorder.seconds(loss["since_ns"]), loss["lines"])

    async def finish(self) -> None:
        """Waits for the rest, for as long as it flows into the file. Processes that outlive the job may print on."""
        patience_s = _PATIENCE_S if self._relays else _FIRST_RELAYS_PATIENCE_S
        deadline = self._recorder.now() + patience_s
        stored = None
        while self._is_expected and not self._is_over and self._recorder.now() < deadline:
            await asyncio.sleep(0.02)
            if self._news and self._news["is_closed"] and self._news["stored_bytes"] != stored:
                stored, deadline = self._news["stored_bytes"], self._recorder.now() + _PATIENCE_S
                self._engine.tell_of_end(is_storing=True)
        if self._is_expected and not (self._is_over or self._is_connected):
            self._recorder.gap("output", "dropped", self._heard_at)
        self._engine.last_lines = last_lines(self._tail, self._recorder.redact)
