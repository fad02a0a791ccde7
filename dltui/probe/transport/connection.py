"""A process's connection to the engine, and the thread that sends its figures."""

from __future__ import annotations

import _thread
import fcntl
import json
import os
import socket
import weakref
from collections.abc import Callable
from time import monotonic, perf_counter_ns, sleep  # by name, as a job may replace them in `time`
from typing import Protocol

from dltui.model.errors import one_line
from dltui.probe.safety.faults import ignoring, raise_if_the_jobs
from dltui.probe.safety.forks import keep_forever
from dltui.probe.safety.locking import RLock
from dltui.probe.safety.snapshot import Snapshot
from dltui.probe.safety.threads import start_unseen_thread
from dltui.probe.transport.pacing import Pacer
from dltui.probe.transport.switching import switch_interval
from dltui.protocol.commands import LoaderChange
from dltui.protocol.previews import PreviewRequest
from dltui.protocol.records import Envelope, Record
from dltui.protocol.wire import encode

MAX_BACKLOG_BYTES = 8 << 20
# A young trial is sampled 20 times a second and reports twice, so that its verdict comes soon. Later it is sampled
# 5 times a second, and reports once.
_PERIOD_S = 0.2
_YOUNG_PERIOD_S = 0.05
_YOUNG_NS = 15 * 10**9
_EAGER_SAMPLES = 24  # a new process reports sooner, so that a change of settings shows at once
_SEND_FLAGS = getattr(
    socket, "MSG_NOSIGNAL", 0
)  # a job may have restored SIGPIPE's default action, which would kill it
_HIGH_DESCRIPTOR = 1000


