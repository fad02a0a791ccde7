"""The same loader on several ranks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from dltui.session.reading import Entry

_CLEARLY_LONGER = 1.2


def latest_of_each_lane(entries: Iterable[Entry]) -> list[Entry]:
    """What was seen of a rank from outside gives way to its probe's figures."""
    latest = {entry.trial.loader_key: entry for entry in entries}.values()
    probed = {entry.trial.rank for entry in latest if entry.trial.is_probed}
    return [entry for entry in latest if entry.trial.is_probed or entry.trial.rank not in probed]


def wait_per_call_ns(entry: Entry) -> float:
    """Ranks that synchronise all have the same throughput, so this is what tells them apart."""
    periods = (entry.trial.previous, entry.trial.current)
    return sum(each.wait_ns for each in periods) / max(1, sum(each.calls for each in periods))


def same_loader_on_all_ranks(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """By loader, where more than one rank has measured it."""
    groups = defaultdict(list)
    for entry in latest_of_each_lane(entries):
        if entry.trial.rate:
            groups[entry.trial.loader].append(entry)
    return {name: group for name, group in groups.items() if len(group) > 1}


def slowest(entries: Iterable[Entry]) -> list[Entry]:
    """For each loader, the rank that waits longest, unless they all wait about as long."""
    by_wait = (sorted(group, key=wait_per_call_ns) for group in same_loader_on_all_ranks(entries).values())
    return [each[-1] for each in by_wait if wait_per_call_ns(each[-1]) > _CLEARLY_LONGER * wait_per_call_ns(each[0])]
