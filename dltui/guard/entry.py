"""Noticing that dltui has not got inside a command, where nothing would hold it at its loader."""

from __future__ import annotations

import time
from pathlib import Path

from dltui.guard import processes
from dltui.guard.reasons import shown_command

# Each takes over a second to import, so a process is found with one before it can train.
_FRAMEWORKS = ("libtorch_python", "/jaxlib/", "libtensorflow_framework")
_HOW_TO_GET_IN = (
    "dltui gets in through PYTHONPATH, so a script must add to it, as in PYTHONPATH=.:$PYTHONPATH, and run Python 3.10 "
    "or newer without -I, -E or -S"
)


class EntryWatch:
    def __init__(self, stacks: Path, patience_s: float) -> None:
        self._stacks, self._patience_s = str(stacks), patience_s
        self._last_inside = time.monotonic()
        self._suspects: set[int] = set()

    def reason_to_stop(self) -> str | None:
        suspects = set()
        for process in processes.guarded():
            if self._stacks in processes.written_by(process.pid):
                self._last_inside = time.monotonic()
            elif any(name in path for path in processes.mapped_by(process.pid) for name in _FRAMEWORKS):
                # It must be seen twice, since a child that is about to run another program looks the same for a moment.
                if process.pid in self._suspects:
                    return f"dltui cannot get inside {shown_command(process)}, and stopped it; {_HOW_TO_GET_IN}"
                suspects.add(process.pid)
        self._suspects = suspects
        if time.monotonic() - self._last_inside > self._patience_s:
            return (
                f"the command ran for {self._patience_s:g} s with no Python that dltui could get inside, and was "
                f"stopped; {_HOW_TO_GET_IN}; if it starts Python later, --timeout S waits longer"
            )
        return None
