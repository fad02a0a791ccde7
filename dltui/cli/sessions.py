"""List the sessions, or remove old ones.

They live under $DLTUI_HOME, or else in the user's state folder. A running session is never removed.
"""

from __future__ import annotations

import argparse
import shutil
import time
from pathlib import Path
from typing import Any

from dltui.cli import options
from dltui.model import units
from dltui.model.errors import UsageError
from dltui.protocol.events import FORMAT

EXAMPLES = """\
  dltui sessions
  dltui sessions --remove 20261225-101500-train
  dltui sessions --older-than 30"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--remove", nargs="+", default=[], metavar="SESSION", help="remove these")
    parser.add_argument("--older-than", type=float, metavar="DAYS", help="remove those last written before then")
    options.add_json(parser)


def _describe(folder: Path) -> dict[str, Any]:
    from dltui.engine.client.connection import is_running
    from dltui.session.store import glance

    seen = glance(folder)
    state = "running" if is_running(folder) else seen.state
    return {"name": folder.name, "folder": str(folder), **seen._asdict(), "state": state}


def _remove(session: dict[str, Any]) -> str:
    """Returns what was done, in words."""
    from dltui.session.store import is_in_home

    folder, size = Path(session["folder"]), units.size(session["bytes"])
    if session["state"] == "running":
        raise UsageError(f"{folder.name} is still running")
    if not is_in_home(folder):  # it may hold other things of the user's
        raise UsageError(f"{folder} is a folder of your own choosing; remove it yourself")
    try:
        if folder.is_symlink():
            kept = folder.resolve()
            folder.unlink()
            return f"Took {folder.name} off the list. Its files ({size}) are still in {kept}, which you chose."
        shutil.rmtree(folder)
    except OSError as error:
        raise UsageError(f"cannot remove {folder}: {error.strerror}") from None
    return f"Removed {folder.name} ({size})"


def run(arguments: argparse.Namespace) -> int:
    from dltui.report.tables import Printer
    from dltui.session.store import home, list_sessions, session_named

    if arguments.older_than is not None and not arguments.older_than >= 0:
        raise UsageError(f"--older-than must be 0 or more days, not {arguments.older_than:g}")
    options.check_json(arguments.json)
    out, sessions = Printer(options.report_stream(arguments)), list(map(_describe, list_sessions()))
    unwanted = {each["folder"]: each for each in (_describe(session_named(name)) for name in arguments.remove)}
    if arguments.older_than is not None:
        before = time.time() - arguments.older_than * 86400
        unwanted |= {
            each["folder"]: each for each in sessions if each["written"] < before and each["state"] != "running"
        }
    for session in unwanted.values():
        out.line(_remove(session))
    sessions = [each for each in sessions if each["folder"] not in unwanted]
    options.write_json(arguments.json, {"format": FORMAT, "sessions": sessions})
    rows = [
        [
            each["name"],
            each["state"],
            each["mode"] or "",
            units.seconds(each["seconds"]),
            units.size(each["bytes"]),
            (each["command"] or "")[:60],
        ]
        for each in sessions
    ]
    if rows:
        out.table(("session", "state", "mode", "length", "size", "command"), rows, left=(0, 1, 2, 5))
        if len(rows) > 1:
            out.line("`dltui compare A B` says what changed between two. With --screen, they stand side by side.")
    else:
        out.line(f"No sessions in {home()}")
    return 0
