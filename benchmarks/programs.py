"""Training commands that know nothing of dltui, listed in a file.

The file is a JSON list. Each entry has a `name`, a `command`, and a `mark`: a regular expression for what it prints at
each step, whose group, if it has one, is the step's number. It may have a `folder`, relative to the file, and an
`environment`.
"""

import argparse
import contextlib
import json
import os
import shlex
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.stepping import Training

TURN_S = 0.5
NOISE = 0.05  # Two runs of one command differ by about this much.
_SETTLING_S = 2

Entry = Mapping[str, Any]


@dataclass(frozen=True)
class Program:
    command: tuple[str, ...]
    mark: str
    folder: Path
    environment: Mapping[str, str]
    _started: list[Training] = field(default_factory=list, init=False, compare=False)

    def with_command(self, command: str) -> "Program":
        return replace(self, command=tuple(shlex.split(command)))

    def start(self) -> Training:
        training = Training(self.command, self.mark, self.folder, dict(self.environment))
        self._started.append(training)
        return training

    def has_started(self, training: Training) -> bool:
        return training in self._started


def parser_for(about: str, rounds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=about, epilog=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="the commands")
    parser.add_argument("names", nargs="*", help="only these entries")
    parser.add_argument("--rounds", type=int, default=rounds, help="of turns, for the rates")
    return parser


def read_programs(file: Path, names: Sequence[str]) -> list[tuple[Entry, Program]]:
    """The entries with these names, or all of them, each with its unedited program."""
    entries = json.loads(file.read_text())
    if unknown := set(names) - {entry["name"] for entry in entries}:
        raise SystemExit(f"{file} has no entry named {', '.join(sorted(unknown))}.")
    programs = []
    for entry in entries:
        if entry["name"] in names or not names:
            command, folder = tuple(shlex.split(entry["command"])), file.absolute().parent / entry.get("folder", "")
            programs.append((entry, Program(command, entry["mark"], folder, entry.get("environment", {}))))
    return programs


@contextlib.contextmanager
def own_home() -> Iterator[Path]:
    """Keep the sessions apart from the user's, and the programs off the Hub."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DLTUI_HOME=folder, HF_HUB_OFFLINE="1")
        yield Path(folder)


def warm_up(training: Training) -> None:
    training.wait_for_marks(3)
    time.sleep(_SETTLING_S)


def started_and_paused(stack: contextlib.ExitStack, programs: Sequence[Program]) -> list[Training]:
    """Start the programs two at a time, and pause each once it is warm. They end with the stack."""

    def start(program: Program) -> Training:
        training = stack.enter_context(program.start())
        warm_up(training)
        training.pause()
        return training

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(start, programs))
