"""Write a session's figures to files.

The session may still be running.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from dltui.cli import options

EXAMPLES = """\
  dltui export --out results
  dltui export 20261225-101500-train --out results --format json"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    parser.add_argument(
        "--format",
        choices=("csv", "json", "markdown", "html", "tensorboard", "trace", "speedscope", "lerobot"),
        default="csv",
        help="default: csv",
    )
    parser.add_argument("--force", action="store_true", help="replace files that exist")


def run(arguments: argparse.Namespace) -> int:
    from dltui.engine.client.connection import is_recording
    from dltui.report.exports import export
    from dltui.session.reading import Session
    from dltui.session.store import find_session

    session = Session.load(find_session(arguments.session))
    for note in session.damage(is_recording(session.folder)):
        print(f"dltui: {note}", file=sys.stderr)
    for path in export(session, arguments.out, arguments.format, arguments.force):
        print(path)
        if path.name == "notes.txt":
            sys.stderr.write(path.read_text())
    return 0
