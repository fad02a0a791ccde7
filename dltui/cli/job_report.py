"""The summary that follows a watched job. A child process reads the session, as its storage may hang."""

from __future__ import annotations

import argparse
import io
import os
import shutil
from typing import IO

from dltui.cli import options
from dltui.engine.client.launch import Launched
from dltui.model.errors import EngineLost, UsageError
from dltui.model.waiting import unless_it_hangs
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


def report(arguments: argparse.Namespace, launched: Launched, stream: IO[str] | None, must_end: bool = False) -> None:
    """Writes `--json`, and prints to `stream`. With `must_end`, a session that was cut short is an error."""
    page, columns = _Page(stream or io.StringIO()), shutil.get_terminal_size().columns

    def read() -> tuple[object, str]:
        os.environ["COLUMNS"] = str(columns)
        session = Session.load(launched.folder)
        if must_end and not session.closed:
            lost = f"the engine ended early; what it recorded is in {launched.folder}"
            raise EngineLost(launched.lease.problem or lost)
        if must_end and session.nodes[0].refusal:
            raise UsageError(session.nodes[0].refusal)
        print_job(Printer(page), session, launched.log)
        return summary(session), page.getvalue()

    figures, text = unless_it_hangs(read, launched.folder)
    if stream:
        stream.write(text)
        stream.flush()
    options.write_json(arguments.json, figures)
