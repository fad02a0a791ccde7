"""List what is wrong with the data of a training command's loader, or with a LeRobot dataset.

A command is stopped at its loader, so it does not train, and it may not change existing files. The status is 1 if
there is an error: data that would stop a training, or make it train on wrong values.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dltui.cli import options
from dltui.model.errors import UsageError
from dltui.model.units import plural
from dltui.protocol.events import FORMAT

if TYPE_CHECKING:
    from dltui.report.tables import Printer

EXAMPLES = """\
  dltui check -- python train.py
  dltui check data/arm
  dltui check hf://lerobot/pusht --json problems.json"""
_ON_A_TERMINAL_S, _IN_A_LOG_S = 0.1, 5


class _Progress:
    def __init__(self) -> None:
        self._is_terminal, self._shown = sys.stderr.isatty(), time.monotonic()

    def show(self, text: str) -> None:
        every_s = _ON_A_TERMINAL_S if self._is_terminal else _IN_A_LOG_S
        if time.monotonic() - self._shown > every_s:
            self._shown = time.monotonic()
            if self._is_terminal:
                print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
            else:
                print(text, file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "dltui check [options] -- COMMAND...\n       dltui check [options] SOURCE"
    parser.add_argument("source", nargs="?", metavar="SOURCE", help="a dataset's folder, or hf://OWNER/NAME")
    options.add_python(parser, "read the dataset")
    parser.add_argument("--loader", metavar="NAME", help="in a command, part of a loader's name (default: train)")
    parser.add_argument("--timeout", type=float, metavar="S", help="fail if its loader gives nothing for this long")
    options.add_allow_writes(parser)
    options.add_json(parser)
    parser.set_defaults(nice=0, max_memory=None)


def _print_problem(out: Printer, problem: dict[str, Any], where: str) -> None:
    title = f"{problem['severity']}: {problem['kind']}"
    if where:
        title += f" ({where})"
    out.line(title, "red" if problem["severity"] == "error" else "yellow")
    out.line(f"  {problem['message']}")
    out.whole_line(f"  Fix: {problem['fix']}", "dim")


def _conclude(out: Printer, problems: Sequence[dict[str, Any]], if_none: str) -> int:
    errors = sum(each["severity"] == "error" for each in problems)
    if problems:
        out.line(f"{plural(errors, 'error')} and {plural(len(problems) - errors, 'warning')}.", "bold")
    else:
        out.line(if_none, "bold")
    return int(errors > 0)


def _check_dataset(arguments: argparse.Namespace, out: Printer) -> int:
    from dltui.datasets.lerobot.problems import episodes_in_words
    from dltui.sources.resolving import locate
    from dltui.trial.dataset_check import check_dataset

    progress, python = _Progress(), options.chosen_python(arguments)
    problems = check_dataset(locate(arguments.source), python, lambda text: out.line(text, "dim"), progress.show)
    progress.clear()
    options.write_json(arguments.json, {"format": FORMAT, "problems": problems})
    for each in problems:
        _print_problem(out, each, each["episodes"] and episodes_in_words(each["episodes"]))
    return _conclude(out, problems, "No problem was found. The pictures themselves were not checked.")


def _check_command(arguments: argparse.Namespace, out: Printer) -> int:
    from dltui.engine.profile.holding import hold
    from dltui.model.commands import Command
    from dltui.model.secrets import Redactor
    from dltui.report.checking import document_of, place_in_words, print_scope

    words, progress = arguments.training_command, _Progress()
    progress.show("waiting for the command to come to its loader")
    try:
        held = hold(
            Command.here(words, arguments.loader),
            "dltui.trial.checking.examiner:examine",
            options=options.trial_options(arguments),
            on_progress=progress.show,
            at_start="dltui.trial.held.seeding:at_start",
        )
    finally:
        progress.clear()
    document = document_of(held.results, held.world_size, held.name, held.made_at)
    document = Redactor(words).everything_in(document)
    options.write_json(arguments.json, {"format": FORMAT, **document})
    for notice in held.notices:
        out.line(notice, "dim")
    for each in document["problems"]:
        _print_problem(out, each, place_in_words(each))
    print_scope(out, document)
    return _conclude(out, document["problems"], "No problem was found.")


def run(arguments: argparse.Namespace) -> int:
    from dltui.report.tables import Printer

    if arguments.training_command:
        if arguments.source or arguments.python:
            raise UsageError("a command after -- takes the place of a source and --python")
    elif arguments.source is None:
        raise UsageError("give a dataset as SOURCE, or a command after --, as in: dltui check -- python train.py")
    elif arguments.loader or arguments.timeout or arguments.allow_writes:
        raise UsageError("--loader, --timeout and --allow-writes are for a command, which follows --")
    options.check_json(arguments.json)
    out = Printer(options.report_stream(arguments))
    if arguments.training_command:
        return _check_command(arguments, out)
    return _check_dataset(arguments, out)
