"""Whether one rank is starved, from what /proc, its stacks and its GPU show."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal

from dltui.analysis.measures import Measures
from dltui.analysis.stages import HARDLY_WAITS
from dltui.session.totals import Totals

State = Literal["starved", "keeping_up", "unclear"]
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
    # Workers that the job hardly uses, such as a validation's, always keep up.
    if keeps_up and restarting < HARDLY_WAITS and count("seen.unused") <= looks / 2:
        return "keeping_up"
    return "unclear"


def _on_the_host(totals: Totals) -> State:
    by_stacks = _by_stacks(totals)
    # Where the stacks put the wait near the line, /proc knows no better.
    if by_stacks != "unclear" or totals.count("spied.stacks") >= 100:
        return by_stacks
    return _by_proc(totals)


def state_from_outside(totals: Totals, gpu_idle: float | None = None) -> State:
    """A wait costs nothing while the rank's GPU has work. A hung rank may keep its GPU busy, but takes no batches."""
    state = _on_the_host(totals)
    is_running = state != "unclear" or totals.batches_per_s is not None
    if is_running and gpu_idle is not None and gpu_idle < HARDLY_WAITS:
        return "keeping_up"
    return state


def state_of_rank(facts: Measures) -> State:
    return state_from_outside(facts.totals, facts.gpu_idle)


def lost_from_outside(facts: Measures) -> float:
    """The share of its time that a rank waits with nothing for its GPU to do. It is 0 if the wait is unknown."""
    if facts.gpu_idle is None:
        return facts.wait
    return min(facts.wait, facts.gpu_idle)


def worst_of(states: Iterable[State]) -> State:
    """Ranks wait for each other, so one that is starved starves the job."""
    distinct = set(states)
    if "starved" in distinct:
        return "starved"
    if distinct == {"keeping_up"}:
        return "keeping_up"
    return "unclear"
