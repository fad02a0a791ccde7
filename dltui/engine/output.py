"""A workload's output on its way into the log, at a rate that a flood cannot exceed."""

from __future__ import annotations

from dltui.engine.recorder import Recorder
from dltui.model.text import printable

_BURST_LINES = 500
_LINES_PER_S = 20
_LINE_BYTES = 1000
_TAIL_LINES = 40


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
        self._partial = self._visible(partial) + partial[-1:] * partial.endswith(b"\r")
        self._lines += lines
        # The newest lines are the ones kept: they hold the traceback.
        excess = len(self._lines) - _BURST_LINES
        if excess > 0:
            self._skipped += excess
            del self._lines[:excess]

    @staticmethod
    def _visible(line: bytes) -> bytes:
        """What a terminal would be left showing of a line that a progress bar redraws."""
        return line.rstrip(b"\r").rpartition(b"\r")[2][:_LINE_BYTES]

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
        lines = [printable(self._visible(line).decode(errors="replace")) for line in self._lines[-keep:]]
        lines = [f"({skipped:,} lines of output left out)"] * bool(skipped) + list(map(self._recorder.redact, lines))
        self._lines, self._skipped = [], 0
        self.tail = (self.tail + lines)[-_TAIL_LINES:]
        self._recorder.record("output", lines=lines)
