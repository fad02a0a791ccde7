"""Whether a loader starves its job, from whatever its level can see."""

from __future__ import annotations

import math
from typing import Literal

from dltui.analysis.job import Job
from dltui.analysis.stages import HARDLY_WAITS
from dltui.session.reading import Entry
from dltui.session.totals import Totals

State = Literal["starved", "keeping_up", "unclear"]
WORDS: dict[str, str] = {"starved": "starved", "keeping_up": "keeping up", "unclear": "unclear"}
_LEAST_LOOKS = 12


def restart_share(totals: Totals) -> float:
    """The part of the time that went to starting workers, up to their first batch."""
    return min(1.0, totals.count("seen.starting") / max(totals.count("seen.watched"), 1))


def _by_stacks(totals: Totals) -> State:
    if (wait := totals.wait_share) is None:
        return "unclear"
    margin = 1.5 * math.sqrt(HARDLY_WAITS * (1 - HARDLY_WAITS) / totals.count("spied.stacks"))
    if wait >= HARDLY_WAITS + margin:
        return "starved"
    if wait < HARDLY_WAITS - margin:
        return "keeping_up"
    return "unclear"


def _by_proc(totals: Totals) -> State:
    """A worker that is asked for a batch before it has finished the last is too slow, and indices wait in its pipe.

    At prefetch 1 none ever do, and it is the workers' idle time that tells.
    """
    count = totals.count
    looks = count("seen.looks")
    restarting = restart_share(totals)
    if restarting >= 0.25:
        return "starved"
    if looks < _LEAST_LOOKS:
        return "unclear"
    behind = count("seen.behind") / looks
    if (unpinned := count("seen.unpinned")) >= looks / 2:
        waiting, ready = count("seen.waiting") / unpinned, count("seen.ready") / unpinned
        is_starved = waiting >= 0.17 or (behind >= 0.6 and ready < 0.5)
        keeps_up = waiting <= 0.07 and (behind < 0.3 or ready >= 0.8)
    else:
        idle = count("seen.idle") / count("seen.idle_looks") if count("seen.idle_looks") else None
        unread = count("seen.unread") / looks
        is_starved = behind >= 0.5 or unread >= 0.7 or (idle is not None and idle < 0.05)
        keeps_up = behind <= 0.15 and unread < 0.3 and (idle is None or idle >= 0.2)
    if is_starved:
        return "starved"
    if keeps_up and restarting < HARDLY_WAITS:
        return "keeping_up"
    return "unclear"


def state_from_outside(totals: Totals) -> State:
    by_stacks = _by_stacks(totals)
    # Where the stacks put the wait near the line, /proc knows no better.
    if by_stacks != "unclear" or totals.count("spied.stacks") >= 100:
        return by_stacks
    return _by_proc(totals)


def state_of(job: Job, entry: Entry) -> State:
    facts = job.measures(entry)
    if facts.lacks_records:
        return "unclear"
    if not entry.trial.is_probed:
        return state_from_outside(facts.totals)
    if not facts.is_enough:
        return "unclear"
    if (feeding := job.feeding(entry)) and not feeding.is_told:
        return "unclear"
    return "starved" if job.loss(entry).lost >= HARDLY_WAITS else "keeping_up"
