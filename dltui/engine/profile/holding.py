"""Holding a user's command at its training loader, under the guard, while an examiner reads it in every rank."""

from __future__ import annotations

import json
import os
import select
import selectors
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from dltui.engine.profile.command_process import CommandProcess
from dltui.engine.recording.output import OutputTail
from dltui.engine.runtime import runtime_folder
from dltui.model.commands import Command
from dltui.model.errors import UsageError
from dltui.model.secrets import Redactor
from dltui.model.text import printable
from dltui.probe.safety.source import SourceLine
from dltui.protocol.commands import TrialOptions
from dltui.protocol.guarding import REMOVED
from dltui.protocol.holding import EXAMINE_VARIABLE, Arrived, RankMessage, Task

_LOOK_EVERY_S = 0.1
_SILENCE_PATIENCE_S = 120.0
_LATE_RANKS_PATIENCE_S = 10.0
_EXIT_PATIENCE_S = 1.0
_ENDING_PATIENCE_S = 10.0
_MOST_MESSAGE_BYTES = 256 << 20


@dataclass(frozen=True)
class Held:
    results: dict[int, dict[str, Any]]
    """What the examiner returned, by rank and in their order. There is at least one. No secret is hidden in them."""
    world_size: int
    name: str
    made_at: SourceLine | None
    notices: tuple[str, ...] = ()
    """Lines for the user, which name the unfinished files that the guard has removed."""

    @property
    def missing(self) -> list[int]:
        """The ranks that never came to the loader, such as those of other machines."""
        return [rank for rank in range(self.world_size) if rank not in self.results]


@dataclass
class _Rank:
    arrival: Arrived | None = None
    result: dict[str, Any] | None = None
    unread: bytearray = field(default_factory=bytearray)


class _Ranks:
    """What the command's ranks have said."""

    def __init__(self, on_progress: Callable[[str], None]) -> None:
        self.arrived: dict[int, _Rank] = {}
        self.absent: dict[int, str] = {}
        self.world_size = 1
        self.began = self.last_heard = self.last_came = time.monotonic()
        self.reached_after_s = 0.0
        self._on_progress = on_progress

    @property
    def at_work(self) -> list[int]:
        return sorted(number for number, rank in self.arrived.items() if rank.result is None)

    @property
    def awaited(self) -> list[int]:
        return [number for number in range(self.world_size) if number not in self.arrived.keys() | self.absent.keys()]

    @property
    def are_done(self) -> bool:
        """A rank that is late gets as long again as the first one took."""
        if self.at_work or not (self.arrived or self.absent):
            return False
        patience_s = max(_LATE_RANKS_PATIENCE_S, self.reached_after_s)
        return not self.awaited or time.monotonic() > self.last_came + patience_s

    def hear(self, rank: _Rank, message: RankMessage) -> None:
        self.last_heard = time.monotonic()
        if message["type"] == "arrived" or message["type"] == "absent":
            self.last_came = self.last_heard
            self.reached_after_s = self.reached_after_s or self.last_came - self.began
            self.world_size = max(self.world_size, message["world_size"])
        if message["type"] == "arrived":
            rank.arrival = message
            self.arrived.setdefault(message["rank"], rank)
        elif message["type"] == "absent":
            self.absent[message["rank"]] = message["reason"]
        elif message["type"] == "examined":
            rank.result = message["result"]
        elif message["type"] == "failed":
            raise UsageError(f"{self.subject(rank)} could not be read: {message['error']}")
        elif message["text"] and rank is self.first:
            self._on_progress(message["text"])

    @property
    def first(self) -> _Rank:
        return self.arrived[min(self.arrived)]

    def subject(self, rank: _Rank) -> str:
        assert rank.arrival is not None
        if self.world_size == 1:
            return f"the loader {rank.arrival['name']}"
        return f"the loader {rank.arrival['name']} of rank {rank.arrival['rank']}"

    def held(self, redact: Redactor, notices: list[str]) -> Held:
        first = self.first.arrival
        assert first is not None
        return Held(
            {number: rank.result for number, rank in sorted(self.arrived.items()) if rank.result is not None},
            self.world_size,
            redact(printable(first["name"])),
            first["made_at"] and SourceLine(*first["made_at"]),
            tuple(notices),
        )


