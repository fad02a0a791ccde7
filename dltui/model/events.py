"""The messages between probe, engine and viewer. docs/sessions.md lists their fields."""

from __future__ import annotations

import json
from typing import Any

FORMAT = 1
WATCH_VARIABLE = "DLTUI_WATCH"
"""In a watched job's environment: the socket that its probes report to."""
OUTPUT_VARIABLE = "DLTUI_OUTPUT"
"""Under the dashboard: which file the job's output goes to, and the size of the terminal that it stands for."""

Event = dict[str, Any]
"""A JSON object with a `type`: a probe's record, a command, its reply, or an entry of the session log."""


def encode(event: Event) -> bytes:
    """One line of ASCII. Undecodable file names survive as escapes."""
    return json.dumps(event, separators=(",", ":"), default=str).encode() + b"\n"
