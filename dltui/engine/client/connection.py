"""Talking to a running engine."""

from __future__ import annotations

import contextlib
import json
import select
import socket
import time
from dataclasses import dataclass
from pathlib import Path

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
    return accepted(reply)


def accepted(reply: Reply) -> Reply:
    """Raises UsageError if it is a refusal."""
    if "error" in reply:
        raise UsageError(reply["error"], code=reply.get("code"), promise=reply.get("promise"))
    return reply


def announce_relay(address: str) -> None:
    with contextlib.suppress(OSError), _connect(address) as connection:
        connection.sendall(encode(RelayGreeting(type="relay_follows")))


@dataclass(frozen=True)
class Announced:
    """An engine, as the file beside its log describes it."""

    log: Path
    host: str
    runtime: Path
    slurm_job: str
    """Empty unless it runs on a node of a Slurm job."""
    slurm_node: str

    @property
    def address(self) -> str:
        return str(self.runtime / "control")

    def is_here(self) -> bool:
        """Whether it runs, and this process can connect to it."""
        if self.host == socket.gethostname() and self.runtime.name.startswith("dltui-"):
            with contextlib.suppress(OSError):
                if is_ours(self.runtime.stat().st_uid):
                    _connect(self.address).close()
                    return True
        return False

    def is_running(self) -> bool:
        return self.is_here() or is_being_written(self.log)


def _announced(folder: Path) -> list[Announced]:
    found = []
    for log in event_logs(folder):
        with contextlib.suppress(OSError, ValueError, TypeError):
            # A session from someone else must not aim this user's commands at a socket of its choosing.
            if is_ours(address_file(log).stat().st_uid):
                fields = dict(json.loads(address_file(log).read_bytes()))
                host, runtime, job, node = (
                    str(fields.get(name, "")) for name in ("host", "runtime", "slurm_job", "slurm_node")
                )
                found.append(Announced(log, host, Path(runtime), job, node))
    return found


def running_engines(folder: Path) -> list[Announced]:
    """On any machine. The newest comes first, since one that was killed elsewhere may still seem to run."""
    return [engine for engine in reversed(_announced(folder)) if engine.is_running()]


def local_address(folder: Path) -> str | None:
    """The control socket of the session's engine on this machine, if it runs."""
    return next((engine.address for engine in _announced(folder) if engine.is_here()), None)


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
