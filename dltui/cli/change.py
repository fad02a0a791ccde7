"""Change a running session from another shell.

It returns once the change has been taken or refused. A list of values starts a sweep.
"""

from __future__ import annotations

import argparse

from dltui.cli import options
from dltui.model.errors import UsageError

EXAMPLES = """\
  dltui set workers=8 prefetch=4
  dltui set dataset=data/val
  dltui set workers=2,4,8 --session 20261225"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("settings", nargs="+", metavar="NAME=VALUE", help="a knob, or dataset, and its new value")
    parser.add_argument("--session", metavar="S", help="a session's name or folder (default: the newest that runs)")


def run(arguments: argparse.Namespace) -> int:
    from dltui.engine import client
    from dltui.session.store import find_session, list_sessions
    from dltui.workloads.sources import resolve

    settings = options.value_lists(arguments.settings)
    source = resolve(",".join(settings.pop("dataset"))).portable if "dataset" in settings else None
    folders = [find_session(arguments.session)] if arguments.session else reversed(list_sessions())
    address = next(filter(None, map(client.local_address, folders)), None)
    if address is None:
        which = f"session {arguments.session} is not" if arguments.session else "no session is"
        raise UsageError(f"{which} running on this machine")
    print(client.send(address, "set", settings=settings, source=source))
    return 0
