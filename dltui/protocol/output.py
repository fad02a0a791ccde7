"""What is said about the output of a job under the dashboard, on the engine's control socket."""

from __future__ import annotations

from typing import Literal, TypedDict

from dltui.protocol.commands import Health
from dltui.protocol.events import GapCause


class RelayGreeting(TypedDict):
    """The first line of a connection. `relay_follows` comes before the job starts, so that the engine expects one."""

    type: Literal["relay", "relay_follows"]


class SecretsWanted(TypedDict):
    """The first line of a relay's second connection. Each line in answer is a `records.Secrets` from the job."""

    type: Literal["secrets_wanted"]


class OutputLoss(TypedDict):
    """Lines that are not in the output file."""

    cause: GapCause
    since_ns: int
    lines: int | None


class OutputNews(TypedDict):
    """Each further line from a relay."""

    skipped_lines: int | None
    """Set if `text` does not follow on from the last."""
    text: str
    """The job's bytes, as Latin-1."""
    losses: list[OutputLoss]
    stored_bytes: int
    is_behind: bool
    """Whether it holds output that is not in the file yet."""
    is_closed: bool
    """Whether every process of the job has closed its output."""


class HealthAtEnd(Health):
    """To each viewer once the command has ended. It does not depend on the session's storage."""

    last_lines: list[str]
    is_storing: bool
    """Whether the rest of the output is still on its way into the file."""
