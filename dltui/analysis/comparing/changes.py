"""The `account` of a comparison, and its `changes` of time. docs/comparing.md defines their fields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dltui.analysis.comparing.costs import DATA, INCIDENTS, ONCE, Costs, PartCost
from dltui.analysis.comparing.moves import Accounts, PartMove, moved_lines

Fields = dict[str, Any]
_MOST_DETAILS = 3


def _ms_a_step(part: PartCost, costs: Costs) -> float | None:
    if part.kind in (*ONCE, INCIDENTS) or not costs.steps:
        return None
    return part.seconds / costs.steps * 1e3


def _each_s(part: PartCost) -> float | None:
    if not part.count:
        return None
    return part.seconds / part.count


def _part(accounts: Accounts, move: PartMove) -> Fields:
    return {
        "what": move.larger.name,
        "a": move.a_s,
        "b": move.b_s,
        "kind": "part",
        "lost_s": move.lost_s,
        "step_ms": [_ms_a_step(move.a, accounts.a), _ms_a_step(move.b, accounts.b)],
        "count": [move.a.count, move.b.count],
        "each_s": [_each_s(move.a), _each_s(move.b)],
        "line": move.larger.line,
        "code": move.larger.code,
    }


def account(accounts: Accounts) -> list[Fields]:
    """Every part, the largest first."""
    return [
        _part(accounts, move) | {"has_moved": accounts.has_moved(move), "is_evened": move.is_evened}
        for move in accounts.moves
        if move.a_s or move.b_s
    ]


def _lines(move: PartMove) -> list[Fields]:
    return [
        {"what": each.line.line, "a": each.a_s, "b": each.b_s, "kind": "line", "code": each.line.code}
        for each in moved_lines(move)[:_MOST_DETAILS]
    ]


def _stage(stage: Mapping[str, Any]) -> Fields:
    times = {"a": stage["a_ms"], "b": stage["b_ms"]}
    return {"what": stage["name"], **times, "kind": "stage", "line": stage["line"], "code": stage["code"]}


def _incidents(side: str, costs: Costs) -> list[Fields]:
    found = []
    for each in costs.incidents[:_MOST_DETAILS]:
        lost = {"a": None, "b": None} | {side: each.lost_s}
        when = {"start_s": each.start_s, "end_s": each.end_s}
        found.append({"what": each.what, **lost, "kind": "incident", **when, "line": each.line, "code": each.code})
    return found


def _details(accounts: Accounts, move: PartMove, stages: Sequence[Mapping[str, Any]]) -> list[Fields]:
    if move.a.kind == INCIDENTS:
        return _incidents("a", accounts.a) + _incidents("b", accounts.b)
    if move.a.kind == DATA and not move.larger.count:
        # A stage that became faster does not explain a longer wait.
        alike = [each for each in stages if ((each["b_ms"] or 0) > (each["a_ms"] or 0)) == (move.lost_s > 0)]
        return list(map(_stage, alike[:_MOST_DETAILS]))
    return _lines(move)


def time_changes(accounts: Accounts, stages: Sequence[Mapping[str, Any]]) -> list[Fields]:
    """The parts that moved, the largest move first. Each is followed by its lines, stages or incidents."""
    changes = []
    for move in sorted(filter(accounts.has_moved, accounts.moves), key=lambda move: -abs(move.lost_s)):
        changes.append(_part(accounts, move))
        changes += [each | {"part": move.larger.name} for each in _details(accounts, move, stages)]
    return changes
