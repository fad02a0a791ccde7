"""The process that reads a job's output, hides its secrets and stores it.

One thread only empties the job's pipe. Two others pass the output on, to the file and to the engine, each through a
backlog that drops its oldest lines when it is full. So the job waits for neither, and the end of its output is kept.
`probe/job/relay_keeper.py` starts this process, and replaces it if it dies.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import itertools
import json
import os
import re
import signal
import socket
import sys
import threading
import time
from collections import deque
from pathlib import Path

from dltui.engine.recording.output_file import OutputFile, left_out
from dltui.model.secret_streams import RedactedStream
from dltui.model.secrets import Redactor
from dltui.probe.job.relay_keeper import WORD_VARIABLE
from dltui.protocol.events import GapCause
from dltui.protocol.output import OutputLoss, OutputNews, RelayGreeting, SecretsWanted
from dltui.protocol.wire import encode

PIPE_BYTES = 1 << 20
_FILES_BACKLOG_BYTES = 32 << 20
_PIECE_BYTES = 128 << 10
_TRICKLE_BYTES = 16 << 10
_GATHER_S = 0.05
_TELL_EVERY_S = 0.25
_RETRY_S = 0.5
_LAST_WORDS_S = 5
_HANGING_NS = 2 * 10**9
_LINE_END = re.compile(rb"[\r\n]")


class Backlog:
    """Drops whole lines only, as the rest of a line could be a secret without the name that marks it."""

    def __init__(self, most_bytes: int) -> None:
        self.is_closed = False
        self._most_bytes = most_bytes
        self._data = bytearray()
        self._dropped_lines: int | None = None
        self._drops_rest_of_line = False
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._data)

    def put(self, data: bytes) -> None:
        with self._changed:
            self._data += data
            excess = len(self._data) - self._most_bytes
            if excess > 0 or self._drops_rest_of_line:
                line_end = _LINE_END.search(self._data, max(0, excess))
                cut = line_end.end() if line_end else len(self._data)
                self._dropped_lines = (self._dropped_lines or 0) + self._data.count(b"\n", 0, cut)
                self._drops_rest_of_line = line_end is None
                del self._data[:cut]
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._changed.notify()

    def take(self, patience_s: float | None = None) -> tuple[int | None, bytes]:
        """The next piece, after the number of lines that were dropped before it, if anything was."""
        with self._changed:
            self._changed.wait_for(lambda: self._data or self.is_closed, patience_s)
            dropped, self._dropped_lines = self._dropped_lines, None
            piece = bytes(self._data[:_PIECE_BYTES])
            del self._data[:_PIECE_BYTES]
            return dropped, piece


class Storing:
    """The way from the file's backlog into the file. One thread runs it, and another tells the engine of its state."""

    def __init__(self, path: Path, redact: Redactor) -> None:
        self.backlog = Backlog(_FILES_BACKLOG_BYTES)
        self.losses: deque[OutputLoss] = deque(maxlen=100)
        self.jobs_variables: deque[dict[str, str]] = deque()
        """Those with secrets, which are learnt before the next piece is stored."""
        self.stored_bytes = 0
        self.is_done = False
        self._file, self._redact = OutputFile(path), redact
        self._is_writing = False
        self._held_up_by: GapCause = "dropped"
        self._began_ns = self._whole_until_ns = time.perf_counter_ns()

    @property
    def is_behind(self) -> bool:
        return self._is_writing or len(self.backlog) > 0

    def run(self) -> None:
        stream = RedactedStream(self._redact)
        while not self.is_done:
            is_last = self.backlog.is_closed and len(self.backlog) <= _PIECE_BYTES
            dropped, piece = self.backlog.take()
            self._is_writing, note = True, b""
            if dropped is not None:
                stream = RedactedStream(self._redact)
                note = left_out(f"{dropped:,} lines here, which could not be stored in time")
                self._note_loss(self._held_up_by, self._whole_until_ns, dropped)
            while self.jobs_variables:
                self._redact.learn(self.jobs_variables.popleft())
            data = note + stream.feed(piece)
            if is_last:
                data += stream.finish()
            if data:
                self._store(data)
            if not self.backlog:
                self._held_up_by, self._whole_until_ns = "dropped", time.perf_counter_ns()
            self._is_writing, self.is_done = False, is_last

    def _store(self, data: bytes) -> None:
        """Tries again for as long as the job runs."""
        while True:
            is_last_chance, began_ns = self.backlog.is_closed, time.perf_counter_ns()
            try:
                has_shortened = self._file.append(data, is_last_chance)
                break
            except OSError as error:
                self._held_up_by = "disk_full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "storage"
            if is_last_chance:
                self._note_loss(self._held_up_by, self._whole_until_ns, data.count(b"\n"))
                return
            time.sleep(_RETRY_S)
        self.stored_bytes += len(data)
        if has_shortened:
            self._note_loss("disk_full" if self._held_up_by == "disk_full" else "budget", self._began_ns, None)
        if time.perf_counter_ns() - began_ns > _HANGING_NS:
            self._held_up_by = "storage"

    def _note_loss(self, cause: GapCause, since_ns: int, lines: int | None) -> None:
        self.losses.append({"cause": cause, "since_ns": since_ns, "lines": lines})


