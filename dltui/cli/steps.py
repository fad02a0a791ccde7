"""Saying on standard error how far a long task is."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Callable

_REDRAW_S = 0.1
_FIRST_LINE_S = 2
_MOST_BETWEEN_LINES_S = 60


class StepProgress:
    """On a terminal one line is redrawn. A log gets a line after two seconds, and then ever fewer."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._redraws = sys.stderr.isatty()
        self._began = clock()
        self._redraw_at = self._began
        self._line_at = self._began + _FIRST_LINE_S
        self._is_shown = False

    def show(self, doing: str, share: float) -> None:
        """A share of 0 means that the step has only begun."""
        now, text = self._clock(), doing
        if share:
            text += f", {share:.0%}"
        if self._redraws and (now >= self._redraw_at or not share):
            self._redraw_at = now + _REDRAW_S
            self._is_shown = True
            print(f"\r\x1b[K{text[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr, flush=True)
        elif not self._redraws and share and now >= self._line_at:
            self._line_at = now + min(now - self._began, _MOST_BETWEEN_LINES_S)
            print(f"dltui: {text}", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._is_shown:
            self._is_shown = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
