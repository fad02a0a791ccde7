"""Arguments that several commands share."""

from __future__ import annotations

import argparse
import importlib.util
import math
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, Any

from dltui.cli.json_file import check_json as check_json
from dltui.cli.json_file import write_json as write_json
from dltui.model.errors import UsageError
from dltui.model.knobs import split_assignment, split_values
from dltui.protocol.commands import TrialOptions

if TYPE_CHECKING:
    from dltui.sources.resolving import Source

SOURCE_HELP = (
    "a file or folder of images, videos, audio, tar shards, tables or arrays, a LeRobot folder, "
    "hf://OWNER/NAME, paimon:WAREHOUSE/TABLE, replay, FILE.py:NAME, MODULE:NAME, or sample:NAME"
)
DEMO_WITHOUT_TORCH = "sample:gil_bound"
"""An SPDL pipeline, which the light install can run by itself."""


def add_workload(parser: argparse.ArgumentParser, set_help: str, several: bool = False) -> None:
    parser.add_argument("source", nargs="*" if several else "?", metavar="SOURCE", help=SOURCE_HELP)
    parser.add_argument(
        "--loader", metavar="NAME", help="in a training command or job, part of a loader's name (default: train)"
    )
    parser.add_argument("--kind", help="the kind of source, where detection is wrong")
    add_trial_options(parser, set_help)


def add_trial_options(parser: argparse.ArgumentParser, set_help: str) -> None:
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help=set_help)
    add_python(parser, "run the workload")
    parser.add_argument(
        "--nice", type=int, nargs="?", const=10, default=0, metavar="N", help="lower the workload's priority (by 10)"
    )
    parser.add_argument("--max-memory", type=float, metavar="MIB", help="stop a trial that uses more than this")
    parser.add_argument("--timeout", type=float, metavar="S", help="fail a trial that gives nothing for this long")
    add_allow_writes(parser)


def add_allow_writes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-writes",
        action="append",
        default=[],
        metavar="PATH",
        help="let your code change or delete what is already at this file or folder",
    )


def add_python(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--python", metavar="PATH", help=f"{purpose} under this interpreter; it needs no dltui")


def chosen_python(arguments: argparse.Namespace) -> str | None:
    """The absolute path of the interpreter after --python, if there is one."""
    if not arguments.python:
        return None
    python = shutil.which(os.path.expanduser(arguments.python))
    if python is None:
        raise UsageError(f"--python {arguments.python} is not a program that can be run")
    return os.path.abspath(python)


def demo_source(arguments: argparse.Namespace) -> str:
    """The sample to open when no source is named. Settings and --kind are always meant for the images."""
    from dltui.sources.resolving import DEFAULT_SOURCE

    if arguments.python or arguments.set or getattr(arguments, "kind", None):
        return DEFAULT_SOURCE
    if importlib.util.find_spec("torch") and importlib.util.find_spec("PIL"):
        return DEFAULT_SOURCE
    return DEMO_WITHOUT_TORCH


def command_source(arguments: argparse.Namespace) -> Source | None:
    """The training command after `--`, if there is one."""
    from dltui.model.commands import Command
    from dltui.sources.command import KIND
    from dltui.sources.resolving import Source

    words = arguments.training_command
    if not words:
        if getattr(arguments, "loader", None):
            raise UsageError("--loader chooses among the loaders of a command, which follows --")
        return None
    if arguments.source or arguments.kind or arguments.python:
        raise UsageError("a command after -- takes the place of a source, --kind and --python")
    return Source(shlex.join(words), Command.here(words, arguments.loader).location, KIND)


def trial_options(arguments: argparse.Namespace) -> TrialOptions:
    python = chosen_python(arguments)
    if not 0 <= arguments.nice <= 19:
        raise UsageError(f"--nice must be from 0 to 19, not {arguments.nice}")
    limits = {"max_memory": arguments.max_memory, "timeout": arguments.timeout}
    for name, limit in limits.items():
        if limit is not None and not limit > 0:
            raise UsageError(f"--{name.replace('_', '-')} must be more than 0, not {limit:g}")
    if "" in arguments.allow_writes:  # A shell variable that is not set gives this.
        raise UsageError("the path after --allow-writes is empty")
    return {
        "allow_writes": [os.path.abspath(os.path.expanduser(path)) for path in arguments.allow_writes],
        "python": python,
        "nice": arguments.nice,
        "max_memory": arguments.max_memory,
        "timeout": arguments.timeout,
    }


def value_lists(assignments: Iterable[str]) -> dict[str, list[Any]]:
    return {name: split_values(values) for name, values in map(split_assignment, assignments)}


def add_screen(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--theme", metavar="NAME", help="a bundled theme, one of your own, or a theme file")
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII characters alone")


def add_session(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "session", nargs="?", metavar="SESSION", help="a name, its start, or a folder (default: the newest)"
    )


def moment(text: str) -> float:
    """Read a TIME, which is seconds, M:SS or H:MM:SS since the session's start."""
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text.strip()):
        return float(text)
    if clock := re.fullmatch(r"(?:([0-9]{1,8}):)?([0-5]?[0-9]):([0-5][0-9](?:\.[0-9]+)?)", text.strip()):
        hours, minutes, seconds = map(float, clock.groups("0"))
        return hours * 3600 + minutes * 60 + seconds
    raise UsageError(f"'{text}' is not a time; give seconds or H:MM:SS since the session's start, as in 90 or 0:01:30")


def add_part(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from", dest="from_time", metavar="TIME", help="begin here: seconds or H:MM:SS since the session's start"
    )
    parser.add_argument("--to", dest="to_time", metavar="TIME", help="end here")


def part(arguments: argparse.Namespace) -> tuple[float, float] | None:
    """The seconds that --from and --to choose, or None for the whole session. Without --to, the end is infinity."""
    if arguments.from_time is None and arguments.to_time is None:
        return None
    from_s, to_s = 0.0, math.inf
    if arguments.from_time is not None:
        from_s = moment(arguments.from_time)
    if arguments.to_time is not None:
        to_s = moment(arguments.to_time)
    if to_s <= from_s:
        raise UsageError(f"--to {arguments.to_time} must be later than --from {arguments.from_time or 0}")
    return from_s, to_s


def add_permissions(parser: argparse.ArgumentParser, first: str = "") -> None:
    parser.add_argument(
        "--allow-changes",
        action="store_true",
        help=f"{first}let the loader be changed without asking, where that is identical or same_order",
    )
    parser.add_argument(
        "--allow-reorder",
        action="store_true",
        help="with --allow-changes: also where it is only same_data, so that the order may differ",
    )


def check_permissions(arguments: argparse.Namespace) -> None:
    if arguments.allow_reorder and not arguments.allow_changes:
        raise UsageError("--allow-reorder needs --allow-changes too")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", metavar="PATH", help="write the result as JSON; - is standard output")


def report_stream(arguments: argparse.Namespace) -> IO[str]:
    """Standard output holds nothing else when it holds the JSON."""
    return sys.stderr if arguments.json == "-" else sys.stdout
