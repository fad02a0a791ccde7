"""Find the best settings.

It tries only settings that do not change what the model sees, and prints the lines to paste into your code.
With --session it tunes the workers and prefetch of a training job, while that runs, on the node that holds it back.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
import time
from typing import TYPE_CHECKING

from dltui.cli import options
from dltui.model.errors import EngineLost, UsageError
from dltui.protocol.commands import Tune, TuneTask

if TYPE_CHECKING:
    from dltui.engine.client.routing import Route
    from dltui.session.reading import Session

EXAMPLES = """\
  dltui tune data/train
  dltui tune loaders.py:make --set step_ms=80 --budget 120
  dltui tune data/train --also batch_size --json best.json
  dltui tune -- python train.py
  dltui tune --session 20261225-1015"""
_LOOK_EVERY_S = 0.25
_LONGEST_LAG_S = 30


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


def _follow_tuning(route: Route, request: Tune) -> tuple[Session, list[str], bool]:
    """Starts the tuning. Returns its session, its report, and whether Ctrl-C stopped it."""
    from dltui.cli.consent import send_with_consent
    from dltui.engine.client.routing import node_of
    from dltui.session.reading import Session
    from dltui.session.tuned import last_report

    engine = route.engine
    session = Session.load(engine.log.parent)
    earlier = last_report([node_of(session, engine)])
    send_with_consent(route, request)
    # Another machine's log may lag behind its answer, and so still end with the report of an earlier tuning.
    stale_until = time.monotonic() + (0 if engine.is_here() else _LONGEST_LAG_S)
    interrupted, said = False, ""
    while True:
        try:
            is_running = engine.is_running()
            session.read()
            node = node_of(session, engine)
            report = last_report([node])
            if report and (report != earlier or said or time.monotonic() >= stale_until):
                return session, report, interrupted
            if not is_running:
                raise EngineLost("the session ended before the tuning did")
            if node.activity not in (said, ""):
                said = node.activity
                print(f"{said.capitalize()}{route.where}", file=sys.stderr, flush=True)
            time.sleep(_LOOK_EVERY_S)
        except KeyboardInterrupt:
            interrupted = True
            route.send({"type": "tune", "only": "stop"})


def _tune_session(arguments: argparse.Namespace) -> int:
    from dltui.cli.consent import running_session
    from dltui.engine.client.connection import Lease
    from dltui.engine.client.routing import Route
    from dltui.report.summary import summary
    from dltui.report.tables import Printer, print_tuning
    from dltui.session.store import glance

    if arguments.source or arguments.training_command or arguments.set or arguments.also:
        raise UsageError("--session tunes a job's workers and prefetch, and takes no source, --set or --also")
    options.check_json(arguments.json)
    folder = running_session(arguments.session)
    request = Tune(type="tune", only="start", loader=arguments.loader, budget=arguments.budget)
    route = Route(folder, request)
    if glance(folder).mode not in ("run", None):
        raise UsageError(f"session {folder.name} has no training job; press t in its dashboard")
    with contextlib.ExitStack() as held:
        if route.engine.is_here():  # An attached session would otherwise end with its other viewers.
            held.callback(Lease(route.engine.address).close)
        session, report, interrupted = _follow_tuning(route, request)
    options.write_json(arguments.json, summary(session))
    print_tuning(Printer(options.report_stream(arguments)), report)
    return 130 if interrupted else 0


def run(arguments: argparse.Namespace) -> int:
    from dltui.cli.progress import Progress
    from dltui.engine.client.launch import launch
    from dltui.report.summary import summary
    from dltui.report.tables import Printer, print_failures, print_subjects, print_tuning
    from dltui.session.tuned import last_report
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
    report = last_report(session.nodes)
    print_subjects(out, session.entries())
    print_failures(out, session.entries(), [])
    print_tuning(out, report)
    out.line(f"Session: {session.folder.name}", "dim")
    if interrupted:
        return 130
    if not report:
        return 1
    return 0
