"""A few loads take much of the time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.causes.short_prefetch import TIMES_THE_PREFETCH
from dltui.analysis.findings.charts import (
    Bar,
    Bars,
    Chart,
)
from dltui.analysis.findings.cures import costliest, line_of
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.forecast import Change
from dltui.model.histogram import bucket_value
from dltui.model.stack_samples import FETCH
from dltui.model.units import duration, percent, plural
from dltui.session.state import SlowSample

_SLOW_TIMES_USUAL = 8
_FEW = 0.2
_NEARLY_ALL = 0.9
_NAMED = 3
_LEAST_SLOW = 2
_HELD_UP_BATCHES = 2


def rule(facts: Evidence) -> Iterator[Claim]:
    totals, times = facts.totals, facts.totals.sample_times
    if times.count < 30 or not facts.trial.slowest or not facts.wall:
        return
    [usual] = times.quantiles(0.5)
    # A sample holds batches back only if it takes a good part of a whole batch's time.
    threshold = usual * max(_SLOW_TIMES_USUAL, totals.samples / totals.calls / 2)
    slow = {bucket_value(bucket): count for bucket, count in times.buckets.items() if bucket_value(bucket) > threshold}
    count, spent = sum(slow.values()), sum(ns * count for ns, count in slow.items())
    # A sample also looks slow if its worker had to wait for a core or for the collector. That is not its fault.
    innocent = min(0.95, (facts.delay + totals.count("gc.loading")) / facts.wall)
    share = (min(1.0, spent / times.total) - innocent) / (1 - innocent)
    share *= max(0.0, 1 - facts.stage("collate").wall_ns / facts.wall)
    if not _LEAST_SLOW <= count <= _FEW * times.count or share <= 0:
        return
    worst, their_part = _worst_of(slow)
    evidence = (
        f"{plural(worst, 'load')} of {times.count:,} took {percent(share * their_part)} of the loading: up to "
        f"{duration(times.high)}, where {duration(usual)} is usual."
    )
    is_blocked = facts.blocked > 0.5 * share * facts.working
    part = costliest(facts, blocked=is_blocked)
    weight = share * min(1.0, 1.25 * facts.worker_load * max(facts.workers, 1))
    gain, line = facts.gain_without(share), line_of(facts, part)
    if (held_up := _share_of_the_wait(facts, share * facts.wall)) > weight:
        weight, gain = held_up, facts.gain_without_time(held_up * facts.wait)
    cure = Change(slow_share_removed=share)
    advise = partial(
        Claim, gain=gain, weight=weight, line=line, cure=cure, is_waste=True, stopgap=_more_prefetch(facts)
    )
    slowest = [each for each in facts.trial.slowest if each.ns > threshold] or facts.trial.slowest[:1]
    repeated = [each for each in slowest if each.visits > 1]
    if not repeated and facts.trial.totals().epoch_starts.count >= 2:
        evidence += " The same samples were fine in other epochs, so it is not the data."
        advice = "Look at what stalls now and then, such as the storage or a cache that is still cold."
        yield advise(part.name if part else FETCH, evidence, advice + _riding_out(facts))
        return
    named = (repeated or slowest)[:_NAMED]
    places = ", ".join(map(_place, named))
    if repeated:
        evidence += f" Slow at each visit: {places}."
        advice = "Shrink or drop them."
    elif not is_blocked:
        evidence += f" The slowest: {places}."
        advice = "Shrink or drop them."
    else:
        evidence += f" They wait for something, and none has been loaded a second time yet. The slowest: {places}."
        advice = "If they are large, shrink or drop them. If not, the storage stalls: retry slow reads after a timeout."
    yield advise(f"index {named[0].index}", evidence, advice + _riding_out(facts))


def _place(sample: SlowSample) -> str:
    if sample.path:
        return f"index {sample.index} ({sample.path})"
    return f"index {sample.index}"


def _worst_of(slow: Mapping[float, int]) -> tuple[int, float]:
    """How many loads take nearly all of the slow ones' time, and what part of it. The rest only just count as slow."""
    whole = sum(ns * count for ns, count in slow.items())
    loads, spent = 0, 0.0
    for ns, count in sorted(slow.items(), reverse=True):
        loads, spent = loads + count, spent + ns * count
        if spent >= _NEARLY_ALL * whole:
            break
    return loads, spent / whole


def _more_prefetch(facts: Evidence) -> Change | None:
    if not facts.workers:
        return None
    return Change(prefetch=TIMES_THE_PREFETCH * facts.prefetch)


def _share_of_the_wait(facts: Evidence, slow_ns: float) -> float:
    """Batches come in order, so one slow load holds up all workers. A small part of the loading can be all the wait."""
    totals = facts.totals
    if not (facts.workers and totals.batch_times.count and totals.wait_ns):
        return 0
    [usual] = totals.batch_times.quantiles(0.5)
    calls = ((bucket_value(bucket), count) for bucket, count in totals.latency.buckets.items())
    held_up = sum(ns * count for ns, count in calls if ns > _HELD_UP_BATCHES * usual)
    return min(1.0, min(held_up, slow_ns) / totals.wait_ns)


def _riding_out(facts: Evidence) -> str:
    if facts.workers > 1:
        return " A larger prefetch_factor rides them out, and in_order=False keeps them from holding others back."
    if facts.workers:
        return " A larger prefetch_factor rides them out."
    if "workers" in facts.trial.knobs:
        return " Workers that load ahead would hide them."
    return ""


def chart(facts: Evidence, where: str) -> Chart | None:
    [usual] = facts.totals.sample_times.quantiles(0.5)
    slow = [Bar(f"index {each.index}", each.ns, duration(each.ns), True) for each in facts.trial.slowest[:_NAMED]]
    return Bars("Time to load one sample", (Bar("usual", usual, duration(usual)), *slow))


CAUSE = Cause("slow_samples", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.CALLS,), chart=chart)
