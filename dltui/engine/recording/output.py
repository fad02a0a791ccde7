"""A workload's output on its way into the log, at a rate that a flood cannot exceed."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from dltui.engine.recording.recorder import Recorder
from dltui.model.secrets import Redactor
from dltui.model.text import printable

_BURST_LINES = 500
_LINES_PER_S = 20
_LINE_LENGTH = 1000
_HELD_BYTES = 4000  # more than is shown, so that a secret at the cut is still recognised
_TAIL_LINES = 40
_READ_BYTES = 1 << 20
_READS_PER_TICK = 64


def _visible(line: bytes) -> bytes:
    """What a terminal would be left showing of a line that a progress bar redraws."""
    return line.rstrip(b"\r").rpartition(b"\r")[2][:_HELD_BYTES]


def shown_line(line: bytes, redact: Redactor) -> str:
    return redact(printable(_visible(line).decode(errors="replace")))[:_LINE_LENGTH]


def last_lines(path: Path, count: int, redact: Redactor) -> list[str]:
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.seek(max(0, path.stat().st_size - _READ_BYTES))
        lines = file.read(_READ_BYTES).removesuffix(b"\n").split(b"\n")[bool(start) :]
        return [shown_line(line, redact) for line in lines[-count:]] if lines != [b""] else []
    return []


class OutputLog:
    def __init__(self, recorder: Recorder) -> None:
        self.tail: list[str] = []
        self._recorder = recorder
        self._partial = b""
        self._lines: list[bytes] = []
        self._skipped = 0
        self._allowance = float(_BURST_LINES)
        self._flushed = 0.0

    def feed(self, data: bytes) -> None:
        *lines, partial = (self._partial + data).split(b"\n")
        self._partial = _visible(partial) + partial[-1:] * partial.endswith(b"\r")
        self._lines += lines
        # The newest lines are the ones kept: they hold the traceback.
        excess = len(self._lines) - _BURST_LINES
        if excess > 0:
            self._skipped += excess
            del self._lines[:excess]

    def skip(self, lines: int) -> None:
        """Lines that are not worth splitting, as newer ones follow at once."""
        self._skipped += len(self._lines) + lines
        self._lines, self._partial = [], b""

    def flush(self, final: bool = False) -> None:
        now = self._recorder.now()
        self._allowance = min(_BURST_LINES, self._allowance + (now - self._flushed) * _LINES_PER_S)
        self._flushed = now
        if final and self._partial:
            self.feed(b"\n")
        if not self._lines:
            return
        keep = min(len(self._lines), max(int(self._allowance), _TAIL_LINES if final else 1))
        self._allowance = max(0, self._allowance - keep)
        skipped = self._skipped + len(self._lines) - keep
        lines = [shown_line(line, self._recorder.redact) for line in self._lines[-keep:]]
        lines = [f"({skipped:,} lines of output left out)"] * bool(skipped) + lines
        self._lines, self._skipped = [], 0
        self.tail = (self.tail + lines)[-_TAIL_LINES:]
        self._recorder.record({"type": "output", "lines": lines})


class OutputFollower:
    """Reads the file that a job writes its output to. The job never waits for this."""

    def __init__(self, path: Path, log: OutputLog, recorder: Recorder) -> None:
        self._path, self._log, self._recorder = path, log, recorder
        self._descriptor: int | None = None
        self._offset = 0
        self._last_bytes = b""

    def read(self, to_the_end: bool = False) -> None:
        if self._descriptor is None:
            try:
                self._descriptor = os.open(self._path, os.O_RDONLY)
            except OSError:
                return
        if os.pread(self._descriptor, len(self._last_bytes), self._offset - len(self._last_bytes)) != self._last_bytes:
            self._offset, self._last_bytes = 0, b""
            self._recorder.notice("The command emptied its own output file, as `> /dev/stdout` does.", error=True)
        size = os.fstat(self._descriptor).st_size
        for _ in range(size // _READ_BYTES + 1 if to_the_end else _READS_PER_TICK):
            if not (data := os.pread(self._descriptor, _READ_BYTES, self._offset)):
                break
            self._offset, self._last_bytes = self._offset + len(data), data[-64:]
            if size - self._offset > _READ_BYTES and b"\n" in data:
                self._log.skip(data.count(b"\n"))
                data = data.rpartition(b"\n")[2]
            self._log.feed(data)
