"""The command line: one module a command."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import shutil
import sys
from collections.abc import Sequence
from typing import NoReturn

import dltui
from dltui.cli import (
    attach,
    bench,
    change,
    check,
    compare,
    completion,
    dashboard,
    demo,
    export,
    hook,
    metrics,
    ps,
    rejoin,
    run,
    sessions,
    tune,
    verify,
    whatif,
)
from dltui.model.errors import EngineLost, UsageError, nearest_name
from dltui.model.ownership import handing_over
from dltui.model.secrets import Redactor
from dltui.model.text import printable

COMMANDS = {
    "ps": ps,
    "attach": attach,
    "hook": hook,
    "demo": demo,
    "bench": bench,
    "tune": tune,
    "run": run,
    "set": change,
    "whatif": whatif,
    "open": rejoin,
    "sessions": sessions,
    "export": export,
    "compare": compare,
    "verify": verify,
    "check": check,
    "metrics": metrics,
    "completion": completion,
}
_TAKE_A_COMMAND = ("bench", "tune", "verify", "check")
_EXAMPLES = """\
examples:
  dltui                              the training jobs on this machine; with none, a bundled sample
  dltui data/train --set workers=8   on a folder of images
  dltui loaders.py:make_loader       on your own Dataset, DataLoader or iterable
  dltui hf://lerobot/pusht --set mode=streaming
  dltui -- python train.py           on that script's own loader, without training
  dltui run -- python train.py       on an unedited training job

`dltui COMMAND --help` describes a command.
Exit status: 0 done, 1 a trial failed, 2 bad usage or source, 3 compare fell under its ratio
or verify found other data, 4 it cannot tell. `run` returns its command's, or 3 or 4 for --fail-if-wait."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: object) -> None:
        super().__init__(**options, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False)  # type: ignore[arg-type]

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def command_parser(name: str, parser: argparse.ArgumentParser | None = None) -> argparse.ArgumentParser:
    parser = parser or Parser(prog=f"dltui {name}")
    command = COMMANDS[name]
    parser.description = command.__doc__
    parser.epilog = f"examples:\n{command.EXAMPLES}"
    command.configure(parser)
    return parser


def summary_of(name: str) -> str:
    return (COMMANDS[name].__doc__ or "\n").splitlines()[0]


def dashboard_parser() -> argparse.ArgumentParser:
    listed = "\n".join(f"  {name:<12}{summary_of(name)}" for name in COMMANDS)
    parser = Parser(
        prog="dltui",
        usage="dltui [SOURCE] [options]\n       dltui [options] -- TRAINING COMMAND...\n       dltui COMMAND ...",
        description=f"{dltui.__doc__}\nWithout a command it opens the live dashboard.\n\ncommands:\n{listed}",
        epilog=_EXAMPLES,
    )
    dashboard.configure(parser)
    parser.add_argument("--version", action="version", version=f"dltui {dltui.__version__}")
    return parser


def _all_parsers(top: argparse.ArgumentParser) -> list[argparse.ArgumentParser]:
    commands = top.add_subparsers()
    return [command_parser(name, commands.add_parser(name, help=summary_of(name))) for name in COMMANDS]


def _split_off_command(arguments: list[str]) -> tuple[list[str], list[str]]:
    """What follows `--` is a training command, unless it is one word that names no program."""
    takes_command = not arguments or arguments[0] in _TAKE_A_COMMAND or arguments[0] not in COMMANDS
    if not takes_command or "--" not in arguments:
        return arguments, []
    split = arguments.index("--")
    words = arguments[split + 1 :]
    if words and shutil.which(words[0]):
        return arguments[:split], words
    if len(words) < 2:
        return arguments, []
    raise UsageError(f"{words[0]}: command not found")


def _dispatch(arguments: list[str]) -> int:
    arguments, words = _split_off_command(arguments)
    given = argparse.Namespace(training_command=words)
    first = arguments[0] if arguments else ""
    if first in COMMANDS:
        parser = command_parser(first)
        if first == "bench":  # Its sources may stand on both sides of an option.
            parsed = parser.parse_intermixed_args(arguments[1:], given)
        else:
            parsed = parser.parse_args(arguments[1:], given)
        parsed.all_parsers = _all_parsers  # `completion` needs them, and cannot import this module back.
        return COMMANDS[first].run(parsed)
    if first.isalpha() and not os.path.exists(first) and nearest_name(first, COMMANDS):
        raise UsageError.unknown("command", first, COMMANDS)
    return dashboard.run(dashboard_parser().parse_args(arguments, given))


def _complain(error: Exception, words: list[str]) -> None:
    redact = Redactor(words)
    for line in (f"dltui: {error}", *getattr(error, "help", "").splitlines()):
        print(printable(redact(line)), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    if sys.platform != "linux":
        print(f"dltui: it runs only on Linux, and this is {sys.platform}", file=sys.stderr)
        return 2
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # A terminal that is not UTF-8 still gets its figures.
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with handing_over():
            return _dispatch(words)
    except UsageError as error:
        _complain(error, words)
        return 2
    except EngineLost as error:
        _complain(error, words)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:  # The system refuses a path, and no command has put that in its own words.
        _complain(error, words)
        return 2
