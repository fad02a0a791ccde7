"""Why a change cannot be made, or cannot go on."""

from __future__ import annotations

from typing import Any

from dltui.probe.safety.faults import raise_if_the_jobs
from dltui.probe.safety.inspecting import describe_error

MEND_IT_FIRST = "The job's own workers may fail in the same way, so mend that first."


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


def as_obstacle(error: Exception) -> Obstacle:
    """A new one, whose traceback holds none of the job's objects."""
    raise_if_the_jobs(error)
    if isinstance(error, Obstacle):
        return type(error)(error.reason, error.remedy)
    return Obstacle(f"dltui met {describe_error(error)}")
