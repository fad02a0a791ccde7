"""Talking to a running engine."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import select
import socket
import time
from pathlib import Path
from typing import Any

from dltui.engine.system.job_process import JobProcess
from dltui.model.errors import UsageError
from dltui.protocol.commands import Attach, Command, Health, Reply
from dltui.protocol.wire import encode
from dltui.session.store import address_file, beside, event_logs

_SILENT_S = 60  # another machine's engine writes every second; a shared file system may show that late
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
        self._socket = _connect(address)
        self._socket.sendall(encode(Attach(type="attach")))
        self._heard = b""
        self._takes_nudges = False

    def nudge(self) -> None:
        """Asks the engine to write often for the next few seconds."""
        if self.alive and self._takes_nudges:
            with contextlib.suppress(OSError, ValueError):  # it may be closed meanwhile
                room = select.poll()
                room.register(self._socket, select.POLLOUT)
                if room.poll(0):
                    self._socket.send(b"\n", getattr(socket, "MSG_NOSIGNAL", 0))

    def poll(self, patience_s: float = 0) -> bool:
        """Whether the engine still runs."""
        if self.alive:
            waiting = select.poll()
            waiting.register(self._socket, select.POLLIN)
            if waiting.poll(patience_s * 1000):
                self._listen()
        return self.alive

    def wait(self, patience_s: float) -> None:
        """Wait until the engine has ended."""
        deadline = time.monotonic() + patience_s
        while time.monotonic() < deadline and self.poll(0.05):
            pass

    def _listen(self) -> None:
        data = b""
        with contextlib.suppress(OSError):
            data = self._socket.recv(1 << 16)
        self.alive = bool(data)
        *lines, self._heard = (self._heard + data).split(b"\n")
        if lines:
            health: Health = json.loads(lines[-1])
            self.problem, self._takes_nudges = health["problem"], health.get("takes_nudges", False)

    def close(self) -> None:
        self.alive = False
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # forked workers may hold a copy
        self._socket.close()


def send(address: str, command: Command, patience_s: float = ANSWER_PATIENCE_S) -> str:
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
        code = "needs_consent" if reply.get("kind") == "NeedsConsent" else reply.get("code")
        raise UsageError(reply["error"], code=code)
    return reply["text"]


def _announced(folder: Path) -> list[tuple[Path, dict[str, Any]]]:
    found = []
    for log in event_logs(folder):
        with contextlib.suppress(OSError, ValueError):
            # A session from someone else must not aim this user's commands at a socket of its choosing.
            if address_file(log).stat().st_uid == os.getuid():
                found.append((log, dict(json.loads(address_file(log).read_bytes()))))
    return found


def local_address(folder: Path) -> str | None:
    """The control socket of the session's engine on this machine, if it runs."""
    for _, engine in _announced(folder):
        runtime = Path(str(engine.get("runtime")))
        with contextlib.suppress(OSError):
            ours = runtime.name.startswith("dltui-") and runtime.stat().st_uid == os.getuid()
            if ours and engine.get("host") == socket.gethostname():
                _connect(str(runtime / "control")).close()
                return str(runtime / "control")
    return None


def _is_locked(file: Path) -> bool:
    """Unlike a socket or a pid, a lock shows from another container and from another private /tmp."""
    with contextlib.suppress(OSError):
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
    return False


def _may_be_running(log: Path, engine: dict[str, Any]) -> bool:
    """For an engine without a lock: the file system has none, or an earlier release started it."""
    with contextlib.suppress(OSError):
        if engine.get("host") == socket.gethostname():
            return b"dltui.engine.main" in Path(f"/proc/{engine.get('pid')}/cmdline").read_bytes()
        with log.open("rb") as file:  # on NFS, only opening a file brings its time up to date
            return time.time() - os.fstat(file.fileno()).st_mtime < _SILENT_S
    return False


def is_recording(folder: Path) -> bool:
    """Whether an engine of the session runs, on any machine."""
    locked = (address_file(log).exists() and _is_locked(beside(log, "engine", ".txt")) for log in event_logs(folder))
    return any(locked) or any(_may_be_running(*each) for each in _announced(folder)) or bool(local_address(folder))


def local_job(folder: Path) -> JobProcess | None:
    """The session's command on this machine, if it still runs."""
    jobs = map(JobProcess.recorded, reversed(event_logs(folder)))
    return next((job for job in jobs if job and job.is_running()), None)


def is_running(folder: Path) -> bool:
    """A job that has outlived its engine still writes its output there."""
    return is_recording(folder) or local_job(folder) is not None
