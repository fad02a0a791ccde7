"""Learning a job's own secrets, which dltui's environment and command line need not have."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from dltui.engine.system import procfs
from dltui.engine.system.processes import ProcessTable
from dltui.model.secrets import Redactor


def learn_from(redact: Redactor, pids: Iterable[int]) -> None:
    """Ranks and workers mostly have the same variables and words, and those are read once."""
    variables: set[tuple[str, str]] = set()
    commands: set[tuple[str, ...]] = set()
    for pid in pids:
        variables.update(procfs.environment(pid).items())
        commands.add(tuple(procfs.command(pid)))
    for name, value in variables:
        redact.learn({name: value})
    for command in commands:
        redact.command(command)


def redactor_for(command: Sequence[str], attached: int | None) -> Redactor:
    """For a session with this command. It knows the secrets of all of an attached job's processes from the start."""
    redact = Redactor(command)
    if attached:
        table = ProcessTable()
        table.refresh()
        learn_from(redact, (process.pid for process in table.tree(attached)))
    return redact
