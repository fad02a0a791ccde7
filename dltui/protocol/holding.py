"""What the ranks of a held command are asked to do, and what they answer. None of it is stored."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

EXAMINE_VARIABLE = "DLTUI_EXAMINE"
"""In every process of a command that is to be examined: the file that holds its `Task`."""


class Task(TypedDict):
    examiner: str
    """The MODULE:FUNCTION that reads the loader in each rank."""
    at_start: str
    """The one that runs as each Python process starts. It may be empty."""
    arguments: dict[str, Any]


class Arrived(TypedDict):
    """A rank's first message, if it has come to the loader."""

    type: Literal["arrived"]
    rank: int
    world_size: int
    pid: int
    name: str
    iterated_at: str
    made_at: tuple[str, int] | None


class Absent(TypedDict):
    """A rank's only message, if it was about to train with no loader."""

    type: Literal["absent"]
    rank: int
    world_size: int
    reason: str


class Working(TypedDict):
    type: Literal["working"]
    text: str
    """It is empty if this is only a sign of life."""


class Examined(TypedDict):
    type: Literal["examined"]
    result: dict[str, Any]


class Failed(TypedDict):
    type: Literal["failed"]
    error: str


RankMessage = Arrived | Absent | Working | Examined | Failed
