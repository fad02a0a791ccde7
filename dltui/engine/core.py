"""What every kind of session has: a recorder, a sampler, two sockets and a beat."""

from __future__ import annotations

import asyncio
import contextlib
import json
import math
import socket
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import asdict
from pathlib import Path

import dltui
from dltui.engine.feed import Feed
from dltui.engine.machine import MachineReader
from dltui.engine.output import OutputLog
from dltui.engine.recorder import Recorder
from dltui.engine.usage import Sampler
from dltui.model.errors import UsageError, one_line
from dltui.model.events import FORMAT, Event, encode
from dltui.model.secrets import Redactor
from dltui.session.fold import MALFORMED

TICK_S = 0.5
_EAGER_TICK_S = 0.125
_MAX_RECORD_BYTES = 64 << 20


class Engine:
    def __init__(self, order: Event) -> None:
        self.order = order
        self.runtime = Path(order["runtime"])
        self.probe_address = str(self.runtime / "probe")
        self.recorder = Recorder(Path(order["log"]), Redactor(order["command"]), leaves_room=order["mode"] == "run")
        self.machine = MachineReader()
        self.recorder.record(
            "session",
            format=FORMAT,
            version=dltui.__version__,
            started=time.time(),
            mode=order["mode"],
            command=self.recorder.redact.command(order["command"]),
            allows_changes=order.get("allow_changes", order["mode"] == "live"),
            machine=asdict(self.machine.machine),
        )
        self.sampler = Sampler(self.recorder, self.machine)
        self.output = OutputLog(self.recorder)
        self.feeds: dict[str, Feed] = {}
        self.viewers: set[asyncio.StreamWriter] = set()
        self.commands: dict[str, Callable[[Event], Awaitable[str]]] = {}
        self.on_tick: list[Callable[[], object]] = []
        self.on_deserted: Callable[[], object] = lambda: None
        self.on_stray: Callable[[Event, asyncio.StreamWriter], object] = lambda record, probe: None
        """Takes the records that belong to no trial yet."""
        self._eager_until = 0.0
        self._told: str | None = None
        self._faults: set[str] = set()

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        control, probes = (socket.socket(fileno=self.order[name]) for name in ("control_fd", "probe_fd"))
        servers = [
            await asyncio.start_unix_server(self._serve_client, sock=control),
            await asyncio.start_unix_server(self._serve_probe, sock=probes, limit=_MAX_RECORD_BYTES, backlog=1024),
        ]
        beat = asyncio.ensure_future(self._beat())
        try:
            yield
        finally:
            beat.cancel()
            for server in servers:
                server.close()

    def hurry(self, seconds: float = 1.5) -> None:
        """Write more often for a while, so that a change shows at once."""
        self._eager_until = self.recorder.now() + seconds
        self.flush()

    async def _beat(self) -> None:
        sampled = -TICK_S
        while True:
            now = self.recorder.now()
            if now - sampled >= TICK_S - _EAGER_TICK_S / 2:
                sampled = now
                for action in (self.sampler.tick, *self.on_tick):
                    self.guarded(action)
            self.guarded(self.flush)
            await asyncio.sleep(_EAGER_TICK_S if now < self._eager_until else TICK_S)

    def guarded(self, action: Callable[[], object]) -> None:
        """A fault in one figure must not end the session."""
        try:
            action()
        except Exception as error:
            if (cause := one_line(error)) not in self._faults and len(self._faults) < 20:
                self._faults.add(cause)
                self.output.feed(traceback.format_exc().encode())
                self.recorder.notice(f"Some figures are missing: the engine met {cause}", error=True)

    def flush(self) -> None:
        for feed in self.feeds.values():
            feed.flush()
        self.output.flush()
        self.recorder.flush()
        if self.recorder.problem != self._told:  # the log cannot say that it cannot be written
            self._told = self.recorder.problem
            for viewer in self.viewers:
                viewer.write(encode({"problem": self._told}))

    async def _serve_probe(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError, ValueError, asyncio.CancelledError), contextlib.closing(writer):
            while (line := await reader.readline()).endswith(b"\n"):
                self.guarded(lambda: self._take(json.loads(line), writer))

    def _take(self, record: Event, probe: asyncio.StreamWriter) -> None:
        if record["type"] == "notice":
            if self.recorder.redact(record["text"]) not in (line.text for line in self.recorder.node.log[-50:]):
                self.recorder.notice(record["text"])
        elif record.get("channel") in self.feeds and record["type"] != "loader":
            feed = self.feeds[record["channel"]]
            feed.consumer = probe if record["type"] == "calls" else feed.consumer
            feed.take(record)
        else:
            self.on_stray(record, probe)

    async def _serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError, asyncio.CancelledError, *MALFORMED), contextlib.closing(writer):
            request = json.loads(await reader.readline())
            if request["type"] == "attach":
                await self._keep_viewer(reader, writer)
                return
            try:
                if request["type"] not in self.commands:
                    raise UsageError(f"a {self.order['mode']} session does not take '{request['type']}'")
                if request["type"] != "stop" and time.time() > request.get("expires", math.inf):
                    raise UsageError("the session's engine was held up, and has not carried this out")
                self.recorder.redact.learn(request.get("settings") or {})
                reply = {"text": await self._carry_out(request, writer)}
            except UsageError as error:
                reply = {"error": str(error), "kind": type(error).__name__}
            self.flush()
            writer.write(encode(reply))
            await writer.drain()

    async def _carry_out(self, request: Event, client: asyncio.StreamWriter) -> str:
        """Building a source may take minutes. Empty lines tell the client that the engine is not frozen."""
        work = asyncio.ensure_future(self.commands[request["type"]](request))
        while not work.done():
            if not client.is_closing():
                client.write(b"\n")
            await asyncio.wait([work], timeout=1)
        return work.result()

    async def _keep_viewer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The connection is the viewer's lease: it closes however the viewer ends."""
        self.viewers.add(writer)
        try:
            writer.write(encode({"problem": self._told}))
            await reader.read(1)
        finally:
            self.viewers.discard(writer)
            if not self.viewers:
                self.on_deserted()
