"""Change a running session from another shell.

It returns once the change has been taken or refused. A list of values starts a sweep.
"""

from __future__ import annotations

import argparse
import sys

from dltui.cli import options
from dltui.model.errors import UsageError
from dltui.protocol.commands import Set

EXAMPLES = """\
  dltui set workers=8 prefetch=4
  dltui set dataset=data/val
  dltui set workers=2,4,8 --session 20261225"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("settings", nargs="+", metavar="NAME=VALUE", help="a knob, or dataset, and its new value")
    parser.add_argument("--session", metavar="S", help="a session's name or folder (default: the newest that runs)")
    parser.add_argument("--loader", metavar="NAME", help="in a training job, part of a loader's name (default: train)")


def run(arguments: argparse.Namespace) -> int:
    from dltui.engine.client import connection as client
    from dltui.session.store import find_session, list_sessions
    from dltui.sources.resolving import resolve

    settings = options.value_lists(arguments.settings)
    source = resolve(",".join(settings.pop("dataset"))).portable if "dataset" in settings else None
    folders = [find_session(arguments.session)] if arguments.session is not None else reversed(list_sessions())
    address = next(filter(None, map(client.local_address, folders)), None)
    if address is None:
        which = f"session {arguments.session} is not" if arguments.session else "no session is"
        raise UsageError(f"{which} running on this machine")
    request: Set = {"type": "set", "settings": settings, "source": source, "loader": arguments.loader}
    try:
        print(client.send(address, request))
    except UsageError as question:
        if question.code != "needs_consent":
            raise
        if not (sys.stdin and sys.stdin.isatty()):
            raise UsageError("the job was started without --allow-changes; confirm the change on a terminal") from None
        if not input(f"{question} [y/N] ").lower().startswith("y"):
            raise UsageError("nothing was changed") from None
        print(client.send(address, Set({**request, "consent": True})))
    return 0
