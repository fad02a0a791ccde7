"""Change a running session from another shell.

It returns once the change has been taken or refused. A list of values starts a sweep.
In a training job, workers, prefetch and persistent can change.
The loader is tried first, on the node that holds the job back, and the answer names the promise.
"""

from __future__ import annotations

import argparse
import sys

from dltui.cli import options
from dltui.protocol.commands import Set

EXAMPLES = """\
  dltui set workers=8 prefetch=4
  dltui set dataset=data/val
  dltui set workers=2,4,8 --session 20261225"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "settings", nargs="+", metavar="NAME=VALUE", help="a setting and its new value, or dataset=PATH"
    )
    parser.add_argument("--session", metavar="S", help="a session's name or folder (default: the newest that runs)")
    parser.add_argument("--loader", metavar="NAME", help="in a training job, part of a loader's name (default: train)")


def run(arguments: argparse.Namespace) -> int:
    from dltui.cli.consent import for_terminal, running_session, send_with_consent
    from dltui.engine.client.routing import Route
    from dltui.session.store import glance
    from dltui.sources.resolving import resolve

    settings = options.value_lists(arguments.settings)
    source = None
    if "dataset" in settings:
        source = resolve(",".join(settings.pop("dataset"))).portable
    folder = running_session(arguments.session)
    request = Set(type="set", settings=settings, source=source, loader=arguments.loader)
    answer = send_with_consent(Route(folder, request), request, is_for_a_job=glance(folder).mode == "run")
    if sys.stdout.isatty():
        answer = for_terminal(answer)
    print(answer)
    return 0
