"""The process of a watched command: starting it, and knowing it again from any other process of the machine.

The job's supervisor imports this, so it uses no library that an upgrade could take away.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import signal
import socket
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dltui.engine.system import procfs
from dltui.engine.system.procfs import Stat
from dltui.model.ownership import is_ours
from dltui.protocol.records import JobIdentity
from dltui.session.log import open_private
from dltui.session.store import beside

STARTED_JOB = "job.json"
"""In the engine's private folder, which unlike the session's is on a local disk."""
CANNOT_RUN = 126
UNKNOWN_STATUS = 125
"""What dltui exits with when it cannot tell how the command ended."""

_PASS_ON_SIGPIPE = ("sh", "bash", "dash", "zsh", "ksh", "systemd")


def _is_own(pid: int) -> bool:
    return os.getuid() == 0 or set(procfs.users(pid)) == {os.getuid()}


@dataclass(frozen=True)
class JobProcess:
    host: str
    pid: int
    start: str | None
    """In clock ticks since the machine started. It tells the job from a later process with the same pid."""

    @classmethod
    def of(cls, pid: int) -> JobProcess:
        process = procfs.stat(pid)
        return cls(socket.gethostname(), pid, str(process.start) if process else None)

    @classmethod
    def recorded(cls, log: Path) -> JobProcess | None:
        """The job of one of a session's logs, if it is this user's and ran on this machine."""
        return cls.read(beside(log, "job", ".json"))

    @classmethod
    def read(cls, file: Path) -> JobProcess | None:
        with contextlib.suppress(OSError, ValueError, TypeError):
            job = cls(**json.loads(file.read_bytes()))
            has_valid_pid = type(job.pid) is int and job.pid > 1
            if has_valid_pid and is_ours(file.lstat().st_uid) and job.host == socket.gethostname():
                return job
        return None

    def identity(self) -> JobIdentity:
        return {"host": self.host, "pid": self.pid, "start": self.start}

    def record(self, log: Path) -> None:
        self.write(beside(log, "job", ".json"))

    def write(self, path: Path) -> None:
        with contextlib.suppress(OSError), open(path, "w", opener=open_private) as file:
            json.dump(self.identity(), file)

    def _stat(self) -> Stat | None:
        """None if it has gone, even if a later process has its pid."""
        process = procfs.stat(self.pid)
        if process and str(process.start) == self.start:
            return process
        return None

    def is_running(self) -> bool:
        process = self._stat()
        return process is not None and process.is_alive

    def uncollected_status(self) -> int | None:
        """How it ended, for as long as its parent has not asked. The kernel shows 0 for another user's process."""
        process = self._stat()
        if process is None or process.is_alive or process.wait_status is None or not _is_own(self.pid):
            return None
        return os.waitstatus_to_exitcode(process.wait_status)

    def others(self) -> dict[int, int]:
        """The processes that it has started and that still run, each with its process group."""
        holder = procfs.stat(self.pid)
        if holder and str(holder.start) != self.start:  # The pid is another process's by now.
            return {}
        living = {process.pid: process for process in procfs.stats(procfs.pids()) if process.is_alive}
        found = {self.pid} | {pid for pid, process in living.items() if process.session == self.pid}
        while children := {pid for pid, process in living.items() if process.parent in found} - found:
            found |= children
        return {pid: living[pid].group for pid in sorted(found - {self.pid})}

    def send(self, number: int) -> bool:
        """Sends the signal once to each process of the job. Returns whether the job was still there.

        One that has a session of its own, as torchrun's ranks do, gets only SIGKILL: its parent passes the others on.
        """
        others = self.others()
        job = self._stat()  # It is read last, so that the pid has no time to go to another process.
        if job is None or not job.is_alive:
            return False
        leads_group = job.group == self.pid
        try:
            if leads_group:
                os.killpg(self.pid, number)
            else:
                os.kill(self.pid, number)
        except ProcessLookupError:
            return False
        for pid, group in others.items():
            if leads_group and group == self.pid:
                continue
            with contextlib.suppress(OSError):
                if number == signal.SIGKILL or os.getsid(pid) == job.session:
                    os.kill(pid, number)
        return True


def take_over_ignored_signals() -> list[int]:
    """Returns the signals that this process inherited as ignored, and that its child would not inherit from it."""
    ignored: list[int] = []
    # While SIGCHLD is ignored, the kernel throws the command's status away.
    if signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN:
        ignored.append(signal.SIGCHLD)
    # Python ignores SIGPIPE itself, which hides whether it was ignored before. A shell passes its own choice on.
    parent = procfs.stat(os.getppid())
    if parent and parent.name in _PASS_ON_SIGPIPE and parent.ignores(signal.SIGPIPE):
        ignored.append(signal.SIGPIPE)
    return ignored


def start_command(
    command: Sequence[str],
    environment: Mapping[str, str],
    runtime: Path | None,
    blocked: Iterable[int],
    ignored: Iterable[int],
    **options: Any,
) -> subprocess.Popen[bytes]:
    """Starts the command as a shell would, with these signals blocked and ignored, as dltui itself did."""

    def prepare() -> None:
        if runtime is not None:  # by the child itself, so that the job is known even if its parent is killed at once
            JobProcess.of(os.getpid()).write(runtime / STARTED_JOB)
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    try:
        return subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=prepare, **options)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    script = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]  # it has no #! line
    return subprocess.Popen(script, env=environment, close_fds=False, preexec_fn=prepare, **options)


def shell_status(status: int) -> int:
    return status if status >= 0 else 128 - status
