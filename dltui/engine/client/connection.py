"""Talking to a running engine."""

from __future__ import annotations

import contextlib
import json
import select
import socket
import time
from pathlib import Path
from typing import Any

from dltui.engine.system.job_process import JobProcess
from dltui.model.errors import UsageError
from dltui.model.ownership import is_ours
from dltui.protocol.commands import Attach, Command, Reply
from dltui.protocol.output import HealthAtEnd, RelayGreeting
from dltui.protocol.wire import encode
from dltui.session.engines import is_being_written
from dltui.session.store import address_file, event_logs

_TROUBLED_PATIENCE_S = 1
ANSWER_PATIENCE_S = 5
"""An engine that is working on a command sends an empty line every second."""


def _connect(address: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(2)
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    connection.settimeout(None)
    return connection


class Lease:
    """Tells an engine that somebody is watching, for as long as this process lives."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.alive = True
        self.problem: str | None = None
        self.is_ending = False
        """Whether the engine has nothing left to do but to write."""
        self.last_lines: list[str] = []
        """The end of the output of a job that has ended."""
        self._storing_at = 0.0
        self._socket = _connect(address)
        self._socket.sendall(encode(Attach(type="attach")))
        self._heard = b""

    def nudge(self) -> None:
        """Asks the engine to write often for the next few seconds."""
        if self.alive:
            with contextlib.suppress(OSError, ValueError):  # it may be closed meanwhile
                room = select.poll()
                room.register(self._socket, select.POLLOUT)
                if room.poll(0):
                    self._socket.send(b"\n", socket.MSG_NOSIGNAL)

    def poll(self, patience_s: float = 0) -> bool:
        """Whether the engine still runs."""
        while self.alive:
            waiting = select.poll()
            waiting.register(self._socket, select.POLLIN)
            if not waiting.poll(patience_s * 1000):
                break
            self._listen()
            patience_s = 0
        return self.alive

    def wait(self, patience_s: float) -> None:
        """Wait until the engine has ended, or has stored nothing more for this long."""
        began = time.monotonic()
        while self.poll(0.05):
            if self.is_ending and self.problem:
                patience_s = min(patience_s, _TROUBLED_PATIENCE_S)
            if time.monotonic() > max(began, self._storing_at) + patience_s:
                return

    def _listen(self) -> None:
        data = b""
        with contextlib.suppress(OSError):
            data = self._socket.recv(1 << 16)
        self.alive = bool(data)
        *lines, self._heard = (self._heard + data).split(b"\n")
        for line in lines:
            health: HealthAtEnd = json.loads(line)
            self.problem = health["problem"]
            if "is_storing" in health:
                self.is_ending, self.last_lines = not health["is_storing"], health["last_lines"]
                self._storing_at = time.monotonic()

    def disown(self) -> None:
        """In a fork: the lease stays its parent's."""
        self.alive = False
        self._socket.close()

    def close(self) -> None:
        self.alive = False
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # forked workers may hold a copy
        self._socket.close()


def send(address: str, command: Command, patience_s: float = ANSWER_PATIENCE_S) -> str:
    return exchange(address, command, patience_s)["text"]


def exchange(address: str, command: Command, patience_s: float = ANSWER_PATIENCE_S) -> Reply:
    """The engine's answer. Raises UsageError if it refuses, or is silent for `patience_s`."""
    try:
        with _connect(address) as connection, connection.makefile("rb") as replies:
            connection.settimeout(patience_s)
            command["expires"] = time.time() + patience_s - 1
            connection.sendall(encode(command))
            reply: Reply = json.loads(next((line for line in replies if line.strip()), b""))
    except (TimeoutError, BlockingIOError):
        raise UsageError(f"the session's engine has not answered for {patience_s:g} s; it may be stopped") from None
    except (OSError, ValueError):
        raise UsageError("the session has ended") from None
    if "error" in reply:
        raise UsageError(reply["error"], code=reply.get("code"), promise=reply.get("promise"))
    return reply


def announce_relay(address: str) -> None:
    with contextlib.suppress(OSError), _connect(address) as connection:
        connection.sendall(encode(RelayGreeting(type="relay_follows")))


def _announced(folder: Path) -> list[tuple[Path, dict[str, Any]]]:
    found = []
    for log in event_logs(folder):
        with contextlib.suppress(OSError, ValueError):
            # A session from someone else must not aim this user's commands at a socket of its choosing.
            if is_ours(address_file(log).stat().st_uid):
                found.append((log, dict(json.loads(address_file(log).read_bytes()))))
    return found


def local_address(folder: Path) -> str | None:
    """The control socket of the session's engine on this machine, if it runs."""
    for _, engine in _announced(folder):
        runtime = Path(str(engine.get("runtime")))
        with contextlib.suppress(OSError):
            ours = runtime.name.startswith("dltui-") and is_ours(runtime.stat().st_uid)
            if ours and engine.get("host") == socket.gethostname():
                _connect(str(runtime / "control")).close()
                return str(runtime / "control")
    return None


def is_recording(folder: Path) -> bool:
    """Whether an engine of the session runs, on any machine."""
    return any(map(is_being_written, event_logs(folder))) or bool(local_address(folder))


def local_job(folder: Path) -> JobProcess | None:
    """The session's command on this machine, if it still runs."""
    jobs = map(JobProcess.recorded, reversed(event_logs(folder)))
    return next((job for job in jobs if job and job.is_running()), None)


def is_running(folder: Path) -> bool:
    """A job that has outlived its engine still writes its output there."""
    return is_recording(folder) or local_job(folder) is not None
