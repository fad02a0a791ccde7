"""Find the best settings.

It searches the knobs that do not change what the model sees, guided by the findings, and prints the lines to paste.
"""

from __future__ import annotations

import argparse

from dltui.cli import options
from dltui.model.errors import UsageError
from dltui.protocol.commands import TuneTask

EXAMPLES = """\
  dltui tune data/train
  dltui tune loaders.py:make --set step_ms=80 --budget 120
  dltui tune data/train --also batch_size --json best.json"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_workload(parser, "a knob's starting value")
    parser.add_argument(
        "--budget", type=float, default=60, metavar="SECONDS", help="the most time to spend (default: 60)"
    )
    parser.add_argument(
        "--also", action="append", default=[], metavar="KNOB", help="search this too, such as batch_size or buffer_size"
    )
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from dltui.cli.progress import Progress
    from dltui.engine.client.launch import launch
    from dltui.report.summary import summary
    from dltui.report.tables import Printer, print_failures
    from dltui.sources.resolving import resolve

    if arguments.source is None:
        raise UsageError("name a source to tune, such as sample:images (see dltui tune --help)")
    if not 1 <= arguments.budget <= 86400:
        raise UsageError(f"--budget must be from 1 to 86,400 seconds, not {arguments.budget:g}")
    source, lists = resolve(arguments.source, arguments.kind), options.value_lists(arguments.set)
    if any(len(values) > 1 for values in lists.values()):
        raise UsageError("tune starts from one value for each knob; dltui bench sweeps lists")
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
    out, report = (
        Printer(options.report_stream(arguments)),
        tuning.get("report", []) if (tuning := session.nodes[0].tuning) else [],
    )
    print_failures(out, session.entries(), [])
    for at, line in enumerate(report):
        out.line(line, "bold" * (at == 0), indent="    " * (at > 1))
    out.line(f"Session: {session.folder.name}", "dim")
    return 130 if interrupted else int(not report)