def _tell_engine(address: str, backlog: Backlog, storing: Storing, storer: threading.Thread) -> None:
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as engine:
        engine.connect(address)
        engine.sendall(encode(RelayGreeting(type="relay")))
        is_done = False
        while not is_done:
            is_done, is_closed = not storer.is_alive(), backlog.is_closed
            is_quiet = not (storing.is_behind or storing.losses)
            skipped, piece = backlog.take(None if is_quiet else 0)
            news: OutputNews = {
                "skipped_lines": skipped,
                "text": piece.decode("latin-1"),
                "losses": [storing.losses.popleft() for _ in range(len(storing.losses))],
                "stored_bytes": storing.stored_bytes,
                "is_behind": storing.is_behind,
                "is_closed": is_closed,
            }
            engine.sendall(encode(news))
            storer.join(_TELL_EVERY_S)


def _hear_of_secrets(address: str, storing: Storing) -> None:
    """The job may set secrets in its own environment, and only its probes see those."""
    with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as engine:
        engine.connect(address)
        engine.sendall(encode(SecretsWanted(type="secrets_wanted")))
        for line in engine.makefile("rb"):
            storing.jobs_variables.append(json.loads(line)["variables"])


def _job_command() -> list[str]:
    words = (os.environ.get(f"{WORD_VARIABLE}{at}") for at in itertools.count())
    return [word or "" for word in itertools.takewhile(lambda word: word is not None, words)]


def main() -> None:
    """The pipe is its standard input. Every signal is blocked: a scheduler's is meant for the job."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.setsid()
    with open("/proc/self/fd/0", "rb", buffering=0) as pipe:
        try:
            fcntl.flock(pipe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:  # another keeper's relay was first
            return
        fcntl.lockf(pipe, fcntl.LOCK_SH)  # this kind of lock tells the keepers who holds it
        _relay(pipe.fileno(), Path(sys.argv[1]), sys.argv[2])


def _relay(pipe: int, file: Path, address: str) -> None:
    storing, for_engine = Storing(file, Redactor(_job_command())), Backlog(_PIECE_BYTES)
    storer = threading.Thread(target=storing.run, daemon=True)
    teller = threading.Thread(target=_tell_engine, args=(address, for_engine, storing, storer), daemon=True)
    storer.start()
    teller.start()
    threading.Thread(target=_hear_of_secrets, args=(address, storing), daemon=True).start()
    while data := os.read(pipe, PIPE_BYTES):
        storing.backlog.put(data)
        for_engine.put(data)
        if len(data) < _TRICKLE_BYTES:  # waking for every line would take CPU time from the job
            time.sleep(_GATHER_S)
    for_engine.close()
    storing.backlog.close()
    storer.join()
    teller.join(_LAST_WORDS_S)
