"""What every kind of session has: a recorder, a sampler, two sockets and a regular tick."""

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
from typing import TypedDict, cast

from dltui.engine.futures import first_of, settle
from dltui.engine.previews import Previews
from dltui.engine.recording.ingest import TrialIngest
from dltui.engine.recording.output import OutputLog
from dltui.engine.recording.recorder import Recorder
from dltui.engine.surroundings.watch import SurroundingsWatch, commission_for
from dltui.engine.system.job_secrets import redactor_for
from dltui.engine.system.machine import MachineReader, standing_for
from dltui.engine.system.peer_pids import PeerPids
from dltui.engine.system.sampler import Sampler
from dltui.model.errors import UsageError, one_line
from dltui.protocol.commands import (
    Attach,
    Command,
    EngineStart,
    Enter,
    Health,
    Reply,
    Set,
    TrackerFigures,
    Tune,
    WantFigures,
)
from dltui.protocol.events import FORMAT, MachineFacts
from dltui.protocol.output import HealthAtEnd, RelayGreeting, SecretsWanted
from dltui.protocol.records import Envelope, Secrets
from dltui.protocol.wire import encode
from dltui.session.fold import MALFORMED
from dltui.version import VERSION

_TICK_S = 0.5
_EAGER_TICK_S = 0.125  # Just after a change, so that it shows at once.
_CALM_TICK_S = 2.0
_ATTENTIVE_S = 3
_MAX_RECORD_BYTES = 64 << 20


class _Origin(TypedDict, total=False):
    attached: int
    slurm_job: int


