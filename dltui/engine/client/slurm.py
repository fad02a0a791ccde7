"""Asking Slurm about jobs, through its own commands."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
from dataclasses import dataclass

from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.secrets import Redactor

_PATIENCE_S = 30
_JOB_ID = re.compile(r"[0-9]{1,10}([_+][0-9]{1,10})?")
_FORMAT = "%i|%A|%U|%T|%P|%D|%N|%M|%l|%r|%j"  # The name is last, as it may hold anything.
_DURATION = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")
# Slurm's commands read their options from variables too. Those of a surrounding job, or of a profile, are not for us.
_OPTION_PREFIXES = ("SLURM_", "SRUN_", "SQUEUE_")
_OF_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")


@dataclass(frozen=True)
class SlurmJob:
    id: str
    """As squeue shows it, such as 4821, or 4821_7 for a task of an array."""
    number: str
    """What its processes have in SLURM_JOB_ID."""
    uid: int
    state: str
    partition: str
    nodes: int
    node_list: str
    elapsed_s: int | None
    time_limit_s: int | None
    reason: str | None
    name: str


def environment_for_slurm() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in _OF_THE_CLUSTER or not name.startswith(_OPTION_PREFIXES)
    }


def program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise UsageError(f"there is no Slurm here: {name} is not on the PATH")


def _ask(name: str, *arguments: str) -> str:
    try:
        with os_errors_as_usage(f"cannot run {name}"):
            done = subprocess.run(
                [program(name), *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                env=environment_for_slurm(),
                timeout=_PATIENCE_S,
            )
    except subprocess.TimeoutExpired:
        raise UsageError(f"Slurm has not answered {name} in {_PATIENCE_S} s") from None
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise UsageError(f"{name} failed: {last_words}")
    return done.stdout


def _seconds(text: str) -> int | None:
    """None for UNLIMITED and the like."""
    if not (found := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = map(int, found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def jobs_in(listing: str) -> list[SlurmJob]:
    jobs = []
    for line in listing.splitlines():
        with contextlib.suppress(ValueError):  # It is the rest of a name that has a line break.
            shown, number, uid, state, partition, nodes, node_list, elapsed, limit, reason, name = line.split("|", 10)
            job = SlurmJob(
                id=shown,
                number=number,
                uid=int(uid),
                state=state.lower(),
                partition=partition,
                nodes=int(nodes),
                node_list=node_list,
                elapsed_s=_seconds(elapsed),
                time_limit_s=_seconds(limit),
                reason=None if reason == "None" else reason,
                name=Redactor()(name),
            )
            jobs.append(job)
    return jobs


def _queue(*selection: str) -> list[SlurmJob]:
    return jobs_in(_ask("squeue", "--noheader", "--all", f"--format={_FORMAT}", *selection))


def own_jobs() -> list[SlurmJob]:
    """Those that run come first."""
    return _queue(f"--user={os.getuid()}", "--sort=-t,i")


def find_job(wanted: str) -> SlurmJob:
    """It may be anybody's, and may have ended lately."""
    if not _JOB_ID.fullmatch(wanted):
        raise UsageError(f"'{wanted}' is not a Slurm job's id, such as 4821 or 4821_7")
    try:
        jobs = _queue(f"--jobs={wanted}", "--states=all")
    except UsageError as error:
        if "Invalid job id" not in str(error):  # squeue has no status of its own for this.
            raise
        jobs = []
    if not jobs:
        raise UsageError(f"Slurm knows no job {wanted}; `dltui ps --slurm` lists yours")
    if len(jobs) > 1:
        raise UsageError(f"job {wanted} has several parts; name one, such as {jobs[-1].id}")
    return jobs[0]


def running_job(wanted: str) -> SlurmJob:
    """Raises UsageError unless it is this user's, and runs."""
    job = find_job(wanted)
    if job.uid != os.getuid():
        raise UsageError(f"job {job.id} is another user's; `dltui ps --slurm` lists yours")
    if job.state == "pending":
        why = f" ({job.reason})" if job.reason else ""
        raise UsageError(f"job {job.id} is pending{why}; try again once it runs")
    if job.state != "running":
        raise UsageError(f"job {job.id} is not running: its state is {job.state}")
    return job


def pids_here(number: str) -> set[int]:
    """The job's processes on this node, as Slurm tracks them."""
    rows = map(str.split, _ask("scontrol", "listpids", number).splitlines())
    return {int(row[0]) for row in rows if row[1:2] == [number] and row[0].isdecimal()}
