"""The engine's side of the warm process that trials are forked from."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from typing import Any

from dltui.engine.profile.command_process import CommandProcess
from dltui.engine.profile.guarded_process import GuardedProcess
from dltui.engine.server import Engine
from dltui.guard.client import Guard
from dltui.model.commands import Command
from dltui.model.errors import UsageError
from dltui.model.resources import python_command, with_dltui
from dltui.protocol.commands import Released, TrialExited, TrialOptions, TrialSpec, TrialStarted
from dltui.protocol.guarding import Ending
from dltui.protocol.wire import encode
from dltui.sources.resolving import Source

_OUTPUT_PAUSE_S = 0.02
_EXIT_PATIENCE_S = 1.0


class ForkClient:
    """The server takes a trial's spec. It answers with the trial's pid, and later with its exit status."""

    def __init__(self, engine: Engine, options: TrialOptions) -> None:
        self.options = options
        self.process: subprocess.Popen[bytes] | None = None
        self.unwanted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """The session is ending."""
        self._engine = engine
        self._guarded: GuardedProcess | None = None
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    @property
    def is_caller(self) -> bool:
        """For an object that lives in the process of `dltui.profile`'s caller, that process runs the trials."""
        return "caller_fd" in self.options

    @property
    def is_command(self) -> bool:
        return isinstance(self._guarded, CommandProcess)

    @property
    def guard(self) -> Guard:
        if self._guarded:
            return self._guarded.guard
        return Guard(None)

    def prepare_for(self, source: Source) -> None:
        """A command serves only its own loader, and a guard cannot be put on or taken off."""
        command = None
        if isinstance(self._guarded, CommandProcess):
            command = self._guarded.command
        is_guarded = self._guarded is not None
        if self.process and (Command.at(source.location) != command or source.is_users_code != is_guarded):
            self.close()

    async def start_trial(self, source: Source, spec: TrialSpec) -> int | None:
        """Returns the trial's pid, or None if the server ends first."""
        if self._streams is None:
            connection = await self._connect(source)
            if connection is None:
                return None
            self._streams = await asyncio.open_unix_connection(sock=connection)
        self.send(spec)
        started: TrialStarted | None = await self._receive()
        if started is None:
            return None
        return started["pid"]

    def send(self, message: TrialSpec | Released) -> None:
        if self._streams is not None:
            self._streams[1].write(encode(message))

    async def exit_status(self) -> int | None:
        exited: TrialExited | None = await self._receive()
        if exited is None:
            return None
        return exited["status"]

    async def _receive(self) -> Any:
        """None if the server has gone."""
        with contextlib.suppress(ConnectionError):
            if self._streams and (line := await self._streams[0].readline()):
                return json.loads(line)
        return None

    async def _connect(self, source: Source) -> socket.socket | None:
        if self.is_caller:
            return socket.socket(fileno=self.options["caller_fd"])
        if command := Command.at(source.location):
            held = self._guarded = CommandProcess(command, self._engine.runtime, self.options)
            self._follow(held.process)
            return await held.connection()
        ours, theirs = socket.socketpair()
        with theirs:
            self._follow(self._start_server(theirs.fileno(), source.is_users_code))
        return ours

    def _start_server(self, descriptor: int, is_guarded: bool) -> subprocess.Popen[bytes]:
        python = self.options.get("python") or sys.executable
        runtime = self._engine.runtime
        nice = 0 if is_guarded else self.options.get("nice", 0)  # The guard lowers its child's priority itself.
        command = python_command(python, "dltui.trial.fork_server", descriptor, runtime, nice)
        environment = with_dltui(os.environ) | {"PYTHONUNBUFFERED": "1"}
        if is_guarded:
            self._guarded = GuardedProcess(command, environment, runtime, self.options, os.getcwd(), [descriptor])
            return self._guarded.process
        try:
            return subprocess.Popen(
                command,
                pass_fds=[descriptor],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise UsageError(f"cannot run {python}: {error.strerror}") from None

    def _follow(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout is not None
        self.process = process
        os.set_blocking(process.stdout.fileno(), False)
        self._listen(process)

    def _listen(self, process: subprocess.Popen[bytes]) -> None:
        if process is self.process and process.stdout:
            asyncio.get_running_loop().add_reader(process.stdout, self._take_output, process)

    def _take_output(self, process: subprocess.Popen[bytes]) -> None:
        """Pauses after each read, so that a flood costs the engine little and slows only its source."""
        assert process.stdout is not None
        loop = asyncio.get_running_loop()
        loop.remove_reader(process.stdout)
        if self.read_output():
            loop.call_later(_OUTPUT_PAUSE_S, self._listen, process)

    def read_output(self) -> bool:
        """Whether more may come."""
        if self.process is None or self.process.stdout is None:
            return False
        try:
            data = os.read(self.process.stdout.fileno(), 1 << 16)
        except BlockingIOError:
            return True
        self._engine.output.feed(data)
        return bool(data)

    def close(self) -> Ending:
        process = self.process
        ending: Ending = {}
        if self._guarded:
            ending = self._guarded.end()
        elif process is not None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            ending = {"status": process.wait()}
        if process is not None and process.stdout is not None:
            self.read_output()
            asyncio.get_running_loop().remove_reader(process.stdout)
            process.stdout.close()
        if self._streams is not None:
            self._streams[1].close()
        self.process = self._streams = self._guarded = None
        return ending

    async def ending(self) -> Ending:
        """For a server that has hung up. Its socket closes a moment before the guard can tell how it ended."""
        if self._guarded:
            with contextlib.suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._guarded.process.wait, _EXIT_PATIENCE_S)
        return self.close()
