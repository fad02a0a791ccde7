"""The pauses that a job comes back to."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from dltui.analysis.job import Job
from dltui.session.loop import LoopTotals


class RecurringPause(NamedTuple):
    share: float
    """Of its rank's time in the loop."""
    name: str
    line: str | None


def recurring_pauses(job: Job) -> list[RecurringPause]:
    """Each rank's, the one with the largest share first."""
    if not any(each.trial.loop and each.trial.loop.pauses for each in job.last_start):
        return []
    by_rank = defaultdict[int, list[LoopTotals]](list)
    for entry in job.last_start:
        if entry.trial.loop and entry.trial.loop.seconds > 0 and not job.feeding(entry):
            by_rank[entry.trial.rank].append(entry.trial.loop)
    found = []
    for loops in by_rank.values():
        seconds = sum(loop.seconds for loop in loops)
        pauses = [each for loop in loops for each in loop.pauses.items() if not each[1].is_for_ranks]
        for name, pause in dict(pauses).items():
            alike = [each for its_name, each in pauses if its_name == name]
            if sum(each.count for each in alike) > 1 and sum(each.seconds for each in alike) > 0:
                found.append(RecurringPause(sum(each.seconds for each in alike) / seconds, name, pause.line))
    return sorted(found, key=lambda pause: -pause.share)
