"""Telling a job's starts apart. One that is requeued, or run again, records into the same folder.

Machines take their logs' numbers as they come, so a later start has later logs. No launcher is asked: a log begins a
new start if it takes the place of one that had ended before it began.
"""

from __future__ import annotations

from collections.abc import Sequence

from dltui.session.state import Node

_BETWEEN_LINES_S = 3  # A log that has had no line for less than this may still be written.


def _was_over(old: Node, new: Node, for_s: float = 0) -> bool:
    return not old.lost_its_header and old.last_moment + for_s < new.started


def _takes_the_place(new: Node, old: Node) -> bool:
    """Whether the new log has a rank of the old one. If one of them has no rank, their host must be the same."""
    if new.trials and old.trials:
        return _was_over(old, new) and not new.ranks.isdisjoint(old.ranks)
    return _was_over(old, new, _BETWEEN_LINES_S) and new.machine.host == old.machine.host


def starts_of(nodes: Sequence[Node]) -> list[int]:
    """For each node, the number of the last start that it had a part in. They count from 1."""
    starts: dict[int, int] = {}
    latest, present = 1, list[int]()
    for at, node in enumerate(nodes):
        if any(_takes_the_place(node, nodes[each]) for each in present):
            latest += 1
            present = [each for each in present if not _was_over(nodes[each], node)]
        present.append(at)
        starts |= dict.fromkeys(present, latest)
    return list(starts.values())
