"""Saying on standard error how a session without a screen is getting on."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable

from dltui.engine.client.launch import Launched
from dltui.engine.client.wait import follow
from dltui.model import units
from dltui.model.knobs import show_settings
from dltui.model.text import printable
from dltui.session.reading import Session
from dltui.session.state import LogLine, Trial


class Progress:
    """On a terminal one line is redrawn; elsewhere each trial gets a line when it ends."""

    def __init__(self, trials: int | None) -> None:
        self._of = f" of {trials}" if trials else ""
        self._redraws = sys.stderr.isatty()
        self._reported = 0
        self._last_line: LogLine | None = None
        self._said = ""
        self.listeners: list[Callable[[Session], None]] = []

    def follow(self, launched: Launched) -> tuple[Session, bool]:
        try:
            return follow(launched, self._update)
        finally:
            self._write("")

    def _write(self, text: str, stays: bool = False) -> None:
        text = printable(text)
        if self._redraws and stays:
            sys.stderr.write(f"\r\x1b[K{text}\n")
        elif self._redraws:
            sys.stderr.write(f"\r\x1b[K{text[: shutil.get_terminal_size().columns - 1]}")
        elif stays:
            sys.stderr.write(text + "\n")
        sys.stderr.flush()

    def _update(self, session: Session) -> None:
        if not session.nodes:
            return
        for listener in self.listeners:
            listener(session)
        node = session.nodes[0]
        seen = next((at for at in range(len(node.log), 0, -1) if node.log[at - 1] is self._last_line), 0)
        for line in node.log[seen:]:
            if not line.is_trials_error:  # the table says which failed
                self._write(line.text, stays=True)
            self._last_line = line
        for trial in node.trials[self._reported :]:
            if trial.is_over:
                self._reported += 1
            if not (trial.refused or (trial.status == "stopped" and not trial.rate)):
                self._write(self._describe(trial), stays=trial.is_over and not self._redraws)
            if not self._redraws and trial.progress != self._said and any(map(str.isdigit, trial.progress)):
                self._said = trial.progress
                self._write(trial.progress, stays=True)

    def _describe(self, trial: Trial) -> str:
        parts = [f"Trial {trial.id}{self._of}", show_settings(trial.given)]
        if trial.rate and trial.status != "failed":
            parts += [f"{units.number(trial.rate)} samples/s", units.seconds(trial.totals().seconds)]
        else:
            parts.append(trial.progress or {"warming": "warming up"}.get(trial.status, trial.status))
        return " · ".join(filter(None, parts))
