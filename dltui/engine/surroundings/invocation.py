"""How a job could be started again: its command as a shell would take it, and the folder for that."""

from __future__ import annotations

import os
import shlex
import shutil

from dltui.engine.surroundings.project import files_named
from dltui.engine.surroundings.subject import Commission, Subject
from dltui.model.commands import is_interactive
from dltui.model.world import given_world_size
from dltui.protocol.surroundings import Invocation

_LONGEST_KEPT = 4000


def _starting_folder(head: Subject, words: list[str]) -> str:
    """A job may have left the folder in which it began. Its PWD still names that, unless a program has started it."""

    def files_found(folder: str) -> int:
        return sum(map(os.path.isfile, files_named(words, folder)))

    return max(head.folder, head.environment.get("PWD", head.folder), key=files_found)


def _program(head: Subject, word: str, folder: str) -> str | None:
    """The job's PATH may not be the user's present one. A process that has given itself a title names no program."""
    if os.sep in word:
        return word if os.path.isfile(os.path.join(folder, word)) else None
    found = shutil.which(word, path=head.environment.get("PATH"))
    return word if found and found == shutil.which(word) else found


def _is_only_a_rank(head: Subject) -> bool:
    """Whatever started the other ranks, such as srun, is no part of its command."""
    return given_world_size(head.environment) > 1 or "--multiprocessing-fork" in head.command


def _words_of_attached(head: Subject, words: list[str], folder: str) -> list[str] | None:
    if not words or head.root or _is_only_a_rank(head):  # With other mounts, its paths are not the user's.
        return None
    program = _program(head, words[0], folder)
    return [program, *words[1:]] if program else None


def invocation_of(commission: Commission, subject: Subject) -> Invocation:
    words: list[str] | None = commission.command
    folder = commission.folder
    if commission.attached:
        head = Subject.of(commission.attached)
        folder = _starting_folder(head, commission.command) or folder
        words = _words_of_attached(head, commission.command, folder)
    typed = shlex.join(words or ())
    if commission.has_secrets or len(typed) > _LONGEST_KEPT:
        typed = ""
    return {"typed": typed, "folder": folder, "is_interactive": is_interactive(subject.command)}
