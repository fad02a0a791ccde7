"""A process's line to the engine, and the thread that feeds it."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import threading
import time
import weakref
from collections.abc import Callable
from typing import Protocol

from dltui.model.errors import one_line
from dltui.model.events import Event, encode

MAX_BACKLOG_BYTES = 8 << 20
_SAMPLE_EVERY_S = 0.05
_SAMPLES_PER_FLUSH = 10
_EAGER_SAMPLES = 24  # a new process reports sooner, so that a change of settings shows at once
_GOLDEN = 0.6180339887
_SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)  # a job may have restored SIGPIPE's default, which kills


class Reporter(Protocol):
    def sample(self) -> None: ...

    def flush(self) -> None: ...

    def forget(self) -> None: ...


class Link:
    """Sends records without ever blocking: what the engine does not take in time is dropped and counted."""

    def __init__(
        self, address: str, on_lost: Callable[[], None] | None = None, on_command: Callable[[Event], None] | None = None
    ) -> None:
        self.address = address
        self.reporters: list[Reporter] = []
        self.lost = False
        self._on_lost, self._on_command = on_lost, on_command
        self._start_afresh()
        _LINKS.add(self)

    def _start_afresh(self) -> None:
        self._socket: socket.socket | None = None
        self._backlog = bytearray()
        self._heard = b""
        self._dropped = 0
        self._lock = threading.RLock()  # reentrant: a signal handler or a finalizer may send in mid-send
        self._closed = False
        self._faults: set[str] = set()
        self.running = False

    def _after_fork(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._on_lost = None
        self._start_afresh()
        for reporter in self.reporters:
            reporter.forget()

    def start(self) -> None:
        if self.running or self.lost:
            return
        self.running = True
        with contextlib.suppress(RuntimeError):  # no thread to be had: figures arrive when the process flushes
            threading.Thread(target=self._feed, name="dltui-probe", daemon=True).start()

    def _feed(self) -> None:
        tick = 0
        while not (self._closed or self.lost):
            tick += 1
            # An uneven beat cannot fall into step with the training loop and see only one of its phases.
            time.sleep(_SAMPLE_EVERY_S * (0.75 + tick * _GOLDEN % 0.5))
            for reporter in tuple(self.reporters):
                self.guarded(reporter.sample)
            if tick % (3 if tick <= _EAGER_SAMPLES else _SAMPLES_PER_FLUSH) == 0:
                self.flush()
                self.guarded(self._take_commands)

    def _take_commands(self) -> None:
        if self._on_command and self._socket:
            with contextlib.suppress(OSError):
                self._heard += self._socket.recv(1 << 16)
            *lines, self._heard = self._heard.split(b"\n")
            for line in lines:
                self._on_command(json.loads(line))

    def guarded(self, action: Callable[[], object]) -> None:
        """Run the probe's own code so that a fault in it costs figures and nothing else."""
        try:
            action()
        except Exception as error:
            self.report_fault(error)

    def report_fault(self, error: BaseException) -> None:
        cause = one_line(error)
        if cause not in self._faults and len(self._faults) < 8:
            self._faults.add(cause)
            self.send({"type": "notice", "text": f"Some figures are missing: the probe met {cause}"})

    def flush(self) -> None:
        for reporter in tuple(self.reporters):
            self.guarded(reporter.flush)
        with self._lock:
            if self._dropped and not self._backlog:
                dropped, self._dropped = self._dropped, 0
                self.send({"type": "notice", "text": f"The engine fell behind, and {dropped} records were dropped."})
            self._push()

    def send(self, record: Event) -> None:
        if self.lost or self._closed:
            return
        line = encode(record)
        with self._lock:
            if len(self._backlog) > MAX_BACKLOG_BYTES:
                self._dropped += 1
            else:
                self._backlog += line
            self._push()

    def _push(self) -> None:
        try:
            if self._socket is None and self._backlog:
                self._connect()
            while self._backlog and self._socket is not None:
                del self._backlog[: self._socket.send(self._backlog[: 1 << 18], _SEND_FLAGS)]
        except BlockingIOError:
            pass
        except (ConnectionError, FileNotFoundError, PermissionError):
            self._backlog.clear()
            self.lost = True
            if self._on_lost:
                self._on_lost()
        except OSError:  # out of descriptors or buffers for now
            pass

    def _connect(self) -> None:
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        try:
            connection.setblocking(False)
            connection.connect(self.address)
        except OSError:
            connection.close()
            raise
        self._socket = connection

    def drain(self, patience_s: float = 1.0) -> None:
        """Send what is left. Only for the end of a process or a trial: it may wait."""
        self.flush()
        deadline = time.monotonic() + patience_s
        while self._backlog and not self.lost and time.monotonic() < deadline:
            time.sleep(0.002)
            with self._lock:
                self._push()

    def close(self) -> None:
        self.drain()
        with self._lock:
            self._closed = True
            self._backlog.clear()
            if self._socket is not None:
                self._socket.close()
                self._socket = None
        _LINKS.discard(self)


_LINKS: weakref.WeakSet[Link] = weakref.WeakSet()


def _reset_links() -> None:
    for link in tuple(_LINKS):
        link._after_fork()


os.register_at_fork(after_in_child=_reset_links)
