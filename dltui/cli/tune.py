"""Find the best settings.

It tries only settings that do not change what the model sees, and prints the lines to paste into your code.
With --session it tunes the workers and prefetch of a training job, while that runs.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
from typing import TYPE_CHECKING

from dltui.cli import options
from dltui.model.errors import EngineLost, UsageError
from dltui.protocol.commands import Tune, TuneTask

if TYPE_CHECKING:
    from dltui.session.state import Node

EXAMPLES = """\
  dltui tune data/train
  dltui tune loaders.py:make --set step_ms=80 --budget 120
  dltui tune data/train --also batch_size --json best.json
  dltui tune -- python train.py
  dltui tune --session 20261225-1015"""
_LOOK_EVERY_S = 0.25


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_workload(parser, "the value that a setting starts from")
    parser.add_argument(
        "--budget", type=float, default=60, metavar="SECONDS", help="the most time to spend (default: 60)"
    )
    parser.add_argument(
        "--also",
        action="append",
        default=[],
        metavar="SETTING",
        help="search this too, such as batch_size or buffer_size",
    )
    parser.add_argument("--session", metavar="SESSION", help="tune this session's running job, in place of a source")
    options.add_json(parser)


def _report_of(node: Node) -> list[str]:
    """The tuner's result, which is empty until it has ended."""
    if not node.tuning:
        return []
    return node.tuning.get("report", [])


def _tune_session(arguments: argparse.Namespace) -> int:
    from dltui.cli.consent import running_session, send_with_consent
    from dltui.engine.client import connection as client
    from dltui.report.summary import summary
    from dltui.report.tables import Printer, print_tuning
    from dltui.session.reading import Session
    from dltui.session.store import glance

    if arguments.source or arguments.training_command or arguments.set or arguments.also:
        raise UsageError("--session tunes a job's workers and prefetch, and takes no source, --set or --also")
    options.check_json(arguments.json)
    folder, address = running_session(arguments.session)
    interrupted, said = False, ""
    if glance(folder).mode not in ("run", None):
        raise UsageError(f"session {folder.name} has no training job; press t in its dashboard")
    with contextlib.closing(client.Lease(address)) as lease:
        send_with_consent(address, Tune(type="tune", only="start", loader=arguments.loader, budget=arguments.budget))
        session = Session.load(folder)
        node = next((each for each in session.nodes if each.activity), None)
        if node is None:  # The tuning is over already.
            node = max(session.nodes, key=lambda each: bool(each.tuning))
        while not (report := _report_of(node)) and lease.alive:
            try:
                lease.poll(_LOOK_EVERY_S)
                session.read()
                if node.activity not in (said, ""):
                    said = node.activity
                    print(said.capitalize(), file=sys.stderr, flush=True)
            except KeyboardInterrupt:
                interrupted = True
                client.send(address, {"type": "tune", "only": "stop"})
    if not report:
        raise EngineLost("the session ended before the tuning did")
    options.write_json(arguments.json, summary(session))
    print_tuning(Printer(options.report_stream(arguments)), report)
    return 130 if interrupted else 0


def run(arguments: argparse.Namespace) -> int:
    from dltui.cli.progress import Progress
    from dltui.engine.client.launch import launch
    from dltui.report.summary import summary
    from dltui.report.tables import Printer, print_failures, print_subjects, print_tuning
    from dltui.sources.resolving import resolve

    if not 1 <= arguments.budget <= 86400:
        raise UsageError(f"--budget must be from 1 to 86,400 seconds, not {arguments.budget:g}")
    if arguments.session is not None:
        return _tune_session(arguments)
    if (command := options.command_source(arguments)) is None and arguments.source is None:
        raise UsageError("name a source to tune, such as sample:images, or a job's --session (see dltui tune --help)")
    source = command or resolve(arguments.source, arguments.kind)
    lists = options.value_lists(arguments.set)
    if any(len(values) > 1 for values in lists.values()):
        raise UsageError("tune starts from one value for each setting; dltui bench sweeps lists")
    given = {name: values[0] for name, values in lists.items()}
    source.check(given)
    options.check_json(arguments.json)
    task: TuneTask = {
        "mode": "tune",
        "source": source.pack(),
        "options": options.trial_options(arguments),
        "given": given,
        "budget": arguments.budget,
        "also": arguments.also,
    }
    session, interrupted = Progress(None).follow(launch(task, source.text))

    options.write_json(arguments.json, {"best": None, **summary(session)})
    out = Printer(options.report_stream(arguments))
    report = _report_of(session.nodes[0])
    print_subjects(out, session.entries())
    print_failures(out, session.entries(), [])
    print_tuning(out, report)
    out.line(f"Session: {session.folder.name}", "dim")
    if interrupted:
        return 130
    if not report:
        return 1
    return 0
