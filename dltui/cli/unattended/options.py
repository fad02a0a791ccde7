"""The options of `dltui run` for a job that nobody watches."""

from __future__ import annotations

import argparse
import math

from dltui.model.errors import UsageError
from dltui.probe.trackers import TRACKER_MODULES

_SHORTEST_PROGRESS_S = 0.1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=float, metavar="S", help="end the job with SIGINT after this much measuring")
    parser.add_argument(
        "--fail-if-wait",
        type=float,
        metavar="SHARE",
        help="exit with 3 if the job lost more than this share to waiting for data, or 4 if that cannot be told",
    )
    parser.add_argument("--progress", type=float, metavar="S", help="print a plain line to standard error this often")
    parser.add_argument(
        "--report-to",
        action="append",
        choices=list(TRACKER_MODULES),
        help="add the loader's figures to the job's own run",
    )


def check(arguments: argparse.Namespace) -> None:
    seconds, progress_s = arguments.seconds, arguments.progress
    share = arguments.fail_if_wait
    if seconds is not None and not 0 < seconds < math.inf:
        raise UsageError(f"--seconds must be a number above 0, not {seconds:g}")
    if share is not None and not 0 <= share < 1:
        raise UsageError(f"--fail-if-wait takes a share from 0 to under 1, such as 0.1 for 10%, not {share:g}")
    if progress_s is not None and not _SHORTEST_PROGRESS_S <= progress_s < math.inf:
        raise UsageError(f"--progress must be a number from {_SHORTEST_PROGRESS_S} up, not {progress_s:g}")


def tracker(arguments: argparse.Namespace) -> str | None:
    names: list[str] = list(dict.fromkeys(arguments.report_to or ()))
    if len(names) > 1:
        raise UsageError(f"--report-to takes one tracker for a job, and was given {' and '.join(names)}")
    return next(iter(names), None)


def is_asked_for(arguments: argparse.Namespace) -> bool:
    """These need dltui to stay until the job has ended, and a dashboard can be left."""
    return any(each is not None for each in (arguments.seconds, arguments.fail_if_wait, arguments.progress))
