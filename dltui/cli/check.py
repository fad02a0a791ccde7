"""List what is wrong with a LeRobot dataset, and how to mend it.

It changes nothing. It exits with 1 if the dataset would stop lerobot-train, or make it train on wrong values.
"""

from __future__ import annotations

import argparse
import sys
import time

from dltui.cli import options
from dltui.model.units import plural
from dltui.protocol.events import FORMAT

EXAMPLES = """\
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
    parser.add_argument("source", metavar="SOURCE", help="a dataset's folder, or hf://OWNER/NAME")
    options.add_python(parser, "read the dataset")
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from dltui.datasets.lerobot.problems import episodes_in_words
    from dltui.report.tables import Printer
    from dltui.sources.resolving import locate
    from dltui.trial.dataset_check import check_dataset

    options.check_json(arguments.json)
    progress, out = _Progress(), Printer(options.report_stream(arguments))
    python = options.chosen_python(arguments)
    problems = check_dataset(locate(arguments.source), python, lambda text: out.line(text, "dim"), progress.show)
    progress.clear()
    options.write_json(arguments.json, {"format": FORMAT, "problems": problems})
    for each in problems:
        title = f"{each['severity']}: {each['kind']}"
        if each["episodes"]:
            title += f" ({episodes_in_words(each['episodes'])})"
        out.line(title, "red" if each["severity"] == "error" else "yellow")
        out.line(f"  {each['message']}")
        out.whole_line(f"  Fix: {each['fix']}", "dim")
    errors = sum(each["severity"] == "error" for each in problems)
    counted = f"{plural(errors, 'error')} and {plural(len(problems) - errors, 'warning')}."
    if problems:
        out.line(counted, "bold")
    else:
        out.line("No problem was found. The pictures themselves were not checked.", "bold")
    return int(errors > 0)
