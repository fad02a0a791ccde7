"""The same loader on several ranks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from dltui.analysis.from_outside import lost_from_outside, state_of_rank
from dltui.analysis.measures import Measures
from dltui.session.reading import Entry, of_last_start

_CLEARLY_LONGER = 1.2
FAR_LONGER = 1.5
_CLEARLY_MORE_STACKS = 0.25  # Shares of a few dozen stacks can differ by less through chance.


def latest_of_each_lane(entries: Iterable[Entry]) -> list[Entry]:
    """Of the job's last start. What was seen of a rank from outside gives way to its probe's figures."""
    latest = {entry.trial.loader_key: entry for entry in of_last_start(entries)}.values()
    probed = {entry.trial.rank for entry in latest if entry.trial.is_probed}
    return [entry for entry in latest if entry.trial.is_probed or entry.trial.rank not in probed]


def wait_per_call_ns(entry: Entry) -> float:
    """Ranks that synchronise all have the same throughput, so this is what tells them apart."""
    periods = entry.trial.recent_periods
    return sum(each.wait_ns for each in periods) / max(1, sum(each.calls for each in periods))


def same_loader_on_all_ranks(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """By loader, where more than one rank has measured it."""
    groups = defaultdict(list)
    for entry in latest_of_each_lane(entries):
        if entry.trial.rate:
            groups[entry.trial.loader].append(entry)
    return {name: group for name, group in groups.items() if len(group) > 1}


def slowest_from_outside(ranks: Sequence[Measures]) -> Measures | None:
    """The starved rank that loses most, unless they all starve about as much."""
    starved = [each for each in ranks if state_of_rank(each) == "starved"]
    if not starved:
        return None
    worst = max(starved, key=lost_from_outside)
    if any(state_of_rank(each) == "keeping_up" for each in ranks) or 2 * len(starved) <= len(ranks):
        return worst
    others = [lost_from_outside(each) for each in ranks if each is not worst and each.totals.wait_share is not None]
    if others and lost_from_outside(worst) - median(others) >= _CLEARLY_MORE_STACKS:
        return worst
    return None


def holding_back(ranks: Sequence[Entry]) -> Entry | None:
    """Of one loader's ranks, the one that waits longest, if that is far longer than is usual among the others."""
    if len(ranks) > 1 and not any(each.trial.is_probed for each in ranks):
        worst = slowest_from_outside([Measures(each) for each in ranks])
        return worst.entry if worst else None
    measured = sorted((each for each in ranks if each.trial.rate), key=wait_per_call_ns)
    if len(measured) < 2:
        return None
    *others, longest = measured
    return longest if wait_per_call_ns(longest) > FAR_LONGER * median(map(wait_per_call_ns, others)) else None


def slowest(entries: Sequence[Entry]) -> list[Entry]:
    """For each loader, the rank that waits longest, unless they all wait about as long."""
    by_wait = (sorted(group, key=wait_per_call_ns) for group in same_loader_on_all_ranks(entries).values())
    found = [each[-1] for each in by_wait if wait_per_call_ns(each[-1]) > _CLEARLY_LONGER * wait_per_call_ns(each[0])]
    unprobed = [each for each in latest_of_each_lane(entries) if not each.trial.is_probed]
    if len(unprobed) > 1 and (worst := slowest_from_outside([Measures(each) for each in unprobed])):
        found.append(worst.entry)
    return found
