"""A loader that the training does not call itself: a thread or a subprocess does, and hands the batches on.

Such a consumer asks again as soon as it can, so it may wait all the time at no cost to the training.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from dltui.model.loader_names import TEST, VALIDATION, LoaderName
from dltui.session.reading import Entry
from dltui.session.totals import Totals

A_THREAD, A_SUBPROCESS = "a background thread", "a subprocess"
HOW_TO_TELL = "wrap what the training loop iterates in dltui.watch()"

_SEEN = 2  # One look can be chance.
_LEAST_LOOKS = 15
_HAS_NO_STEP = 0.9  # A consumer that waits this much does hardly anything with its batches.
_ALWAYS = 0.97
_MOST_APART_S = 3
_SAME_SPAN = 0.5


@dataclass(frozen=True)
class Feeding:
    through: str
    """What calls the loader, in words."""
    outer: Entry | None = None
    """The watched loader from which the training takes the batches."""
    wait: float | None = None
    """Without one, the share of the looks at which the training waited. None if that cannot be told."""

    @property
    def is_told(self) -> bool:
        return self.outer is not None or self.wait is not None


def _is_of_a_thread(totals: Totals) -> bool:
    looks = totals.count("aside.thread_looks")
    return looks > 0 and totals.count("aside.learns") < _SEEN


def _is_of_a_subprocess(totals: Totals) -> bool:
    """A rank may be a subprocess too, but it has a step."""
    looks, wait = totals.count("aside.process_looks"), totals.wait_share or 0
    if not looks or totals.count("aside.learns") >= _SEEN:
        return False
    return wait + totals.count("aside.held") / looks >= _HAS_NO_STEP


def _runs_beside(entry: Entry, other: Entry) -> bool:
    """Whether both are in use all through the same time, as against taking turns."""
    own, theirs = entry.trial, other.trial
    roles = {LoaderName.parse(each.loader).role for each in (own, theirs)}
    if len(roles) > 1 and roles & {VALIDATION, TEST}:
        return False
    if own.last_call is None or theirs.last_call is None:
        return False
    shorter, longer = sorted((own.recent().ns, theirs.recent().ns))
    cycle_s = theirs.recent().seconds / max(theirs.recent().calls, 1)
    return abs(own.last_call - theirs.last_call) <= _MOST_APART_S + 2 * cycle_s and shorter >= _SAME_SPAN * longer > 0


def _outer_of(entry: Entry, others: Iterable[Entry]) -> Entry | None:
    for other in others:
        totals = other.trial.recent()
        if other.trial.traits.get("iterable") is False:  # A DataLoader that loads by index has data of its own.
            continue
        if not (_is_of_a_thread(totals) or _is_of_a_subprocess(totals)) and _runs_beside(entry, other):
            return other
    return None


def _by_the_main_thread(totals: Totals) -> Feeding | None:
    count = totals.count
    looks, parked = count("aside.thread_looks"), count("aside.main_waits")
    if parked >= _ALWAYS * looks:  # The main thread does nothing, so this one trains, or else it waits as long.
        return None
    if max(count("aside.held"), count("aside.main_learns")) < _SEEN:
        if (totals.wait_share or 0) < _HAS_NO_STEP:
            return None
        if parked < _SEEN:  # The main thread may wait in a way that its stack does not show.
            return Feeding(A_THREAD)
    if looks < _LEAST_LOOKS:
        return Feeding(A_THREAD)
    return Feeding(A_THREAD, wait=min(parked / looks, totals.wait_share or 0))


def feeding_of(entry: Entry, others: Iterable[Entry]) -> Feeding | None:
    """None if its consumer is the training. `others` are the other loaders of its rank."""
    totals = entry.trial.recent()
    if _is_of_a_thread(totals):
        if outer := _outer_of(entry, others):
            return Feeding(A_THREAD, outer)
        return _by_the_main_thread(totals)
    if _is_of_a_subprocess(totals):
        if outer := _outer_of(entry, others):
            return Feeding(A_SUBPROCESS, outer)
        if totals.count("aside.held") >= _SEEN:
            return Feeding(A_SUBPROCESS)
    return None
