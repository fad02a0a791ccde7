"""A job is tuned on one machine at a time, and only that machine's log tells of it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dltui.session.state import LogLine, Node


def _recency(node: Node) -> tuple[bool, float]:
    """A tuning ends with a notice."""
    return bool(node.activity), node.started + (node.notice.t if node.notice else 0)


def last_tuned(nodes: Iterable[Node]) -> Node | None:
    return max((node for node in nodes if node.tuning), key=_recency, default=None)


def last_report(nodes: Iterable[Node]) -> list[str]:
    """The tuner's result, which is empty until it has ended."""
    node = last_tuned(nodes)
    return node.tuning.get("report", []) if node and node.tuning else []


def newer_notice(shown: Node, tuned: Node) -> LogLine | None:
    """Its time is on the clock of the machine that is shown."""
    notices = [replace(each.notice, t=each.notice.t + shown.t - each.t) for each in (shown, tuned) if each.notice]
    return max(notices, key=lambda notice: notice.t, default=None)
