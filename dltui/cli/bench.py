"""Measure without a screen: one trial, or a sweep.

Several sources, and lists of values, make a sweep of every combination. The result is ranked by throughput.
"""

from __future__ import annotations

import argparse
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dltui.cli import options
from dltui.model.errors import UsageError, os_errors_as_usage
from dltui.model.plan import DEFAULT_SECONDS, Limits, sweep_cases
from dltui.protocol.commands import BenchTask

if TYPE_CHECKING:
    from dltui.session.reading import Session
    from dltui.sources.resolving import Source

EXAMPLES = """\
  dltui bench data/train --seconds 5
  dltui bench data/train --batch-sizes 32 64 --workers 1 2 4 --epochs 2 --warmup-epochs 1
  dltui bench loaders.py:make --set workers=2,4 --repeat 3 --json result.json
  dltui bench data/jpegs data/shards
  dltui bench --set workers=2,4,8 -- python train.py"""

_SETTING_FLAGS = {
    "batch_sizes": "batch_size",
    "workers": "workers",
    "image_size": "image_size",
    "prefetch_factor": "prefetch",
    "pin_memory": "pin_memory",
    "use_gpu": "device",
    "buffer_size": "buffer_size",
    "with_delta_timestamps": "windows",
}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_workload(parser, "give a setting its value; NAME=V1,V2 measures each", several=True)
    add = parser.add_argument_group("how long each trial runs: until the first limit, or for 10 seconds").add_argument
    add("--seconds", type=float, metavar="S", help="measure for this long")
    add("--calls", type=int, metavar="N", help="measure this many calls")
    add("--epochs", type=int, metavar="N", help="measure this many whole epochs")
    add("--warmup", type=int, metavar="N", help="calls to leave out first (default: those that are prefetched)")
    add("--warmup-epochs", type=int, metavar="N", help="epochs to leave out first, in place of --warmup")
    add("--repeat", type=int, default=1, metavar="N", help="measure each case N times, in turns")
    add("--init-runs", type=int, metavar="N", help="start the source N times, to time its first sample")
    output = parser.add_argument_group("output")
    options.add_json(output)  # type: ignore[arg-type]
    output.add_argument("--out", type=Path, metavar="DIR", help="also export the CSV files")
    output.add_argument("--force", action="store_true", help="let exports replace existing files")
    add = parser.add_argument_group("short forms for a DataLoader sweep").add_argument
    add("--batch-sizes", nargs="+", metavar="N", help="the batch sizes to measure")
    add("--workers", nargs="+", metavar="N", help="the numbers of workers to measure")
    add("--image-size", nargs=1, metavar="N", help="the same as --set image_size=N")
    add("--prefetch-factor", nargs=1, metavar="N", help="the same as --set prefetch=N")
    add("--pin-memory", action="store_const", const=[True], help="the same as --set pin_memory=true")
    add("--use-gpu", action="store_const", const=["cuda"], help="the same as --set device=cuda")
    add = parser.add_argument_group("short forms for a LeRobot streaming profile").add_argument
    add("--repo-id", metavar="OWNER/NAME", help="stream this dataset, one sample a call, and start it 3 times")
    add("--num-samples", type=int, dest="calls", metavar="N", help="the same as --calls")
    add("--warmup-iters", type=int, dest="warmup", metavar="N", help="the same as --warmup")
    add("--buffer-size", nargs="+", metavar="N", help="the sizes of the shuffle buffer to measure")
    add(
        "--with-delta-timestamps",
        action="store_const",
        const=["state_action"],
        help="the same as --set windows=state_action",
    )
    add("--compare-with-local", action="store_true", help="also read a local copy by index, in order")
    add("--outdir", type=Path, metavar="DIR", help="also export in the lerobot format")
    add = parser.add_argument_group("short forms for pipelines and replay buffers").add_argument
    add("--dataset-dir", metavar="DIR", help="the source: a folder of videos")
    add("--log-dir", type=Path, metavar="DIR", help="write TensorBoard events while running")
    add("--log-interval", type=float, default=1.0, metavar="S", help="seconds between TensorBoard events (default: 1)")
    add("--matrix", action="store_true", help="measure each storage, sampler and op of a replay buffer for a second")


def _lists(arguments: argparse.Namespace) -> dict[str, list[Any]]:
    flagged = {name: getattr(arguments, flag) for flag, name in _SETTING_FLAGS.items() if getattr(arguments, flag)}
    if arguments.matrix:
        from dltui.kinds.replay.spec import MATRIX

        flagged |= {name: list(values) for name, values in MATRIX.items()}
    if arguments.repo_id:
        flagged = {"mode": ["streaming"], "batch_size": [1]} | flagged
    if arguments.compare_with_local:
        flagged |= {"mode": ["streaming", "indexed"], "shuffle": [False]}
    return flagged | options.value_lists(arguments.set)