class Engine:
    def __init__(self, start: EngineStart) -> None:
        self.start, task = start, start["task"]
        allows_changes = task["mode"] == "live"
        if task["mode"] == "run" or task["mode"] == "attach":
            allows_changes = task["allow_changes"]
        self.runtime, self.log = Path(start["runtime"]), Path(start["log"])
        self.probe_address = str(self.runtime / "probe")
        origin: _Origin = {"attached": task["job"]["pid"]} if task["mode"] == "attach" else {}
        self.recorder = Recorder(self.log, redactor_for(start["command"], origin.get("attached")))
        self.machine = MachineReader(standing_for(origin["attached"]) if origin else None)
        if self.machine.allocation:
            origin["slurm_job"] = self.machine.allocation.job
        self.recorder.record(
            {
                "type": "session",
                "format": FORMAT,
                "version": VERSION,
                "started": time.time(),
                "mode": "run" if task["mode"] == "attach" else task["mode"],
                "command": self.recorder.redact.command(start["command"]),
                "allows_changes": allows_changes,
                "machine": cast(MachineFacts, asdict(self.machine.machine)),
                **origin,
            }
        )
        self.sampler = Sampler(self.recorder, self.machine, is_frugal="attached" in origin)
        commission = commission_for(self.recorder, start["command"], [self.log.parent, self.runtime])
        self.surroundings = SurroundingsWatch(self.recorder, self.sampler, commission)
        self.output = OutputLog(self.recorder)
        self.last_lines: list[str] = []
        """The end of the output of a job that has ended."""
        self.ingests: dict[str, TrialIngest] = {}
        self._previews = Previews(self.ingests, self.recorder.redact)
        self._secrets: list[Secrets] = []
        self._wanting_secrets: set[asyncio.StreamWriter] = set()
        self.viewers: set[asyncio.StreamWriter] = set()
        self.on_set: Callable[[Set], Awaitable[str]] | None = None
        self.on_tune: Callable[[Tune], Awaitable[str]] | None = None
        self.on_enter: Callable[[Enter], Awaitable[str]] | None = None
        self.on_relay: Callable[[RelayGreeting, asyncio.StreamReader], Awaitable[None]] | None = None
        self.on_figures: Callable[[WantFigures], TrackerFigures | None] | None = None
        self.on_stop: Callable[[], None] | None = None
        self.on_tick: list[Callable[[], object]] = []
        self.on_last_viewer_gone: Callable[[], object] = lambda: None
        self.on_other_record: Callable[[Envelope, asyncio.StreamWriter], object] = lambda envelope, probe: None
        """Takes the records that belong to no trial yet."""
        self._eager_until = self._attentive_until = 0.0
        self._roused: asyncio.Future[None] | None = None
        self._told: str | None = None
        self._faults: set[str] = set()

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        control, probes = socket.socket(fileno=self.start["control_fd"]), socket.socket(fileno=self.start["probe_fd"])
        servers = [
            await asyncio.start_unix_server(self._serve_client, sock=control, limit=_MAX_RECORD_BYTES),
            await asyncio.start_unix_server(self._serve_probe, sock=probes, limit=_MAX_RECORD_BYTES, backlog=1024),
        ]
        ticking = asyncio.ensure_future(self._tick())
        try:
            yield
        finally:
            ticking.cancel()
            for server in servers:
                server.close()

    def hurry(self, seconds: float = 1.5) -> None:
        """Write more often for a while, so that a change shows at once."""
        self._eager_until = self.recorder.now() + seconds
        self._rouse()
        self.flush()

    async def _tick(self) -> None:
        sampled = -_TICK_S
        while True:
            now = self.recorder.now()
            if now - sampled >= _TICK_S - _EAGER_TICK_S / 2:
                sampled = now
                for action in (self.sampler.tick, *self.on_tick, self.surroundings.tick):
                    self.guarded(action)
            self.guarded(self.flush)
            await asyncio.sleep(_EAGER_TICK_S if now < self._eager_until else _TICK_S)
            if self._can_rest():
                self._roused = asyncio.get_running_loop().create_future()
                await first_of(self._roused, timeout=_CALM_TICK_S - _TICK_S)

    def _can_rest(self) -> bool:
        """Each tick takes CPU time from the job, so a calm session that nobody is working with has few."""
        is_attended = self.recorder.now() < max(self._attentive_until, self._eager_until)
        return self.recorder.node.is_calm and not (is_attended or self.sampler.is_frugal)

    def _rouse(self) -> None:
        self._attentive_until = self.recorder.now() + _ATTENTIVE_S
        if self._roused:
            settle(self._roused, None)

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
        for ingest in self.ingests.values():
            ingest.flush()
        self.output.flush()
        self.recorder.flush()
        if self.recorder.alert != self._told:  # a viewer cannot learn this from a log that is not being written
            self._told = self.recorder.alert
            for viewer in self.viewers:
                viewer.write(encode(Health(problem=self._told)))

    def tell_of_end(self, is_storing: bool = False) -> None:
        health = HealthAtEnd(problem=self._told, last_lines=self.last_lines, is_storing=is_storing)
        for viewer in self.viewers:
            viewer.write(encode(health))

    async def _serve_probe(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError, ValueError, asyncio.CancelledError), contextlib.closing(writer):
            pids = PeerPids(writer.get_extra_info("socket"))
            while (line := await reader.readline()).endswith(b"\n"):
                self.guarded(lambda: self._take(pids.translated(json.loads(line)), writer))

    def _take(self, envelope: Envelope, probe: asyncio.StreamWriter) -> None:
        record, ingest = envelope["record"], self.ingests.get(envelope["reporter"])
        if record["type"] == "notice":
            if self.recorder.redact(record["text"]) not in (line.text for line in self.recorder.node.log[-50:]):
                self.recorder.notice(record["text"])
        elif record["type"] == "dropped":
            self.recorder.gap("measurements", "dropped", self.recorder.seconds(record["since"]), record["records"])
        elif record["type"] == "secrets":
            self._learn(record)
        elif record["type"] == "preview":
            self._previews.take(envelope["reporter"], record)
        elif record["type"] == "sightings":
            self.surroundings.take(record)
        elif ingest and record["type"] != "loader":
            if record["type"] == "calls":
                ingest.consumer = probe
            elif record["type"] == "samples":
                self.surroundings.take(record)
            ingest.take(record, envelope["at"])
        else:
            self.on_other_record(envelope, probe)
        if record["type"] in ("loader", "waiting", "hazard"):
            self._rouse()

    def _learn(self, secrets: Secrets) -> None:
        if secrets not in self._secrets:
            self._secrets.append(secrets)
            self.recorder.redact.learn(secrets["variables"])
            for relay in self._wanting_secrets:
                relay.write(encode(secrets))

    async def _share_secrets(self, reader: asyncio.StreamReader, relay: asyncio.StreamWriter) -> None:
        relay.write(b"".join(map(encode, self._secrets)))
        self._wanting_secrets.add(relay)
        try:
            await reader.read()
        finally:
            self._wanting_secrets.discard(relay)

    async def _serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(ConnectionError, asyncio.CancelledError, *MALFORMED), contextlib.closing(writer):
            command: Command | Attach | RelayGreeting | SecretsWanted = json.loads(await reader.readline())
            if command["type"] == "attach":
                await self._keep_viewer(reader, writer)
                return
            if command["type"] == "secrets_wanted":
                await self._share_secrets(reader, writer)
                return
            if command["type"] == "relay" or command["type"] == "relay_follows":
                if self.on_relay:
                    await self.on_relay(command, reader)
                return
            # Building a source may take minutes. Empty lines tell the client that the engine is not frozen.
            reply = asyncio.ensure_future(self._reply_to(command))
            while not reply.done():
                if not writer.is_closing():
                    writer.write(b"\n")
                await asyncio.wait([reply], timeout=1)
            self.flush()
            writer.write(encode(reply.result()))
            await writer.drain()

    async def _reply_to(self, command: Command) -> Reply:
        try:
            if command["type"] != "stop" and time.time() > command.get("expires", math.inf):
                raise UsageError("the session's engine was held up, and has not carried this out")
            if command["type"] == "set" and self.on_set:
                self.recorder.redact.learn(command["settings"])
                return {"text": await self.on_set(command)}
            if command["type"] == "tune" and self.on_tune:
                return {"text": await self.on_tune(command)}
            if command["type"] == "enter" and self.on_enter:
                return {"text": await self.on_enter(command)}
            if command["type"] == "look":
                return {"preview": await self._previews.answer(command)}
            if command["type"] == "figures" and self.on_figures:
                return {"figures": self.on_figures(command)}
            if command["type"] == "stop" and self.on_stop:
                self.on_stop()
                return {"text": "Stopping."}
            raise UsageError(f"a {self.recorder.node.mode} session does not take '{command['type']}'")
        except UsageError as error:
            return {"error": str(error), "code": error.code, "promise": error.promise}

    async def _keep_viewer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The connection closes however the viewer ends, so the engine always knows whether anyone is watching."""
        self.viewers.add(writer)
        try:
            writer.write(encode(Health(problem=self._told)))
            while await reader.read(64):
                self._rouse()
        finally:
            self.viewers.discard(writer)
            if not self.viewers:
                self.on_last_viewer_gone()
