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
    from dltui.cli.opening import open_session
    from dltui.report.exports import export

    def say(note: str) -> None:
        print(f"dltui: {note}", file=sys.stderr)

    for path in export(open_session(arguments.session), arguments.out, arguments.format, arguments.force, say):
        print(path)
    return 0
