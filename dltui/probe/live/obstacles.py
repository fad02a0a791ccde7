"""Why a change cannot be made, or cannot go on."""

from __future__ import annotations

from typing import Any


class Obstacle(Exception):
    """`reason` says what was observed, and `remedy` what the user's code needs before it can have more workers."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.remedy = remedy

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, self.remedy)


class Hang(Obstacle):
    """A copy of the job has stopped answering."""
