"""`dltui ps --slurm`: the user's Slurm jobs. It asks squeue, and starts nothing on their nodes."""

from __future__ import annotations

import argparse
from pathlib import Path

from dltui.cli import options
from dltui.cli.attach_job import session_of
from dltui.engine.client import slurm
from dltui.engine.client.routing import started_in_slurm_jobs
from dltui.engine.client.slurm import SlurmJob
from dltui.model import units
from dltui.model.waiting import unless_it_hangs
from dltui.protocol.events import FORMAT
from dltui.report.tables import Printer
from dltui.session.store import home

_HEADERS = ("job", "name", "partition", "state", "time", "limit", "nodes", "where")
_ON_THE_LEFT = (0, 1, 2, 3, 7)
_WIDEST = 28


def _cut(text: str) -> str:
    return text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}..."


def _cells(job: SlurmJob, session: Path | None) -> list[str]:
    name = f"● {job.name}" if session else job.name
    times = [units.clock(each) if each else units.ABSENT for each in (job.elapsed_s, job.time_limit_s)]
    where = job.node_list
    if job.reason and not where:
        where = f"({job.reason})"
    return [job.id, _cut(name), job.partition, job.state, *times, str(job.nodes), _cut(where)]


def _fields(job: SlurmJob, session: Path | None) -> dict[str, object]:
    return {
        "job_id": job.id,
        "name": job.name,
        "partition": job.partition,
        "state": job.state,
        "reason": job.reason,
        "elapsed_s": job.elapsed_s,
        "time_limit_s": job.time_limit_s,
        "nodes": job.nodes,
        "node_list": job.node_list,
        "session": session and str(session),
    }


def list_jobs(arguments: argparse.Namespace) -> int:
    jobs, out = slurm.own_jobs(), Printer(options.report_stream(arguments))
    started = unless_it_hangs(started_in_slurm_jobs, home())
    rows = [(job, session_of(job, started[job.number]) if job.state == "running" else None) for job in jobs]
    options.write_json(arguments.json, {"format": FORMAT, "jobs": [_fields(*row) for row in rows]})
    if not rows:
        out.line("You have no job in Slurm's queue.")
        return 0
    out.table(_HEADERS, [_cells(*row) for row in rows], left=_ON_THE_LEFT, spare=("partition", "limit"))
    if any(session for _, session in rows):
        out.line("● runs under `dltui run`.", "dim")
    if running := next((job for job in jobs if job.state == "running"), None):
        out.line(f"`dltui attach --job {running.id}` watches a job on all of its nodes.", "dim")
    return 0
