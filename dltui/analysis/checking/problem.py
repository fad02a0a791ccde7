"""What a check of a command's loader finds, and what it rests on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]
ERROR: Severity = "error"
"""The evidence leaves no sound reading."""
WARNING: Severity = "warning"


class Problem(NamedTuple):
    severity: Severity
    message: str
    fix: str
    place: Sequence[str | int] | None = None
    """A file and a line."""
    field: str | None = None
    sample: int | None = None
    """An index in the loader's dataset."""


class Outcome(NamedTuple):
    """Of looking for one kind of problem."""

    basis: str
    """What was looked at, such as `512 samples`. If nothing could be, the reason."""
    problems: Sequence[Problem] = ()
    was_checked: bool = True

    @classmethod
    def unchecked(cls, reason: str) -> Outcome:
        return cls(reason, was_checked=False)


def error_if(is_certain: bool) -> Severity:
    return ERROR if is_certain else WARNING
