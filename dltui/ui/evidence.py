"""The measurements that each cause rests on, as data for a chart. Causes that are plain facts have none."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from dltui.analysis.accounting import time_shares
from dltui.analysis.attribution import work_shares
from dltui.analysis.findings import Finding
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.ranks import wait_per_call_ns
from dltui.model import units

_MOST_BARS = 5


class Bar(NamedTuple):
    label: str
    value: float
    text: str
    is_at_fault: bool = False


@dataclass(frozen=True)
class Bars:
    title: str
    bars: tuple[Bar, ...]
    top: float | None = None
    """By default the longest bar fills the width."""


@dataclass(frozen=True)
class Curve:
    title: str
    points: tuple[tuple[float, float], ...]
    label: Callable[[float], str]


Chart = Bars | Curve
Maker = Callable[[Evidence, Finding], Chart | None]


def _shares(title: str, shares: Iterable[tuple[str, float]], at_fault: Iterable[str]) -> Bars | None:
    marked = set(at_fault)
    bars = [Bar(name, share, units.percent(share), name in marked) for name, share in shares if share >= 0.005]
    kept = sorted(bars, key=lambda bar: (not bar.is_at_fault, -bar.value))[:_MOST_BARS]
    return Bars(title, tuple(sorted(kept, key=lambda bar: -bar.value)), 1) if kept else None


def _work(facts: Evidence, finding: Finding) -> Chart | None:
    shares = ((name, share) for name, share, _ in work_shares(facts))
    return _shares("Where the loading's time goes", shares, [finding.where])


def _time(*at_fault: str) -> Maker:
    def make(facts: Evidence, finding: Finding) -> Chart | None:
        shares = time_shares(facts.job, facts.entry).items()
        return _shares(f"Where the {'job' if facts.is_job else 'consumer'}'s time goes", shares, at_fault)

    return make


def _cores(facts: Evidence, finding: Finding) -> Chart | None:
    if not facts.totals.usage.seconds:
        return None
    pool, is_limited = facts.pool, finding.cause == "cpu_limited"
    used = min(pool.cpu, pool.cores)
    cores = {"job" if facts.is_job else "trial": used, "other processes": pool.cores - used - pool.free}
    cores |= {"idle": pool.free, "out of reach": (facts.machine.host_cores - pool.cores) * is_limited}
    at_fault = "out of reach" if is_limited else "idle" if finding.cause == "too_few_workers" else finding.where
    bars = (Bar(name, count, f"{count:.1f}", name == at_fault) for name, count in cores.items() if count >= 0.05)
    return Bars("Cores", tuple(bars), facts.machine.host_cores if is_limited else pool.cores)


def _saturation(facts: Evidence, finding: Finding) -> Chart | None:
    return (None if finding.where == "other processes" else _work(facts, finding)) or _cores(facts, finding)


def _blocking(facts: Evidence, finding: Finding) -> Chart | None:
    if not facts.wall:
        return _work(facts, finding)
    blocked = facts.blocked / facts.working
    return _shares("What the loading does", [("off the CPU", blocked), ("computing", 1 - blocked)], ["off the CPU"])


def _slow_samples(facts: Evidence, finding: Finding) -> Chart | None:
    [usual] = facts.totals.sample_times.quantiles(0.5)
    slow = [Bar(f"index {each.index}", each.ns, units.duration(each.ns), True) for each in facts.trial.slowest[:3]]
    return Bars("Time to load one sample", (Bar("usual", usual, units.duration(usual)), *slow))


def _uneven_batches(facts: Evidence, finding: Finding) -> Chart | None:
    times = facts.totals.batch_times
    if not times.count:
        return None
    usual, *slower = *times.quantiles(0.5, 0.9, 0.99), times.high
    named = zip(("usual", "1 in 10", "1 in 100", "slowest"), (usual, *slower), strict=True)
    return Bars("Time to load one batch", tuple(Bar(n, ns, units.duration(ns), ns > 2 * usual) for n, ns in named))


def _idle_workers(facts: Evidence, finding: Finding) -> Chart | None:
    counts = {"with data": facts.active_workers, "without": facts.workers - facts.active_workers}
    bars = (Bar(name, count, f"{count:.1f}", name == "without") for name, count in counts.items())
    return Bars("Workers, on average", tuple(bars), facts.workers)


def _by_rank(title: str, values: dict[int, float], label: Callable[[float], str], finding: Finding) -> Bars:
    bars = [Bar(f"rank {rank}", value, label(value), finding.where == f"rank {rank}") for rank, value in values.items()]
    kept = sorted(bars, key=lambda bar: not bar.is_at_fault)[: 2 * _MOST_BARS]
    return Bars(title, tuple(bar for bar in bars if bar in kept))


def _rank_waits(facts: Evidence, finding: Finding) -> Chart | None:
    waits = dict(sorted((each.trial.rank, wait_per_call_ns(each)) for each in facts.ranks.entries))
    return _by_rank("Wait for each batch", waits, units.duration, finding)


def _rank_lengths(facts: Evidence, finding: Finding) -> Chart | None:
    places = ((each.trial.rank, each.trial.position) for each in facts.ranks.entries)
    counts = {rank: float(max(place.calls, place.length or 0)) for rank, place in places if place}
    return _by_rank("Batches in this epoch", counts, units.number, finding)


def _padding(facts: Evidence, finding: Finding) -> Chart | None:
    count = facts.totals.count
    slots, needed, real = count("tokens.slots"), count("tokens.needed"), count("tokens.real")
    counts = {"tokens": real, "padding to the longest row": needed - real, "padding beyond it": slots - needed}
    return _shares("What a batch holds", ((name, n / slots) for name, n in counts.items()), list(counts)[1:])


def _failures(facts: Evidence, finding: Finding) -> Chart | None:
    totals = facts.trial.totals()
    counts = {"loaded": totals.samples, "failed": max(totals.failures, len(facts.trial.failures))}
    return Bars("Samples", tuple(Bar(name, n, units.number(n), name == "failed") for name, n in counts.items()))


def _growth(title: str, label: Callable[[float], str], *names: str) -> Maker:
    def make(facts: Evidence, finding: Finding) -> Chart | None:
        trends = (facts.trial.trends[name].points for name in names if name in facts.trial.trends)
        points = next((each for each in trends if len(each) > 3), None)
        return (
            Curve(f"{title} over {units.seconds(points[-1][0] - points[0][0])}", tuple(points), label)
            if points
            else None
        )

    return make


def _order(facts: Evidence, finding: Finding) -> Chart | None:
    points = tuple(facts.trial.order_points)
    return Curve("Each sample's index, in order of arrival", points, units.number) if points else None


_MAKERS: dict[str, Maker] = {
    **dict.fromkeys(("slow_call", "slow_collate", "sparse_keyframes", "handoff", "slow_pinning"), _work),
    **dict.fromkeys(("too_few_workers", "cpu_limited", "oversubscribed", "gil_bound"), _cores),
    **dict.fromkeys(("epoch_restart", "iterator_restart"), _time("epoch starts")),
    "cpu_saturated": _saturation,
    "io_wait": _blocking,
    "healthy": _time(),
    "slow_sampler": _time("sampler"),
    "consumer_work": _time("step on the CPU"),
    "gc_pauses": _time("garbage collection"),
    "slow_samples": _slow_samples,
    "short_prefetch": _uneven_batches,
    "idle_workers": _idle_workers,
    "slow_rank": _rank_waits,
    "uneven_ranks": _rank_lengths,
    "padding": _padding,
    "failing_samples": _failures,
    "memory_growth": _growth("Memory", units.size, "memory", "allocated"),
    "shm_pressure": _growth("/dev/shm", units.size, "shm"),
    "fd_growth": _growth("Open files", units.number, "files"),
    "poor_shuffle": _order,
}


def background_of(facts: Evidence) -> tuple[Chart, ...]:
    """What is worth a look whatever the cause."""
    nothing = Finding("", "", "", "")
    return tuple(filter(None, (make(facts, nothing) for make in (_time(), _work, _cores))))


def chart_of(facts: Evidence, finding: Finding) -> Chart | None:
    """`facts` are those of the loader that the finding is about."""
    make = _MAKERS.get(finding.cause)
    return make(facts, finding) if make else None
