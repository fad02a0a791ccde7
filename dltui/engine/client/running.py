"""The sessions that are running on this machine, and the jobs that they have."""

from __future__ import annotations

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path

from dltui.engine.client.connection import local_address, local_job
from dltui.engine.system import procfs
from dltui.engine.system.training_jobs import TrainingJob
from dltui.session.store import address_file, attached_file, event_logs, glance, sessions_with_an_engine


@dataclass(frozen=True)
class RunningSession:
    folder: Path
    command: str
    engine_pid: int
    job_pid: int | None
    """The pid of the command that it started, or of the job that it attached to."""
    is_attached: bool

    def has(self, job: TrainingJob) -> bool:
        process: procfs.Stat | None = job.process
        while process and process.pid != self.job_pid:
            process = procfs.stat(process.parent)
        return process is not None


def _pid_in(file: Path) -> int | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        return int(json.loads(file.read_bytes())["pid"])
    return None


def running_sessions() -> list[RunningSession]:
    found = []
    for folder in filter(local_address, sessions_with_an_engine()):
        with contextlib.suppress(OSError, IndexError):
            log = event_logs(folder)[-1]
            seen = glance(folder)
            started = local_job(folder)
            attached = _pid_in(attached_file(log))
            command = (seen.command or "").strip()
            if seen.mode != "run":
                command = f"dltui {command}".strip()
            job = started.pid if started else attached
            found.append(RunningSession(folder, command, _pid_in(address_file(log)) or 0, job, attached is not None))
    return found
