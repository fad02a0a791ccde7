"""Measure without a screen: one trial, or a sweep.

Lists of values make a sweep of every combination. The result is ranked by throughput.
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from dltui.cli import options
from dltui.model.errors import UsageError
from dltui.model.plan import DEFAULT_SECONDS, Limits, sweep_cases

EXAMPLES = """\
  dltui bench data/train --seconds 5
  dltui bench data/train --batch-sizes 32 64 --workers 1 2 4 --epochs 2 --warmup-epochs 1
  dltui bench loaders.py:make --set workers=2,4 --repeat 3 --json result.json"""

_KNOB_FLAGS = {
    "batch_sizes": "batch_size",
    "workers": "workers",
    "image_size": "image_size",
    "prefetch_factor": "prefetch",
    "pin_memory": "pin_memory",
    "use_gpu": "device",
}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_workload(parser, "set a knob; NAME=V1,V2 sweeps it")
    add = parser.add_argument_group("how long each trial runs: until the first limit, or for 10 seconds").add_argument
    add("--seconds", type=float, metavar="S", help="measure for this long")
    add("--calls", type=int, metavar="N", help="measure this many calls")
    add("--epochs", type=int, metavar="N", help="measure this many whole epochs")
    add("--warmup", type=int, metavar="N", help="calls to leave out first (default: those that are prefetched)")
    add("--warmup-epochs", type=int, metavar="N", help="epochs to leave out first, in place of --warmup")
    add("--repeat", type=int, default=1, metavar="N", help="run every case N times, interleaved")
    add("--init-runs", type=int, metavar="N", help="build the source afresh N times for the time to first sample")
    output = parser.add_argument_group("output")
    options.add_json(output)  # type: ignore[arg-type]
    output.add_argument("--out", type=Path, metavar="DIR", help="also export the CSV files")
    output.add_argument("--force", action="store_true", help="let exports replace existing files")
    add = parser.add_argument_group("short forms for a DataLoader sweep").add_argument
    add("--batch-sizes", nargs="+", metavar="N", help="values of batch_size")
    add("--workers", nargs="+", metavar="N", help="values of workers")
    add("--image-size", nargs=1, metavar="N", help="image_size")
    add("--prefetch-factor", nargs=1, metavar="N", help="prefetch")
    add("--pin-memory", action="store_const", const=[True], help="pin_memory=true")
    add("--use-gpu", action="store_const", const=["cuda"], help="device=cuda")


def _lists(arguments: argparse.Namespace) -> dict[str, list[Any]]:
    flagged = {knob: getattr(arguments, flag) for flag, knob in _KNOB_FLAGS.items() if getattr(arguments, flag)}
    return flagged | options.value_lists(arguments.set)


def _limits(arguments: argparse.Namespace) -> Limits:
    limits = Limits(**{name: getattr(arguments, name) for name in asdict(Limits())})
    return replace(limits, seconds=DEFAULT_SECONDS) if limits.open_ended else limits


def run(arguments: argparse.Namespace) -> int:
    from dltui.cli.progress import Progress
    from dltui.engine.following import EngineLost
    from dltui.engine.launch import launch
    from dltui.report import exports
    from dltui.report.exports import tabular
    from dltui.report.summary import summary
    from dltui.report.tables import Printer, print_sweep
    from dltui.workloads.sources import resolve

    if arguments.source is None:
        raise UsageError("say what to measure, such as sample:images (see dltui bench --help)")
    source = resolve(arguments.source, arguments.kind)
    cases, limits = sweep_cases(_lists(arguments), arguments.repeat), _limits(arguments)
    for case in cases:
        source.check(case)
    options.check_json(arguments.json)
    if arguments.out:
        exports.refuse_to_replace(arguments.out, [] if arguments.force else tabular.NAMES)

    order = options.workload_order(arguments)
    launched = launch("bench", source.text, **source.pack(), **order, cases=cases, limits=asdict(limits))
    try:
        session, interrupted = Progress(len(cases)).follow(launched)
    except EngineLost as error:
        print(f"dltui: {error}", file=sys.stderr)
        return 1

    out, entries = Printer(options.report_stream(arguments)), session.entries()
    options.write_json(arguments.json, summary(session))
    print_sweep(out, entries)
    if arguments.out:
        exports.export(session, arguments.out, "csv", arguments.force)
        out.line(f"CSV files are in {arguments.out}")
    out.line(f"Session: {session.folder.name}", "dim")
    failed = len(entries) < len(cases) or any(entry.trial.status == "failed" for entry in entries)
    return 130 if interrupted else int(failed)
