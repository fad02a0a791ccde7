"""A small process that tells whether a signal was sent to others besides this one."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Container, Iterable, Sequence

from dltui.engine.client.launch import signals_blocked

_REMEMBERED_S = 0.5
_ANSWER_PATIENCE_S = 1.0
# It writes the number of each signal that it gets. It answers a byte with a zero, to show that it has caught up.
_PROGRAM = """import os, select, signal, sys
os.set_blocking(0, False)
signal.set_wakeup_fd(0)
numbers = list(map(int, os.environ["SIGNALS"].split()))
for number in numbers: signal.signal(number, lambda *_: None)
signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
while select.select([0], [], []) and os.read(0, 1): os.write(0, bytes(1))"""


class SignalWitness:
    def __init__(self, numbers: Iterable[int], command: Sequence[str], in_own_group: bool) -> None:
        """The command is on its command line too, so that `pkill -f train.py` reaches it as it does the job."""
        self._environment = {**os.environ, "SIGNALS": " ".join(str(int(number)) for number in numbers)}
        # The interpreter's real path, so that `pkill dltui` misses it.
        self._command = [os.path.realpath(sys.executable), "-I", "-S", "-c", _PROGRAM, *command]
        self._in_own_group = in_own_group
        self._seen: list[tuple[int, float]] = []
        self._unanswered = 0
        self._process: subprocess.Popen[bytes] | None = None
        self.socket: socket.socket | None = None
        self._start()

    def _start(self) -> None:
        with contextlib.suppress(OSError), signals_blocked():
            ours, theirs = socket.socketpair()
            with theirs:
                self._process = subprocess.Popen(
                    self._command,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=self._environment,
                    preexec_fn=os.setpgrp if self._in_own_group else None,
                )
            self.socket, self._unanswered = ours, 0

    def listen(self) -> None:
        """Call when its socket can be read. One that was killed is replaced."""
        data = b""
        with contextlib.suppress(OSError):
            data = self.socket.recv(4096) if self.socket else b""
        now = time.monotonic()
        self._unanswered -= data.count(0)
        self._seen = [(number, at) for number, at in self._seen if now - at < _REMEMBERED_S + _ANSWER_PATIENCE_S]
        self._seen += [(number, now) for number in data if number]
        if not data and (self.close() or 0) < 0:
            self._start()

    def ask(self) -> None:
        if self.socket and self._process:
            with contextlib.suppress(OSError):
                if os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WNOHANG):
                    self._process.send_signal(signal.SIGCONT)
                self._unanswered += self.socket.send(b"?", socket.MSG_NOSIGNAL)

    def seen_around(self, moment: float, numbers: Container[int]) -> list[int]:
        """Those of these signals that it has had since just before `moment`. Others are kept. Call `ask` first."""
        deadline = time.monotonic() + _ANSWER_PATIENCE_S
        while self._unanswered and self.socket:
            if not select.select([self.socket], [], [], max(0, deadline - time.monotonic()))[0]:
                break
            self.listen()
        seen = [number for number, at in self._seen if number in numbers and at > moment - _REMEMBERED_S]
        self._seen = [(number, at) for number, at in self._seen if number not in numbers]
        return seen

    def close(self) -> int | None:
        process, self._process = self._process, None
        if self.socket:
            self.socket.close()
            self.socket = None
        if process is None:
            return None
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(0.05)
        process.kill()
        return process.wait()
