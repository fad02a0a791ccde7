"""Write a session's figures to files.

The session may still be running.
"""

from __future__ import annotations

import argparse
import functools
import sys
from pathlib import Path

from dltui.cli import options
from dltui.cli.steps import StepProgress

EXAMPLES = """\
  dltui export --out results
  dltui export --out . --format brief
  dltui export 20261225-101500-train --out results --format json
  dltui export --out slow-hour --format html --from 2:00:00 --to 3:00:00"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    parser.add_argument(
        "--format",
        choices=("csv", "json", "markdown", "html", "brief", "tensorboard", "trace", "speedscope", "lerobot"),
        default="csv",
        help="brief is one page for a colleague, a bug report or a coding assistant (default: csv)",
    )
    options.add_part(parser)
    parser.add_argument("--force", action="store_true", help="replace files that exist")


def run(arguments: argparse.Namespace) -> int:
    from dltui.report.exports import export
    from dltui.session.reading import Session
    from dltui.session.store import find_session

    part = options.part(arguments)
    folder, progress = find_session(arguments.session), StepProgress()
    notes: list[str] = []
    try:
        session = Session.load(folder, functools.partial(progress.show, "Reading the session"), part)
        written = export(session, arguments.out, arguments.format, arguments.force, notes.append, progress.show)
    finally:
        progress.clear()
    for note in notes:
        print(f"dltui: {note}", file=sys.stderr)
    for path in written:
        print(path)
    return 0