def _limits(arguments: argparse.Namespace) -> Limits:
    limits = Limits(**{name: getattr(arguments, name) for name in asdict(Limits())})
    if arguments.repo_id and limits.init_runs is None:
        limits = replace(limits, init_runs=3)
    if not limits.open_ended:
        return limits
    if arguments.matrix:
        return replace(limits, seconds=1)
    return replace(limits, seconds=DEFAULT_SECONDS)


def _sources(arguments: argparse.Namespace) -> list[Source]:
    from dltui.sources.resolving import resolve

    ways = [(text, arguments.kind) for text in (*arguments.source, arguments.dataset_dir)]
    sources = [resolve(text, kind) for text, kind in (*ways, (arguments.repo_id, "lerobot")) if text]
    if command := options.command_source(arguments):
        sources.append(command)
    if not sources or (len(sources) > 1 and (arguments.repo_id or arguments.dataset_dir)):
        raise UsageError("name one source to measure, or several, such as sample:images (see dltui bench --help)")
    return sources


def _check_exports(arguments: argparse.Namespace, source: Source, cases: list[dict[str, Any]]) -> None:
    """Refuse an output that cannot be written before any time is spent on measuring."""
    from dltui.report.exports import lerobot, refuse_to_replace, tabular

    options.check_json(arguments.json)
    if not arguments.log_interval > 0:
        raise UsageError(f"--log-interval must be more than 0, not {arguments.log_interval:g}")
    if arguments.log_dir:
        with os_errors_as_usage(f"cannot write to {arguments.log_dir}"):
            arguments.log_dir.mkdir(parents=True, exist_ok=True)
    if arguments.out:
        refuse_to_replace(arguments.out, [] if arguments.force else tabular.NAMES)
    if arguments.outdir:
        if source.kind.name != "lerobot":
            raise UsageError("--outdir is for LeRobot datasets; --out exports any session")
        knobs = [{knob.name: knob.default for knob in source.knobs} | case for case in cases]
        names = [f"next_times_{lerobot.stem(source.portable, each, time.time())}.csv" for each in knobs]
        refuse_to_replace(arguments.outdir, [] if arguments.force else names)


def _allows_download(session: Session) -> bool:
    """Asks for consent to a download, if a trial lacked only that."""
    download = next((each.trial.download for each in session.entries() if each.trial.download), None)
    if download is None or not (sys.stdin and sys.stdin.isatty()):
        return False
    print(f"{download}. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().lower().startswith("y")


def _measure(arguments: argparse.Namespace, sources: list[Source], cases: list[dict[str, Any]]) -> tuple[Session, bool]:
    from dltui.cli.progress import Progress
    from dltui.engine.client.launch import launch

    task: BenchTask = {
        "mode": "bench",
        "source": sources[0].pack(),
        "other_sources": [source.pack() for source in sources[1:]],
        "options": options.trial_options(arguments),
        "cases": cases,
        "limits": _limits(arguments).pack(),
    }
    trials = len(cases) * len(sources)
    progress = Progress(trials)
    if arguments.log_dir:
        from dltui.report.exports.tensorboard import LiveLog

        progress.listeners.append(LiveLog(arguments.log_dir, arguments.log_interval, trials > 1).update)
    return progress.follow(launch(task, sources[0].text))


def _is_matrix(sources: list[Source], cases: list[dict[str, Any]]) -> bool:
    """Whether the sweep is of one replay buffer's ops against its storages or samplers, and of nothing else."""
    from dltui.analysis.sweep_ranking import varying_knobs
    from dltui.report.matrix import AXES

    if [source.kind.name for source in sources] != ["replay"]:
        return False
    varying = set(varying_knobs(cases))
    others = varying - {"op"}
    return "op" in varying and bool(others) and others.issubset(AXES)


def run(arguments: argparse.Namespace) -> int:
    from dltui.report.exports import export
    from dltui.report.matrix import print_matrix
    from dltui.report.summary import summary
    from dltui.report.tables import Printer, print_sweep

    sources = _sources(arguments)
    cases = sweep_cases(_lists(arguments), arguments.repeat)
    for source in sources:
        for case in cases:
            source.check(case)
        _check_exports(arguments, source, cases)
    session, interrupted = _measure(arguments, sources, cases)
    if _allows_download(session):
        session, interrupted = _measure(arguments, sources, [case | {"download": True} for case in cases])

    out, entries = Printer(options.report_stream(arguments)), session.entries()
    options.write_json(arguments.json, summary(session))
    if _is_matrix(sources, cases):
        print_matrix(out, entries)
    else:
        print_sweep(out, entries)
    exports = []
    if arguments.out:
        exports.append((arguments.out, "csv"))
    if arguments.outdir and any(each.trial.rate for each in entries):
        exports.append((arguments.outdir, "lerobot"))
    for folder, form in exports:
        out.line(f"{len(export(session, folder, form, arguments.force))} files are in {folder}")
    out.line(f"Session: {session.folder.name}", "dim")
    if interrupted:
        return 130
    if len(entries) < len(cases) * len(sources) or any(entry.trial.status == "failed" for entry in entries):
        return 1
    return 0
