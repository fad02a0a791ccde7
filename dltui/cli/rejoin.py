"""Rejoin a running session, or replay an ended one.

In a replay, space plays and pauses, the comma and the full stop seek, and - and + set the speed.
Enter on a row of the Trials tab starts a new session from that trial's settings.
"""

from __future__ import annotations

import argparse
import contextlib

from dltui.cli import dashboard, options

EXAMPLES = """\
  dltui open
  dltui open 20261225-1015
  dltui open /shared/run7"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    options.add_screen(parser)


def run(arguments: argparse.Namespace) -> int:
    from dltui.engine.client import connection as client
    from dltui.session.store import find_session

    folder, lease = find_session(arguments.session), None
    dashboard.check_screen(arguments, "dltui export")
    if address := client.local_address(folder):
        with contextlib.suppress(OSError):
            lease = client.Lease(address)
    return dashboard.show(arguments, folder, lease, replays=lease is None and not client.is_running(folder))
