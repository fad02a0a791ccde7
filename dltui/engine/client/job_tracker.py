"""A viewer's own knowledge of a session's command, which does not depend on the engine."""

from __future__ import annotations

import signal
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from dltui.engine.client.connection import local_job
from dltui.engine.client.supervisor import Supervisor
from dltui.engine.system.job_process import JobProcess
from dltui.model.errors import UsageError

_REPORT_PATIENCE_S = 1.5
_STOP_STEPS = (
    (signal.SIGINT, "Stop the training job? It is sent SIGINT, as by Ctrl-C, and may lose what it has not saved."),
    (signal.SIGTERM, "The training job has not ended yet. Send it SIGTERM?"),
    (signal.SIGKILL, "The training job has still not ended. Kill it with SIGKILL? It cannot save anything."),
)


@dataclass(frozen=True)
class Ending:
    status: int | None
    """None if nothing was left that could tell it."""


class JobTracker:
    def __init__(self, folder: Path, supervisor: Supervisor | None) -> None:
        self.runs_here = False
        self._folder, self._supervisor = folder, supervisor
        self.process: JobProcess | None = None
        self._ending: Ending | None = None
        self._gone_since: float | None = None
        self._stops = 0
        self._lock = threading.Lock()

    def find(self) -> None:
        """Looks the command up in the session. No other method touches its storage."""
        if not (self.process or self._ending):
            found = local_job(self._folder)
            self.process = self.process or found

    def ending(self) -> Ending | None:
        """How the command has ended; None while it runs, or if it never ran on this machine."""
        with self._lock:
            self._ending = self._ending or self._look()
            return self._ending

    def _look(self) -> Ending | None:
        supervisor = self._supervisor
        if supervisor:
            supervisor.listen()
        process = self.process = (supervisor and supervisor.job) or self.process
        self.runs_here = bool(process and process.is_running())
        if supervisor and supervisor.status is not None:
            return Ending(supervisor.status)
        if self.runs_here or not (process or (supervisor and supervisor.is_gone)):
            self._gone_since = None
            return None
        status = process.uncollected_status() if process else None
        self._gone_since = self._gone_since or time.monotonic()
        if status is None and time.monotonic() - self._gone_since <= _REPORT_PATIENCE_S:
            return None
        return Ending(status)

    def stop_question(self) -> str:
        return _STOP_STEPS[self._stops][1]

    def stop(self) -> str:
        """Send SIGINT the first time, then SIGTERM, then SIGKILL."""
        number = _STOP_STEPS[self._stops][0]
        try:
            if not (self.process and self.process.send(number)):
                raise UsageError("The training job has already ended.")
        except PermissionError:
            raise UsageError("The training job runs as another user, so it cannot be stopped from here.") from None
        self._stops = min(self._stops + 1, len(_STOP_STEPS) - 1)
        return f"The training job was sent {number.name}. If it does not end, press X again."
