"""Predict how fast a session's loader would be after a change.

A CHANGE is workers=8, prefetch=4, cores=16, step_ms=40, persistent=true or faster.STAGE=3, where inf removes the
stage as a cache would. Several are applied together. Nothing is run, and a running job is not changed.
"""

from __future__ import annotations

import argparse
import os
from typing import TYPE_CHECKING

from dltui.cli import options
from dltui.model.errors import UsageError

if TYPE_CHECKING:
    from dltui.analysis.job import Job
    from dltui.session.reading import Entry

EXAMPLES = """\
  dltui whatif workers=8
  dltui whatif 20261225-101500-train cores=16 workers=14
  dltui whatif 20261225-1015:3 "faster.JPEG decode=inf" step_ms=40"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "dltui whatif [SESSION[:TRIAL]] CHANGE... [options]"
    parser.add_argument(
        "words", nargs="+", metavar="CHANGE", help="such as workers=8; the first may be a session (default: the newest)"
    )
    parser.add_argument("--loader", metavar="NAME", help="a part of a job's loader's name (default: the training one)")
    options.add_json(parser)


def _chosen(job: Job, number: str, loader: str | None) -> Entry:
    """The trial with that number, or else the loader's latest trial that has measured something."""
    if number:
        entries = [each for each in job.entries if str(each.number) == number]
    else:
        entries = [each for each in job.entries if (loader or "") in each.trial.loader]
    if not entries and job.entries and not number:
        raise UsageError.unknown("loader", loader or "", sorted({each.trial.loader for each in job.entries}))
    if not entries:
        raise UsageError(f"that session has no trial {number}".strip())
    main = job.main_loader().trial
    return max(
        entries,
        key=lambda each: (
            job.measures(each).is_enough,
            each.trial.loader == main.loader,
            -each.trial.rank,
            each.number,
        ),
    )


def run(arguments: argparse.Namespace) -> int:
    from dltui.analysis.forecast import Forecasts, parse_changes
    from dltui.analysis.job import Job
    from dltui.cli.opening import open_session
    from dltui.model.knobs import show_settings
    from dltui.model.units import clock, number
    from dltui.report.predictions import prediction_fields, prediction_lines
    from dltui.report.summary import gap_fields
    from dltui.report.tables import Printer, print_gaps

    text, *words = arguments.words
    if "=" in text and not os.path.isdir(text):  # It is a change, so no session is named.
        text, words = "", arguments.words
    if not words:
        raise UsageError("say what would change, such as: dltui whatif workers=8")
    change = parse_changes(words)
    options.check_json(arguments.json)
    name, _, trial = text.rpartition(":")
    if not (name and trial.isdecimal()) or os.path.exists(text):
        name, trial = text, ""
    session = open_session(name or None)
    job, gaps = Job(session.entries()), session.gaps()
    entry = _chosen(job, trial, arguments.loader)
    prediction, totals = Forecasts().model(job, entry).predict(change), entry.trial.recent()

    fields = {**prediction_fields(prediction), "trial": entry.number, "gaps": list(map(gap_fields, gaps))}
    options.write_json(arguments.json, fields)
    out, knobs = Printer(options.report_stream(arguments)), entry.trial.knobs
    now = show_settings({name: knobs[name] for name in ("workers", "prefetch", "step_ms") if name in knobs})
    rate = ""
    if totals.calls and totals.ns:
        rate = f"{number(totals.samples / totals.seconds)} samples/s"
    if rate and entry.trial.course.phases:
        rate += f" since {clock(entry.trial.recent_since)}, if that pace goes on"
    whose = entry.trial.loader if entry.node.mode == "run" else entry.trial.source
    out.line(" · ".join(filter(None, (f"Trial {entry.number}", whose, now, rate))), "dim")
    headline, *details = prediction_lines(prediction)
    out.line(headline, "bold")
    for line in details:
        out.line(line)
    print_gaps(out, gaps)
    return 0
