"""What differed around two runs: whatever is neither their timing nor their loaders' settings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dltui.session.reading import Session


@dataclass(frozen=True)
class Difference:
    what: str
    a: Any
    b: Any
    """JSON values. None is for what a run did not have."""


def differences(a: Session, b: Session) -> list[Difference]:
    """Only what both sessions recorded can differ."""
    if any(node.lost_its_header for session in (a, b) for node in session.nodes):
        return []
    facts = (_facts(a), _facts(b))
    return [Difference(what, facts[0][what], facts[1][what]) for what in facts[0] if facts[0][what] != facts[1][what]]


def unknown(a: Session, b: Session) -> list[str]:
    """A sentence for each thing that could not be compared."""
    return ["Packages, code, the places read and the environment were not recorded."]


def _facts(session: Session) -> dict[str, Any]:
    node = session.nodes[0]
    machine = node.machine
    return {"command": node.command, "host": machine.host, "CPU": machine.cpu_model, "cores": machine.cores}
