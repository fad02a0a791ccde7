"""What the guard is told, and what it answers."""

from __future__ import annotations

from typing import Literal, TypedDict

GUARD_VARIABLE = "DLTUI_GUARD"
"""In every guarded process: the guard's folder."""
IMPORT_VARIABLE = "DLTUI_IMPORT"
"""MODULE:NAME of a source, so that a spawned worker imports no more of that module than the trial did."""

SOCKET_NAME, ENDING_NAME = "socket", "ending.json"
REMOVED = "dltui: removed"
"""How a line of output begins that names an unfinished file."""
TOO_LARGE_TO_COPY = "an existing file is too large to be opened for writing as a copy"


class GuardStart(TypedDict):
    """The one line of the guard's standard input, which closes only if the engine dies. SIGTERM tells it to end."""

    command: list[str]
    environment: dict[str, str]
    working_folder: str
    folder: str
    runtime: str
    allow_writes: list[str]
    nice: int
    passed_descriptors: list[int]
    entry_patience_s: float | None
    """For a user's command: how long it may run with dltui inside none of its processes."""


class Ending(TypedDict, total=False):
    status: int | None
    """That of the command, if it ended by itself."""
    reason: str
    """Why it was stopped."""
    never_started: bool


class Hold(TypedDict):
    """The command is at its loader. When this process ends, so does all the rest."""

    type: Literal["hold"]
    pid: int


class Halt(TypedDict):
    type: Literal["halt"]
    reason: str


class Seal(TypedDict):
    """While a process is sealed, neither it nor its children can write or start anything."""

    type: Literal["seal"]
    pid: int
    is_sealed: bool


class Rest(TypedDict):
    """A trial has ended between two batches."""

    type: Literal["rest"]
    pid: int


class EndGroup(TypedDict):
    type: Literal["end_group"]
    group: int


class Ask(TypedDict):
    type: Literal["ask"]


Message = Hold | Halt | Seal | Rest | EndGroup | Ask


class Answer(TypedDict):
    has_written: bool
    """Whether a file was made or written since the last trial's processes were ended."""
