"""The command with which advice ends: the one that would show whether the edit has worked."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from dltui.analysis.job import Job
from dltui.model.commands import Command, is_interactive
from dltui.model.loader_names import LoaderName
from dltui.model.secrets import HIDDEN
from dltui.model.text import printable
from dltui.session.reading import Entry

PLACEHOLDER = "COMMAND"
_LONGEST_OFFERED = 400
_PLAIN_WORDS = re.compile(r"[\w@%+=:,./-]+( [\w@%+=:,./-]+)*")
# Any other loader says whether it can be held. Of a function, `verify` and `check` see nothing.
_CAN_BE_HELD = ("dataloader", "command")


class Confirm(Enum):
    """How a cure is confirmed. The values are dltui's commands."""

    SAME_BATCHES = "verify"
    """The cure should leave the batches as they are."""
    SOUND_BATCHES = "check"
    """The cure is meant to change them."""
    NEXT_RUN = "run"
    """The fault or its cure is in the training loop, which neither of those runs."""
    NOT_AT_ALL = ""
    """The advice asks for no edit."""


class _Start(NamedTuple):
    """How the training is started. What is not known is empty."""

    typed: str
    folder: str = ""
    loader: str = ""


@dataclass(frozen=True)
class Confirmation:
    way: Confirm
    words: tuple[str, ...]
    """The training command. It is empty if it could not be pasted."""
    folder: str = ""
    loader: str = ""
    """Part of the loader's name, unless it is the training's."""

    def pieces(self, *options: str) -> list[str]:
        """The shell's line, in the quoted pieces between which it may be broken."""
        own = ["dltui", self.way.value, *options]
        if self.loader and self.way is not Confirm.NEXT_RUN:
            own += ["--loader", self.loader]
        pieces = [shlex.join([*own, "--"]), *map(shlex.quote, self.words or [PLACEHOLDER])]
        if self.folder:
            pieces.insert(0, f"cd {shlex.quote(self.folder)} &&")
        return pieces

    def line(self, *options: str) -> str:
        return " ".join(self.pieces(*options))


def _can_be_pasted(text: str) -> bool:
    return len(text) <= _LONGEST_OFFERED and HIDDEN not in text and printable(text) == text


def _start_of_profile(entry: Entry) -> _Start | None:
    if entry.trial.kind != "command":
        return None
    try:
        command = Command.at(entry.trial.portable)
    except (ValueError, TypeError):  # Hiding a secret may have broken its JSON.
        command = None
    if command is None:
        return _Start("")
    return _Start(entry.trial.source, command.folder, command.loader)


def _part_of_its_name(entry: Entry, job: Job) -> str:
    """What `--loader` needs to choose this loader. It has no line's number, which the edit may change."""
    name = LoaderName.parse(entry.trial.loader)
    is_main = job.main_loader(entry).trial is job.outer_loader(entry).trial
    if not entry.trial.is_probed or (is_main and not name.evaluates):
        return ""
    if any(name.label in other.trial.loader for other in job.other_loaders(entry)):
        return entry.trial.loader.partition(",")[0]
    return name.label


def _start_of_job(entry: Entry, job: Job) -> _Start | None:
    node, invocation = entry.node, entry.node.surroundings.get("invocation")
    if is_interactive(node.command.split()) or (invocation and invocation["is_interactive"]):
        return None
    loader = _part_of_its_name(entry, job)
    if job.has_several_machines or not job.world(entry).is_whole:  # One machine's command would wait for the others.
        return _Start("", loader=loader)
    if invocation:
        return _Start(invocation["typed"], invocation["folder"], loader)
    # Older sessions have only the words with spaces between them, and no quotes.
    return _Start(node.command if _PLAIN_WORDS.fullmatch(node.command) else "", loader=loader)


def _words(typed: str, entry: Entry) -> tuple[str, ...]:
    if HIDDEN in entry.node.command or not _can_be_pasted(typed):
        return ()
    try:
        return tuple(shlex.split(typed))
    except ValueError:
        return ()


def confirmation_of(way: Confirm, entry: Entry, job: Job) -> Confirmation | None:
    """None if there is nothing to confirm, or no command that trains, as with a dataset's profile or a notebook."""
    if way is Confirm.NOT_AT_ALL:
        return None
    start = _start_of_job(entry, job) if entry.node.mode == "run" else _start_of_profile(entry)
    if start is None:
        return None
    if not entry.trial.traits.get("can_be_held", entry.trial.kind in _CAN_BE_HELD):
        way = Confirm.NEXT_RUN
    words = _words(start.typed, entry)
    folder = start.folder if words and _can_be_pasted(start.folder) else ""
    return Confirmation(way, words, folder, start.loader)
