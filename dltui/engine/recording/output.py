"""A workload's output on its way into the log, at a rate that a flood cannot exceed."""

from __future__ import annotations

import re

from dltui.engine.recording.merging import left_out_line
from dltui.engine.recording.recorder import Recorder
from dltui.model.secret_streams import RedactedStream
from dltui.model.secrets import Redactor
from dltui.model.text import printable
from dltui.protocol.events import Output

_BURST_LINES = 500
_LINES_PER_S = 20
_LINE_LENGTH = 1000
_HELD_BYTES = 4000  # more than is shown, as colour codes take no room
_TAIL_LINES = 40
_LAST_LINES = 20
_EXCEPTION = re.compile(rb"^(?:\[\w+\]: ?)?([\w.]*(?:Error|Exception): \S.*)", re.MULTILINE)


def _visible(line: bytes) -> bytes:
    """What a terminal would be left showing of a line that a progress bar redraws."""
    return line.rstrip(b"\r").rpartition(b"\r")[2][:_HELD_BYTES]


def shown_line(line: bytes, redact: Redactor) -> str:
    return redact(printable(_visible(line).decode(errors="replace")))[:_LINE_LENGTH]


def last_lines(output: bytes, redact: Redactor) -> list[str]:
    """`output` begins at the start of a line."""
    stream = RedactedStream(redact)
    hidden = stream.feed(output) + stream.finish()
    if not hidden:
        return []
    lines = hidden.removesuffix(b"\n").split(b"\n")
    return [shown_line(line, redact) for line in lines[-_LAST_LINES:]]


class OutputTail:
    """The end of an output that is not recorded."""

    def __init__(self, redact: Redactor) -> None:
        self._redact, self._stream = redact, RedactedStream(redact)
        self._hidden = b""

    def feed(self, data: bytes) -> None:
        self._hidden = (self._hidden + self._stream.feed(data))[-_LAST_LINES * _HELD_BYTES :]

    def finish(self) -> None:
        self._hidden += self._stream.finish()

    def lines(self) -> list[str]:
        return last_lines(self._hidden, self._redact)

    def last_error(self) -> str | None:
        """A launcher's own report may come after the exception of a rank, and be longer than `lines`."""
        errors = _EXCEPTION.findall(self._hidden)
        return shown_line(errors[-1], self._redact) if errors else None


class OutputLog:
    def __init__(self, recorder: Recorder) -> None:
        self.tail: list[str] = []
        self._recorder = recorder
        self._stream = RedactedStream(recorder.redact)
        self._partial = b""
        self._lines: list[bytes] = []
        self._skipped = 0
        self._allowance = float(_BURST_LINES)
        self._flushed = 0.0

    def feed(self, data: bytes) -> None:
        self._add(self._stream.feed(data))

    def _add(self, data: bytes) -> None:
        *lines, partial = (self._partial + data).split(b"\n")
        self._partial = _visible(partial)
        if partial.endswith(b"\r"):
            self._partial += b"\r"  # Whatever comes next redraws the line.
        self._lines += lines
        # The newest lines are the ones kept: they hold the traceback.
        excess = len(self._lines) - _BURST_LINES
        if excess > 0:
            self._skipped += excess
            del self._lines[:excess]

    def skip(self, lines: int) -> None:
        """These lines never arrived. What follows begins at the start of a line."""
        self._stream = RedactedStream(self._recorder.redact)
        self._skipped += len(self._lines) + lines
        self._lines, self._partial = [], b""

    def flush(self, final: bool = False) -> None:
        now = self._recorder.now()
        self._allowance = min(_BURST_LINES, self._allowance + (now - self._flushed) * _LINES_PER_S)
        self._flushed = now
        if final:
            self._add(self._stream.finish())
        if final and self._partial:
            self._add(b"\n")
        if not self._lines:
            return
        keep = min(len(self._lines), max(int(self._allowance), _TAIL_LINES if final else 1))
        self._allowance = max(0, self._allowance - keep)
        skipped = self._skipped + len(self._lines) - keep
        lines = [shown_line(line, self._recorder.redact) for line in self._lines[-keep:]]
        event: Output = {"type": "output", "lines": lines}
        if skipped:
            lines.insert(0, left_out_line(skipped))
            event["left_out"] = [(0, skipped)]
        self._lines, self._skipped = [], 0
        self.tail = (self.tail + lines)[-_TAIL_LINES:]
        self._recorder.record(event)
