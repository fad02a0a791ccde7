"""Talking to a running engine."""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
import time
from pathlib import Path
from typing import Any

from dltui.model.errors import NeedsConsent, UsageError
from dltui.model.events import encode
from dltui.session.store import address_file, event_logs

_SILENT_S = 60  # another machine's engine writes every second; a shared file system may show that late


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
        self._socket.sendall(encode({"type": "attach"}))
        self._heard = b""

    def poll(self, patience_s: float = 0) -> bool:
        """Whether the engine still runs."""
        if self.alive:
            waiting = select.poll()
            waiting.register(self._socket, select.POLLIN)
            if waiting.poll(patience_s * 1000):
                self._listen()
        return self.alive

    def wait(self, patience_s: float) -> None:
        """For the engine to end."""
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
            self.problem = json.loads(lines[-1])["problem"]

    def close(self) -> None:
        self.alive = False
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # forked workers may hold a copy
        self._socket.close()


def send(address: str, command: str, patience_s: float = 600, **fields: Any) -> str:
    """The engine's answer. Raises UsageError if it refuses."""
    try:
        with _connect(address) as connection, connection.makefile("rb") as replies:
            connection.settimeout(patience_s)
            connection.sendall(encode({"type": command, **fields}))
            reply = json.loads(replies.readline())
    except TimeoutError:
        raise UsageError("the session has not answered yet") from None
    except (OSError, ValueError):
        raise UsageError("the session has ended") from None
    if "error" in reply:
        raise (NeedsConsent if reply.get("kind") == NeedsConsent.__name__ else UsageError)(reply["error"])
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


def is_running(folder: Path) -> bool:
    elsewhere = (log for log, engine in _announced(folder) if engine.get("host") != socket.gethostname())
    return local_address(folder) is not None or any(time.time() - log.stat().st_mtime < _SILENT_S for log in elsewhere)
