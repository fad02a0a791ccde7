"""Starting an engine. Its sockets exist before it does, so nobody has to wait for it."""

from __future__ import annotations

import contextlib
import errno
import functools
import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dltui.engine.client.connection import Lease
from dltui.engine.runtime import runtime_folder
from dltui.frameworks import discovery
from dltui.model.errors import os_errors_as_usage
from dltui.model.ownership import is_ours
from dltui.model.resources import python_command, with_dltui
from dltui.model.text import script_of
from dltui.model.waiting import unless_it_hangs
from dltui.protocol.commands import EngineStart, Task
from dltui.protocol.events import Level
from dltui.protocol.wire import encode
from dltui.session.log import open_private
from dltui.session.store import address_file, attached_file, claim_log, create_session, home

if TYPE_CHECKING:
    from dltui.engine.system.training_jobs import TrainingJob

EARLY_ERRORS = "errors"
"""In the engine's private folder: its standard error until it has opened the session."""


@dataclass
class Launched:
    folder: Path
    log: Path
    runtime: Path
    process: subprocess.Popen[bytes]
    lease: Lease
    warnings: list[str]


@contextlib.contextmanager
def signals_blocked() -> Iterator[set[Any]]:
    """A process that is started meanwhile inherits this, so no signal can end it. Yields those blocked before."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield before
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def clear_abandoned(root: Path) -> None:
    """This user's runtime folders that an engine left behind when it was killed along with everything else."""
    for control in root.glob("dltui-????????/control"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            made = control.lstat()
            abandoned = is_ours(made.st_uid) and stat.S_ISSOCK(made.st_mode) and time.time() - made.st_mtime > 60
            if abandoned and _is_local(root) and probe.connect_ex(str(control)) == errno.ECONNREFUSED:
                shutil.rmtree(control.parent, ignore_errors=True)


def _is_local(root: Path) -> bool:
    """On a shared file system, another machine's live socket refuses too."""
    return root.is_relative_to("/tmp") or root.is_relative_to("/var/tmp") or root.is_relative_to("/dev/shm")


def _listener(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(1024)
    return listener


class _StartedEngine(NamedTuple):
    process: subprocess.Popen[bytes]
    lease: Lease
    control_fd: int
    probe_fd: int


def _inherited_descriptors(task: Task) -> list[int]:
    """The engine of `dltui.profile` keeps a socket to its caller."""
    if task["mode"] == "run" or task["mode"] == "attach":
        return []
    if "caller_fd" in task["options"]:
        return [task["options"]["caller_fd"]]
    return []


def _start_engine(task: Task, runtime: Path) -> _StartedEngine:
    with (
        _listener(runtime / "control") as control,
        _listener(runtime / "probe") as probe,
        open(runtime / EARLY_ERRORS, "wb") as errors,
        # A scheduler signals every process at once, and the job may then take minutes to save itself.
        signals_blocked() if task["mode"] == "run" else contextlib.nullcontext(),
    ):
        process = subprocess.Popen(
            python_command(sys.executable, "dltui.engine.main"),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            pass_fds=[control.fileno(), probe.fileno(), *_inherited_descriptors(task)],
            env=with_dltui(os.environ),
            start_new_session=True,
        )
        return _StartedEngine(process, Lease(str(runtime / "control")), control.fileno(), probe.fileno())


def _write_json(path: Path, content: object) -> None:
    with open(path, "w", opener=open_private) as file:
        json.dump(content, file)


def _place_in_slurm() -> dict[str, str]:
    """By this a command from another machine finds the engine. A shell of salloc has a job, but is on no node."""
    job, node = os.environ.get("SLURM_JOB_ID"), os.environ.get("SLURMD_NODENAME")
    if job and node:
        return {"slurm_job": job, "slurm_node": node}
    return {}


def _open_session(task: Task, label: str, folder: Path | None, engine: object) -> tuple[Path, str | None]:
    """The engine's log, and a warning if it is not where it should be."""
    warning = None
    if folder is None:
        folder, warning = create_session(label)
    with os_errors_as_usage(f"cannot start a session in {folder}"):
        log = claim_log(folder)
        _write_json(address_file(log), engine)
        if task["mode"] == "attach":
            _write_json(attached_file(log), task["job"])
    return log, warning


def launch(task: Task, label: str, folder: Path | None = None, command: Sequence[str] | None = None) -> Launched:
    """`label` names a new session's folder. `command` is recorded; by default it is dltui's own command line."""
    runtime = runtime_folder()
    with contextlib.ExitStack() as undo:
        undo.callback(shutil.rmtree, runtime, ignore_errors=True)
        with os_errors_as_usage("cannot start a session"):
            process, lease, control_fd, probe_fd = _start_engine(task, runtime)
        undo.enter_context(process)
        undo.callback(process.kill)
        undo.callback(lease.close)
        engine = {"host": socket.gethostname(), "pid": process.pid, "runtime": str(runtime), **_place_in_slurm()}
        opening = functools.partial(_open_session, task, label, folder, engine)
        if task["mode"] in ("run", "attach", "live"):
            log, warning = unless_it_hangs(opening, folder or home())
        else:  # `dltui.profile` runs in the user's process, which may not be safe to fork.
            log, warning = opening()
        undo.pop_all()
    warnings = []
    if warning:
        warnings.append(warning)
    if task["mode"] in ("run", "attach"):
        warnings += discovery.problems()
    if command is None:
        command = sys.argv[1:]
    start: EngineStart = {
        "task": task,
        "command": list(command),
        "log": str(log),
        "runtime": str(runtime),
        "control_fd": control_fd,
        "probe_fd": probe_fd,
        "warnings": warnings,
    }
    assert process.stdin is not None
    with contextlib.suppress(BrokenPipeError), process.stdin:
        process.stdin.write(encode(start))
    return Launched(log.parent, log, runtime, process, lease, warnings)


def launch_attached(
    job: TrainingJob,
    level: Level,
    allow_changes: bool = False,
    seconds: float | None = None,
    allow_reorder: bool = False,
    folder: Path | None = None,
) -> Launched:
    task: Task = {
        "mode": "attach",
        "job": job.identity,
        "level": level,
        "allow_changes": allow_changes,
        "allow_reorder": allow_reorder,
        "seconds": seconds,
    }
    return launch(task, script_of(job.command).removesuffix(".py"), folder, job.command)
