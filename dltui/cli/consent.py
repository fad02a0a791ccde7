"""Sending a command to a running session, and asking the user first if the session wants that."""

from __future__ import annotations

import shutil
import sys
import textwrap
import threading
from pathlib import Path
from typing import TypeVar

from dltui.engine.client import connection as client
from dltui.engine.client.routing import Route, slowest_session
from dltui.model.errors import UsageError
from dltui.model.text import printable, sentence
from dltui.protocol.commands import Enter, Set, Tune
from dltui.protocol.promises import MEANINGS
from dltui.report.hook import OFFER
from dltui.report.promises import TRYING, options_for
from dltui.session.store import find_session, list_sessions

Request = TypeVar("Request", Set, Tune)
_QUIET_S = 0.5


def running_session(name: str | None) -> Path:
    """By default the newest that runs on this machine, or else that of the one Slurm job that has any."""
    if name is not None:
        return find_session(name)
    engines = [engine for folder in reversed(list_sessions()) for engine in client.running_engines(folder)]
    in_slurm = [engine for engine in engines if engine.slurm_job]
    local = next((engine for engine in engines if engine.is_here()), None)
    if not (local or in_slurm):
        raise UsageError("no session is running on this machine, or in a Slurm job")
    newest = local or in_slurm[0]
    folder = newest.log.parent
    is_the_only_job = len({engine.slurm_job for engine in in_slurm}) == 1
    if newest.slurm_job and (local or is_the_only_job) and (slowest := slowest_session(newest.slurm_job)):
        return slowest
    if not local and len(folders := {engine.log.parent.resolve() for engine in in_slurm}) > 1:
        raise UsageError(f"{len(folders)} sessions are running in Slurm jobs; name one, as in --session {folder.name}")
    return folder


def _send(route: Route, request: Request, is_for_a_job: bool) -> str:
    """A job's answer may take a while, as its loader is tried first."""
    telling = threading.Timer(_QUIET_S, lambda: print(TRYING, file=sys.stderr, flush=True))
    if is_for_a_job and sys.stderr and sys.stderr.isatty():
        telling.start()
    try:
        return route.send(request)
    finally:
        telling.cancel()


def can_ask() -> bool:
    """Whether there is somebody at a terminal to answer."""
    return bool(sys.stdin and sys.stdin.isatty())


def for_terminal(text: str) -> str:
    width = shutil.get_terminal_size().columns - 1
    return textwrap.fill(printable(text), max(width, 1), break_long_words=False, break_on_hyphens=False)


def says_yes(question: str) -> bool:
    print(for_terminal(question), file=sys.stderr)
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower().startswith("y")


def _ask(question: UsageError) -> None:
    """Raises UsageError unless the user says yes."""
    if not can_ask():
        what = "the change"
        if question.promise:
            what = f"the change is {question.promise} ({MEANINGS[question.promise]}), and"
        raise UsageError(f"{what} needs a yes on a terminal, or a session started with {options_for(question.promise)}")
    if not says_yes(str(question)):
        raise UsageError("nothing was changed")


def send_with_consent(route: Route, request: Request, is_for_a_job: bool = True) -> str:
    """A second question follows the first if the promise turns out weaker than that one said."""
    while True:
        try:
            return _send(route, request, is_for_a_job)
        except UsageError as error:
            if error.code == "no_hook" and can_ask():
                if says_yes(f"{sentence(str(error))} {OFFER}"):
                    print(printable(route.send(Enter(type="enter", install_hook=True))), file=sys.stderr)
                raise UsageError("the running job was not changed") from None
            if error.code != "needs_consent":
                raise
            _ask(error)
            request["consent"], request["promise"] = True, error.promise