class _Listening:
    """One loop reads the command's output and its ranks' messages."""

    def __init__(self, command: CommandProcess, ranks: _Ranks, output: OutputTail, cleanup: ExitStack) -> None:
        self._command, self._ranks = command, ranks
        self._output, self._cleanup = output, cleanup
        self._selector = cleanup.enter_context(selectors.DefaultSelector())
        assert command.process.stdout is not None
        self._pipe = cleanup.enter_context(command.process.stdout).fileno()
        os.set_blocking(self._pipe, False)
        self._selector.register(self._pipe, selectors.EVENT_READ, self._take_output)
        self._selector.register(command.listener, selectors.EVENT_READ, self._accept)

    def until_done(self, patience_s: float) -> None:
        ranks = self._ranks
        while not ranks.are_done:
            events = self._selector.select(_LOOK_EVERY_S)
            for key, _ in events:
                key.data()
            if not events and self._command.process.poll() is not None:
                self._after_end()
                return
            if ranks.at_work and time.monotonic() > ranks.last_heard + patience_s:
                raise UsageError(self._silence(patience_s))
        if not ranks.arrived:
            raise UsageError(ranks.absent[min(ranks.absent)], code="no_loader")

    def end(self) -> None:
        """The output is read meanwhile, as the guard writes there too and a full pipe would stop it."""
        process, deadline = self._command.process, time.monotonic() + _ENDING_PATIENCE_S
        process.terminate()
        while time.monotonic() < deadline and select.select([self._pipe], [], [], _ENDING_PATIENCE_S)[0]:
            if not (data := os.read(self._pipe, 1 << 16)):
                break
            self._output.feed(data)

    def _silence(self, patience_s: float) -> str:
        ranks = self._ranks
        rank = ranks.arrived[ranks.at_work[0]]
        assert rank.arrival is not None
        text = f"{ranks.subject(rank)} gave nothing for {patience_s:g} s"
        lines = self._command.running_lines(rank.arrival["pid"])
        if loading := [line for line in lines if line != rank.arrival["iterated_at"]]:
            text += f", and stood at {' and '.join(loading)}"
        if missing := [str(number) for number in range(ranks.world_size) if number not in ranks.arrived]:
            return f"{text}; it may wait for rank {', '.join(missing)}, which never came to the loader"
        return f"{text}; --timeout SECONDS waits longer"

    def _after_end(self) -> None:
        """It is no failure if every rank that came has been examined."""
        ranks = self._ranks
        if ranks.arrived and not ranks.at_work:
            return
        ending = self._command.end()
        if "reason" in ending:
            raise UsageError(ending["reason"])
        ended = f"the command ended with status {ending.get('status')}"
        if ranks.arrived:
            raise UsageError(f"{ended} while its loader was read")
        ended += " before it iterated a training loader"
        if ending.get("status") == 0:
            ended += "; --loader NAME takes another"
        elif error := self._output.last_error():
            ended += f"; its last error was {error}"
        raise UsageError(ended, code="no_loader")

    def _take_output(self) -> None:
        if data := os.read(self._pipe, 1 << 16):
            self._output.feed(data)
        else:
            self._selector.unregister(self._pipe)

    def _accept(self) -> None:
        line = self._cleanup.enter_context(self._command.listener.accept()[0])
        self._selector.register(line, selectors.EVENT_READ, partial(self._read, line, _Rank()))

    def _read(self, line: socket.socket, rank: _Rank) -> None:
        data = b""
        with suppress(ConnectionError):
            data = line.recv(1 << 20)
        if not data:
            self._selector.unregister(line)
            with suppress(subprocess.TimeoutExpired):  # The guard is about to tell how it ended.
                self._command.process.wait(_EXIT_PATIENCE_S)
        rank.unread += data
        if len(rank.unread) > _MOST_MESSAGE_BYTES:
            raise UsageError(f"what was read of the loader takes over {_MOST_MESSAGE_BYTES >> 20} MiB")
        if b"\n" in data:
            *messages, rank.unread = rank.unread.split(b"\n")
            for message in messages:
                self._ranks.hear(rank, json.loads(message))


def _start(
    command: Command, task: Task, options: TrialOptions, runtime: Path, environment: Mapping[str, str]
) -> CommandProcess:
    (runtime / "cache").mkdir()
    (runtime / "task.json").write_text(json.dumps(task))
    return CommandProcess(command, runtime, options, {**environment, EXAMINE_VARIABLE: str(runtime / "task.json")})


def hold(
    command: Command,
    examiner: str,
    arguments: Mapping[str, Any] | None = None,
    options: TrialOptions | None = None,
    on_progress: Callable[[str], None] = lambda _: None,
    at_start: str = "",
    environment: Mapping[str, str] | None = None,
) -> Held:
    """Runs the command up to its loader, calls `examiner(holding, arguments)` there in each rank, and ends it.

    `at_start(arguments)` runs as each of its Python processes starts. Both are named as MODULE:FUNCTION. A failure is a
    UsageError, with the command's last output as its `help`. `options["timeout"]` is how long a loader may give
    nothing. `environment` is added to the command's own.
    """
    options, redact = options or {}, Redactor(command.words)
    task: Task = {"examiner": examiner, "at_start": at_start, "arguments": dict(arguments or {})}
    output, ranks = OutputTail(redact), _Ranks(lambda text: on_progress(redact(printable(text))))
    with ExitStack() as cleanup:
        runtime = runtime_folder()
        cleanup.callback(shutil.rmtree, runtime, ignore_errors=True)
        process = _start(command, task, options, runtime, environment or {})
        failure = None
        try:
            listening = _Listening(process, ranks, output, cleanup)
            try:
                listening.until_done(options.get("timeout") or _SILENCE_PATIENCE_S)
            except UsageError as error:
                failure = UsageError(redact(printable(str(error))), code=error.code)
            listening.end()
        finally:
            process.end()
    output.finish()
    lines = output.lines()
    if failure is None:
        return ranks.held(redact, [line for line in lines if line.startswith(REMOVED)])
    if lines:
        failure.help = "\n".join(["Its last output:", *(f"  {line}" for line in lines)])
    raise failure
