"""List the training jobs on this machine.

It watches them for up to 5 seconds, through /proc alone. Running dltui sessions are listed too.
With --slurm it lists your jobs in Slurm's queue instead.
"""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path

from dltui.cli import options
from dltui.protocol.events import FORMAT

EXAMPLES = """\
  dltui ps
  dltui ps --json -
  dltui ps --slurm"""
_LEAST_S = 2  # of watching the jobs
_MOST_S = 5
_WIDEST_COMMAND = 48


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--slurm", action="store_true", help="list your Slurm jobs, as on a login node")
    options.add_json(parser)


def _shortened(text: str) -> str:
    if len(text) <= _WIDEST_COMMAND:
        return text
    return f"{text[: _WIDEST_COMMAND - 3]}..."


def run(arguments: argparse.Namespace) -> int:
    from dltui.engine.attach.limits import what_is_withheld
    from dltui.engine.attach.survey import Survey
    from dltui.report.job_list import HEADERS, cells, container_notes
    from dltui.report.tables import Printer

    options.check_json(arguments.json)
    if arguments.slurm:
        from dltui.cli.ps_slurm import list_jobs

        return list_jobs(arguments)
    survey, out = Survey(), Printer(options.report_stream(arguments))
    rows = survey.rows()
    for second in range(1, _MOST_S + 1):
        if not rows or (second > _LEAST_S and survey.is_sure):
            break
        survey.watch(1)
        rows = survey.rows()
    jobs = [{name: value for name, value in asdict(row).items() if name != "start"} for row in rows]
    options.write_json(arguments.json, {"format": FORMAT, "jobs": jobs})
    if not rows:
        out.line("No training job is running. `dltui demo` shows the dashboard on a sample.")
        return 0
    table = [[_shortened(cell) for cell in cells(row)] for row in rows]
    out.table(HEADERS, table, left=(1, 2, 7))
    for note in (*container_notes(rows), *what_is_withheld(rows)):
        out.line(note, "dim")
    for row in rows:
        if row.session:
            out.line(f"● {row.pid} is in a session: `dltui open {Path(row.session).name}`", "dim")
    if not all(row.session for row in rows):
        out.line("`dltui attach PID` watches a job.", "dim")
    return 0
