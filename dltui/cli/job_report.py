"""The summary that follows a watched job. A child process reads the session, as its storage may hang."""

from __future__ import annotations

import argparse
import io
import os
import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import IO

from dltui.analysis.run import Run
from dltui.cli import options
from dltui.cli.unattended.speaker import line_in_place_of_summary, wait_for_the_others
from dltui.engine.client.launch import Launched
from dltui.model.errors import EngineLost, UsageError
from dltui.model.text import printable
from dltui.model.waiting import unless_it_hangs
from dltui.report.gate import Gate, gate_of
from dltui.report.jobs import print_job
from dltui.report.summary import summary
from dltui.report.tables import Printer
from dltui.session.reading import Session


class _Page(io.StringIO):
    """Collects what is meant for a stream, and gets the colours that the stream would."""

    def __init__(self, stream: IO[str]) -> None:
        super().__init__()
        self._is_terminal = stream.isatty()

    def isatty(self) -> bool:
        return self._is_terminal


def _gate(session: Session, own_log: Path, limit: float) -> Gate:
    """What an earlier start of the job left in the same folder neither passes this one nor holds it up."""
    if session.starts > 1:
        session = Session(session.folder, last_start_only=True)
        session.read()
    has_loaders = any(each.node.trials for each in session.readers if each.path == own_log)
    return gate_of(Run(session.entries() if has_loaders else []), session.gaps(), limit)


def report(
    arguments: argparse.Namespace,
    launched: Launched,
    stream: IO[str] | None,
    must_end: bool = False,
    on_gate: Callable[[Gate], object] | None = None,
    status: int | None = None,
) -> None:
    """Writes `--json`, and prints to `stream`. With `must_end`, a session that was cut short is an error.

    `on_gate` gets the outcome of `--fail-if-wait` before anything is written, as that may fail.
    With `status`, the command's own, only one of the session's machines prints the summary.
    """
    page, columns = _Page(stream or io.StringIO()), shutil.get_terminal_size().columns

    def read() -> tuple[object, str, Gate | None]:
        os.environ["COLUMNS"] = str(columns)
        session = Session.load(launched.folder)
        if must_end and not session.closed:
            lost = f"the engine ended early; what it recorded is in {launched.folder}"
            raise EngineLost(launched.lease.problem or lost)
        if must_end and session.nodes[0].refusal:
            raise UsageError(session.nodes[0].refusal)
        others_run = status is not None and wait_for_the_others(session, launched.log)
        print_job(Printer(page), session, launched.log)
        text, figures = page.getvalue(), summary(session)
        gate = None
        if on_gate:
            gate = _gate(session, launched.log, arguments.fail_if_wait)
            figures |= {"gate": asdict(gate)}
        if status is not None:
            may_fail = bool(status or (gate and gate.status))
            if line := line_in_place_of_summary(session, launched.log, others_run, may_fail):
                text = f"dltui: {printable(line)}\n"
        return figures, text, gate

    figures, text, gate = unless_it_hangs(read, launched.folder)
    if on_gate and gate:
        on_gate(gate)
    if stream:
        stream.write(text)
        stream.flush()
    options.write_json(arguments.json, figures)
