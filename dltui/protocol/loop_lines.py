"""What stacks show of a loop in which no loader is known. It is a part of the format that `events` describes."""

from __future__ import annotations

from typing import Literal, TypedDict

Doing = Literal["reading", "decoding", "indexing", "waiting", "training", "device", "unknown"]
"""`indexing` includes stacking. `waiting` is a sleep, or a wait for a thread. `device` is a copy or a wait for one."""


class LoopLine(TypedDict):
    line: str
    """Like `train.py:58`."""
    code: str
    stacks: int
    """How many were seen at this line, or in what it calls."""
    doing: Doing
    """What most of those did, of which that can be told."""
    loading_stacks: int
    """0 unless the line loads. Those that may have waited for a device are left out."""
    busiest: str
    """The line within the user's functions that it calls at which the most were seen, if there is one."""
    busiest_code: str


class SeenLoop(TypedDict):
    stacks: int
    lines: list[LoopLine]
    """The costliest, with the costliest first."""
    watch: str
    """What to write in place of the first line that loads, to have it timed. It is empty if that is unknown."""
    unread: str
    """Why no stacks can be read, if so."""


class LoopLines(TypedDict):
    """All that has been seen so far, on all ranks of this machine. Each replaces the last."""

    type: Literal["loop_lines"]
    loop: SeenLoop | None
    """None once a loader has been seen."""
