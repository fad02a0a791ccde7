"""The process of a watched command: starting it, and knowing it again from any other process of the machine."""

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

from dltui.model.ownership import is_ours
from dltui.protocol.records import JobIdentity
from dltui.session.log import open_private
from dltui.session.store import beside

STARTED_JOB = "job.json"
"""In the engine's private folder, which unlike the session's is on a local disk."""
CANNOT_RUN = 126
UNKNOWN_STATUS = 125
"""What dltui exits with when it cannot tell how the command ended."""

# Positions in /proc/PID/stat, after the process's name.
_STATE, _PARENT, _GROUP, _SESSION, _THREADS, _START, _EXIT_CODE = 0, 1, 2, 3, 17, 19, 49
_PASS_ON_SIGPIPE = ("sh", "bash", "dash", "zsh", "ksh", "systemd")


def _stat(pid: int) -> list[str]:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    return []


def _living() -> dict[int, list[str]]:
    stats = {int(path.name): _stat(int(path.name)) for path in Path("/proc").glob("[0-9]*")}
    return {pid: stat for pid, stat in stats.items() if stat and stat[_STATE] not in "ZX"}


def _status(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _is_own(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return os.getuid() == 0 or set(_status(pid)["Uid"].split()) == {str(os.getuid())}
    return False


@dataclass(frozen=True)
class JobProcess:
    host: str
    pid: int
    start: str | None
    """In clock ticks since the machine started. It tells the job from a later process with the same pid."""

    @classmethod
    def of(cls, pid: int) -> JobProcess:
        stat = _stat(pid)
        return cls(socket.gethostname(), pid, stat[_START] if stat else None)

    @classmethod
    def recorded(cls, log: Path) -> JobProcess | None:
        """The job of one of a session's logs, if it is this user's and ran on this machine."""
        return cls.read(beside(log, "job", ".json"))

    @classmethod
    def read(cls, file: Path) -> JobProcess | None:
        with contextlib.suppress(OSError, ValueError, TypeError):
            job = cls(**json.loads(file.read_bytes()))
            if is_ours(file.lstat().st_uid) and job.host == socket.gethostname() and type(job.pid) is int:
                return job if job.pid > 1 else None
        return None

    def identity(self) -> JobIdentity:
        return {"host": self.host, "pid": self.pid, "start": self.start}

    def record(self, log: Path) -> None:
        self.write(beside(log, "job", ".json"))

    def write(self, path: Path) -> None:
        with contextlib.suppress(OSError), open(path, "w", opener=open_private) as file:
            json.dump(self.identity(), file)

    def _own_stat(self) -> list[str]:
        stat = _stat(self.pid)
        return stat if stat and stat[_START] == self.start else []

    def is_running(self) -> bool:
        if not os.path.isdir("/proc/self"):
            import psutil

            return psutil.pid_exists(self.pid)
        stat = self._own_stat()
        return bool(stat) and (stat[_STATE] not in "ZX" or int(stat[_THREADS]) > 1)

    def uncollected_status(self) -> int | None:
        """How it ended, for as long as its parent has not asked. The kernel shows 0 for another user's process."""
        stat = self._own_stat() if not self.is_running() and _is_own(self.pid) else []
        return os.waitstatus_to_exitcode(int(stat[_EXIT_CODE])) if len(stat) > _EXIT_CODE else None

    def others(self) -> dict[int, int]:
        """The processes that it has started and that still run, each with its process group."""
        stat, living = _stat(self.pid), _living()
        if stat and stat[_START] != self.start:  # the pid is another process's by now
            return {}
        found = {self.pid} | {pid for pid, stat in living.items() if int(stat[_SESSION]) == self.pid}
        while children := {pid for pid, stat in living.items() if int(stat[_PARENT]) in found} - found:
            found |= children
        return {pid: int(living[pid][_GROUP]) for pid in sorted(found - {self.pid})}

    def send(self, number: int) -> bool:
        """Once to each process of the job. Returns whether the job was still there.

        One that has a session of its own, as torchrun's ranks do, gets only SIGKILL: its parent passes the others on.
        """
        if not (self._own_stat() and self.is_running()):
            return False
        others, own = self.others(), self._own_stat()
        try:
            leads_group = os.getpgid(self.pid) == self.pid
            (os.killpg if leads_group else os.kill)(self.pid, number)
        except ProcessLookupError:
            return False
        for pid, group in others.items():
            with contextlib.suppress(OSError, IndexError):
                is_reached = leads_group and group == self.pid
                if not is_reached and (number == signal.SIGKILL or os.getsid(pid) == int(own[_SESSION])):
                    os.kill(pid, number)
        return True


def take_over_ignored_signals() -> list[int]:
    """Those that this process inherited as ignored, and that its child would not inherit from it."""
    ignored: list[int] = []
    if (
        signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
    ):  # if ignored, the command's status is thrown away
        ignored.append(signal.SIGCHLD)
    # Python ignores SIGPIPE itself, which hides whether it was ignored before. A shell passes its own choice on.
    with contextlib.suppress(OSError, LookupError):
        parent = _status(os.getppid())
        if parent["Name"] in _PASS_ON_SIGPIPE and int(parent["SigIgn"], 16) >> (signal.SIGPIPE - 1) & 1:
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
    """As a shell would. It starts with these signals blocked and ignored, as dltui itself did."""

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
