"""Rejoin a running session, or replay an ended one.

In a replay, space plays and pauses, the comma and the full stop seek, and - and + set the speed.
In either, n goes to the next incident, g to a time, and escape back to the end.
Enter on a row of the Trials tab starts a new session from that trial's settings.
"""

from __future__ import annotations

import argparse
import os

from dltui.cli import dashboard, options

EXAMPLES = """\
  dltui open
  dltui open 20261225-1015
  dltui open /shared/run7 --at 2:15:00"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--at", metavar="TIME", help="show this moment: seconds or H:MM:SS since the session's start")
    options.add_screen(parser)


def run(arguments: argparse.Namespace) -> int:
    from dltui.model.waiting import unless_it_hangs
    from dltui.session.store import find_session, home

    at = None if arguments.at is None else options.moment(arguments.at)
    place = arguments.session if os.sep in (arguments.session or "") else home()
    folder = unless_it_hangs(lambda: find_session(arguments.session), place)
    dashboard.check_screen(arguments, "dltui export")
    return dashboard.rejoin(arguments, folder, at)
