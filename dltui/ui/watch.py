"""What a screen ends with when the user has chosen a job that is running, or a session."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Watch:
    pid: int
    start: str | None
    session: str | None = None


@dataclass(frozen=True)
class StartAgain:
    """What the viewer ends with when the user wants a new session from an old trial."""

    source: str
    settings: dict[str, Any]
