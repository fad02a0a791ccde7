"""Check that an edit has left a loader's data the same, and see what it gained.

Record a baseline before the edit, and compare with it afterwards. The command is stopped at its loader, so it does
not train, and it may not change existing files. With --against, the status is 0 for identical, 3 for different and 4
for unclear.
"""

from __future__ import annotations

import argparse
import os

from dltui.cli import options
from dltui.model.errors import UsageError
from dltui.protocol.baselines import MOST_BATCHES

EXAMPLES = """\
  dltui verify -- python train.py
  dltui verify --against 20261225-101500-train -- python train.py
  dltui verify --batches 500 --loader val -- python train.py"""
_STATUSES = {"identical": 0, "different": 3, "unclear": 4}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "dltui verify [--against SESSION] [options] -- COMMAND..."
    parser.add_argument("--against", metavar="SESSION", help="compare with this baseline: its name, start or folder")
    parser.add_argument(
        "--batches", type=int, metavar="N", help="how many to record of each epoch (default: what a second gives)"
    )
    parser.add_argument("--loader", metavar="NAME", help="part of a loader's name (default: train, or the baseline's)")
    parser.add_argument("--timeout", type=float, metavar="S", help="fail if the loader gives nothing for this long")
    options.add_allow_writes(parser)
    options.add_json(parser)
    parser.add_argument("stray", nargs="*", help=argparse.SUPPRESS)
    parser.set_defaults(python=None, nice=0, max_memory=None)


def _check(arguments: argparse.Namespace) -> None:
    if len(arguments.stray) == 1 and not os.path.exists(arguments.stray[0]) and arguments.training_command:
        raise UsageError(f"to compare with a baseline, put --against before {arguments.stray[0]}")
    if arguments.stray or not arguments.training_command:
        raise UsageError("give the training command after --, as in: dltui verify -- python train.py")
    if arguments.batches is not None and not 1 <= arguments.batches <= MOST_BATCHES:
        raise UsageError(f"--batches must be from 1 to {MOST_BATCHES:,}, not {arguments.batches}")
    options.check_json(arguments.json)


def run(arguments: argparse.Namespace) -> int:
    from dltui.cli.verify_runs import Verifier
    from dltui.report.tables import Printer
    from dltui.report.verifying import outcome_fields, print_comparison, print_recording

    _check(arguments)
    verifier = Verifier(
        arguments.training_command, arguments.loader, arguments.batches, options.trial_options(arguments)
    )
    out = Printer(options.report_stream(arguments))
    if arguments.against is None:
        outcome = verifier.record()
        print_recording(out, outcome, verifier.command_against(outcome.baseline))
        status = 0
    else:
        outcome = verifier.compare(arguments.against)
        print_comparison(out, outcome)
        status = _STATUSES[outcome.result]
    options.write_json(arguments.json, outcome_fields(outcome))
    return status