class _Socket(socket.socket):
    """A job may close every descriptor and then be given this one's number for something of its own."""

    def __init__(self, address: str) -> None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)
            connection.connect(address)
            # Numbers are given out from the lowest up, so a high one is not soon used again.
            lowest = min(_HIGH_DESCRIPTOR, os.sysconf("SC_OPEN_MAX") * 3 // 4)
            super().__init__(fileno=fcntl.fcntl(connection, fcntl.F_DUPFD_CLOEXEC, lowest))
        self.setblocking(False)
        self._identity = os.fstat(self.fileno())

    def is_ours(self) -> bool:
        with ignoring(OSError):
            return os.path.samestat(os.fstat(self.fileno()), self._identity)
        return False

    def release(self) -> None:
        if self.is_ours():
            self.close()
        else:
            self.detach()

    def __del__(self) -> None:
        """A plain socket would close its number, whoever has it by now."""


class Periodic(Protocol):
    """What the thread asks of each reporter."""

    def read_stacks(self) -> None: ...
    def sample(self) -> None: ...
    def read_lanes(self) -> None: ...
    def ask_for_preview(self, request: PreviewRequest) -> None: ...

    def flush(self) -> None: ...

    def forget(self) -> None: ...


def _ticks_between_reports(tick: int, is_young: bool) -> int:
    if tick <= _EAGER_SAMPLES:
        return 3
    return 10 if is_young else 5


class Connection:
    """Sends records without ever blocking: what the engine does not take in time is dropped and counted."""

    def __init__(
        self,
        address: str,
        on_lost: Callable[[], None] | None = None,
        on_change: Callable[[LoaderChange], None] | None = None,
    ) -> None:
        self.address = address
        self.reporters: list[Periodic] = []
        self.lost = False
        self.periods_passed = 1
        """Since the last sample. More than one pass while a long call keeps the GIL."""
        self._on_lost, self._on_change = on_lost, on_change
        self._start_afresh()
        _CONNECTIONS.add(self)

    def _start_afresh(self) -> None:
        self._socket: _Socket | None = None
        self._backlog = bytearray()
        self.stacks: Snapshot = {}
        """Those of the moment that is being sampled."""
        self._heard = b""
        self._in_mid_line = False
        self._dropped = self._dropping_since = 0
        self._gathering: int | None = None
        """The thread that is flushing. Its records leave together, which wakes the engine once."""
        self._lock = RLock()  # reentrant: a signal handler or a finalizer may send in mid-send
        self._closed = False
        self._noticed: set[str] = set()
        self.running = False
        self.hurry()

    def hurry(self) -> None:
        """A trial begins."""
        self._young_until = perf_counter_ns() + _YOUNG_NS

    @property
    def is_young(self) -> bool:
        return perf_counter_ns() < self._young_until

    def _after_fork(self) -> None:
        if self._socket is not None:
            self._socket.release()
        self._on_lost = None
        keep_forever(self.stacks)  # A frame that has ended may be the last to hold a CUDA tensor.
        self._start_afresh()
        for reporter in self.reporters:
            reporter.forget()

    def start(self) -> None:
        if self.running or self.lost:
            return
        self.running = True
        with ignoring(RuntimeError):  # no thread to be had: figures arrive when the process flushes
            start_unseen_thread(self._feed)

    def _feed(self) -> None:
        try:
            self._feed_until_closed()
        finally:
            switch_interval.restore()

    def _feed_until_closed(self) -> None:
        tick, pacer = 0, Pacer()
        while not (self._closed or self.lost):
            tick, is_young = tick + 1, self.is_young
            if not is_young:
                pacer.sleep_halfway(_PERIOD_S)
                self._read_lanes()
            self._sample(pacer, _YOUNG_PERIOD_S if is_young else _PERIOD_S)
            self._read_lanes()
            if tick % _ticks_between_reports(tick, is_young) == 0:
                self.guarded(self.flush)
            if tick % 3 == 0:
                self.guarded(self._take_changes)

    def _sample(self, pacer: Pacer, period_s: float) -> None:
        try:
            self.stacks, self.periods_passed = pacer.look(period_s, is_wanted=bool(self.reporters))
        except Exception as error:  # An audit hook of the job's may forbid reading frames.
            self.report_fault(error)
        # The frames keep the job's objects alive, so they are let go before anything that lets the job run.
        for reporter in tuple(self.reporters):
            self.guarded(reporter.read_stacks)
        self.stacks = {}
        for reporter in tuple(self.reporters):
            self.guarded(reporter.sample)

    def _read_lanes(self) -> None:
        for reporter in tuple(self.reporters):
            self.guarded(reporter.read_lanes)

    def _take_changes(self) -> None:
        if self._socket and self._socket.is_ours():
            with ignoring(OSError):
                self._heard += self._socket.recv(1 << 16)
            *lines, self._heard = self._heard.split(b"\n")
            for message in map(json.loads, lines):
                if message.get("type") == "preview":
                    for reporter in tuple(self.reporters):
                        reporter.ask_for_preview(message)
                elif self._on_change:
                    self._on_change(message)

    def guarded(self, action: Callable[[], object]) -> None:
        """Run the probe's own code so that a fault in it costs figures and nothing else."""
        try:
            action()
        except Exception as error:
            self.report_fault(error)

    def report_fault(self, error: BaseException) -> None:
        raise_if_the_jobs(error)
        self.notice_once(f"Some figures are missing: the probe met {one_line(error)}")

    def notice_once(self, text: str) -> None:
        if text not in self._noticed and len(self._noticed) < 8:
            self._noticed.add(text)
            self.send({"type": "notice", "text": text})

    def flush(self) -> None:
        try:
            self._gathering = _thread.get_ident()
            for reporter in tuple(self.reporters):
                self.guarded(reporter.flush)
        finally:
            self._gathering = None
        with self._lock:
            self._tell_of_drops()
            self._push()

    def _tell_of_drops(self) -> None:
        if self._dropped and len(self._backlog) <= MAX_BACKLOG_BYTES:
            record: Record = {"type": "dropped", "records": self._dropped, "since": self._dropping_since}
            self._dropped = 0
            self._backlog += encode(Envelope(reporter="", at=perf_counter_ns(), record=record))

    def send(self, record: Record, reporter: str = "", at: int | None = None) -> None:
        if self.lost or self._closed:
            return
        line = encode(Envelope(reporter=reporter, at=at or perf_counter_ns(), record=record))
        with self._lock:
            if len(self._backlog) > MAX_BACKLOG_BYTES:
                if not self._dropped:
                    self._dropping_since = perf_counter_ns()
                self._dropped += 1
            else:
                self._tell_of_drops()
                self._backlog += line
            if self._gathering != _thread.get_ident():
                self._push()

    def _push(self) -> None:
        try:
            while self._backlog:
                part = self._backlog[: 1 << 18]
                if self._socket is not None and self._socket.is_ours():
                    sent = self._socket.send(part, _SEND_FLAGS)
                    del self._backlog[:sent]
                    self._in_mid_line = part[sent - 1 : sent] != b"\n"
                else:
                    self._connect()
        except OSError as error:  # most often the engine is only behind, or descriptors have run out for now
            raise_if_the_jobs(error)
            if isinstance(error, (ConnectionError, FileNotFoundError, PermissionError)):
                self._backlog.clear()
                self.lost = True
                if self._on_lost:
                    self._on_lost()

    def _connect(self) -> None:
        if self._in_mid_line:
            del self._backlog[: self._backlog.find(b"\n") + 1]
        self._socket = None
        self._heard = b""
        self._in_mid_line = False
        self._socket = _Socket(self.address)

    def is_alive(self) -> bool:
        """Whether its engine still listens. A killed one leaves its socket's file behind."""
        with ignoring(OSError):
            if not (self.lost or self._closed):
                _Socket(self.address).release()
                return True
        return False

    def drain(self, patience_s: float = 1.0) -> None:
        """Send what is left. Only for the end of a process or a trial: it may wait."""
        self.flush()
        deadline = monotonic() + patience_s
        while self._backlog and not self.lost and monotonic() < deadline:
            sleep(0.002)
            with self._lock:
                self._tell_of_drops()
                self._push()

    def close(self) -> None:
        self.drain()
        with self._lock:
            self._closed = True
            self._backlog.clear()
            if self._socket is not None:
                self._socket.release()
                self._socket = None
        _CONNECTIONS.discard(self)


_CONNECTIONS: weakref.WeakSet[Connection] = weakref.WeakSet()


def _reset_connections() -> None:
    for connection in tuple(_CONNECTIONS):
        connection._after_fork()


os.register_at_fork(after_in_child=_reset_connections)
