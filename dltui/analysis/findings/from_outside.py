"""Why a job waits, as far as /proc and py-spy's stacks can say. No call is timed, so nothing is predicted."""

from __future__ import annotations

import math

from dltui.analysis.attribution import Part, count_of, hottest_line, sightings
from dltui.analysis.findings.cause import Finding
from dltui.analysis.findings.cures import costliest, cure_for, line_of
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.stages import HARDLY_WAITS
from dltui.analysis.starvation import restart_share, state_from_outside
from dltui.model.stack_samples import FETCH, SAMPLER
from dltui.model.units import percent, plural, seconds
from dltui.protocol.events import CONSUMER

_WORTH_NAMING, _RESTARTS_MATTER, _KEPT_BUSY = 0.3, 0.15, 0.5
_FIRST_STACKS_NS = 15e9
_NOT_THE_LOADER = "The loader is not the problem; look at the training step."
_NOT_THE_WORKERS = "More workers would not help. A slow sampler or slow receiving shows only in stacks."
_WITHOUT_RESTART = "Tuning (t) does it without a restart."


def _waits(facts: Evidence) -> str:
    wait = facts.totals.wait_share
    return "the job is starved of data" if wait is None else f"the job waits for data {percent(wait)} of the time"


def _finding(facts: Evidence, cause: str, where: str, evidence: str, advice: str, line: str | None) -> Finding:
    gain = None if cause == "healthy" else facts.gain(None)
    return Finding(
        cause, where, evidence[0].upper() + evidence[1:], advice, gain, line, facts.trial.code.get(line or "")
    )


def _of_restarts(facts: Evidence) -> Finding | None:
    count, share = facts.totals.count, restart_share(facts.totals)
    if share < _RESTARTS_MATTER or count("seen.starts") < 2:
        return None
    each = seconds(count("seen.starting") / count("seen.starts") / 1e9)
    evidence = (
        f"Workers are started again and again, and take {each} to their first batch: {percent(share)} of the time."
    )
    advice = "Set persistent_workers=True, and keep one iterator for each epoch."
    return _finding(facts, "epoch_restart", "epoch starts", evidence, advice, facts.site("iterated"))


def _of_the_sampler(facts: Evidence) -> Finding | None:
    seen, count = sightings(facts.trial, facts.totals, SAMPLER), facts.totals.count
    if not seen or count_of(seen) < _WORTH_NAMING * count("spied.waiting") or not count("spied.stacks"):
        return None
    evidence = (
        f"Drawing indices takes {percent(count_of(seen) / count('spied.stacks'))} of the time, and {_waits(facts)}."
    )
    advice = "Work the epoch's indices out at once, with array operations. Workers cannot help: they do not run it."
    return _finding(facts, "slow_sampler", "the sampler", evidence, advice, hottest_line(seen))


def _of_a_known_call(facts: Evidence, part: Part | None) -> tuple[Finding | None, bool]:
    """And whether that work is needless."""
    if part is None or not (cure := cure_for(facts, part)).is_known or cure.part.share < _WORTH_NAMING:
        return None, False
    evidence = f"{percent(cure.part.share)} of the loading is {cure.part.name}, and {_waits(facts)}."
    return _finding(
        facts, "slow_call", cure.part.name, evidence, cure.advice, line_of(facts, cure.part)
    ), cure.is_needless


def _more_workers(facts: Evidence, most: float) -> str:
    wait = facts.totals.wait_share
    wanted = math.ceil(min(1.2 * facts.workers / max(1 - wait, 0.05), most)) if wait else 0
    return (
        f"Raise num_workers from {facts.workers}"
        + f" to about {wanted}" * (wanted > facts.workers)
        + f". {_WITHOUT_RESTART}"
    )


def _of_capacity(facts: Evidence, part: Part | None) -> Finding | None:
    where, line, pool = part.name if part else "the workers", line_of(facts, part), facts.pool
    mostly = f" {percent(part.share)} of the loading is {part.name}." if part and part.name != FETCH else ""
    if not facts.workers:
        evidence = f"Batches are made in the training process itself, and {_waits(facts)}.{mostly}"
        advice = "Give the DataLoader num_workers, and persistent_workers=True."
        return _finding(facts, "too_few_workers", where, evidence, advice, line) if part else None
    if facts.wall < _KEPT_BUSY * facts.workers * facts.totals.span_ns:
        return None
    blocked, cores = facts.blocked / facts.working, f"{min(pool.cpu, pool.cores):.1f} of {plural(pool.cores, 'core')}"
    if blocked >= 0.5 and not (facts.saturated and facts.cpu > 0.6 * facts.cores):
        evidence = f"Loading is off the CPU {percent(blocked)} of the time, and {_waits(facts)}.{mostly}"
        advice = (
            f"{_more_workers(facts, 4 * facts.workers + 4)} If storage is at its limit, copy the data to a local disk."
        )
        return _finding(facts, "io_wait", where, evidence, advice, line)
    if facts.saturated:
        others = f", other processes {pool.others:.1f}" * (pool.others >= 0.25 * pool.cores)
        evidence = f"The job keeps {cores} busy{others}, and {_waits(facts)}.{mostly}"
        cheaper = cure_for(facts, part).advice if part else "Make the loading cheaper, or give the job more cores."
        return _finding(facts, "cpu_saturated", where, evidence, f"{cheaper} Adding workers will not help.", line)
    evidence = f"Loading is CPU work, but only {cores} are busy, and {_waits(facts)}.{mostly}"
    advice = _more_workers(facts, min(facts.workers + facts.free_cores + 0.2, facts.cores))
    return _finding(facts, "too_few_workers", where, evidence, advice, line)


def _of_idle_workers(facts: Evidence, part: Part | None) -> Finding | None:
    """Only stacks can rule the sampler out."""
    offered = facts.workers * facts.totals.span_ns
    if not (offered and facts.totals.count("spied.stacks") and 0 < facts.wall < _KEPT_BUSY * offered):
        return None
    evidence = f"The workers are idle {percent(1 - facts.wall / offered)} of the time, and yet {_waits(facts)}."
    advice = (
        "The usual reason is a few slow batches that hold up those behind them: raise prefetch_factor. "
        f"{_WITHOUT_RESTART}"
    )
    return _finding(facts, "short_prefetch", "the workers", evidence, advice, line_of(facts, part))


def slowness_from_outside(facts: Evidence) -> list[Finding]:
    state, wait, gpu_idle = state_from_outside(facts.totals), facts.totals.wait_share, facts.gpu_idle
    if state == "keeping_up":
        evidence = "The workers keep ahead of the training." if wait is None else f"{_waits(facts)}."
        return [
            _finding(facts, "healthy", CONSUMER, evidence, _NOT_THE_WORKERS if wait is None else _NOT_THE_LOADER, None)
        ]
    if state == "unclear":
        return []
    is_alone = len(facts.ranks.entries) == 1  # a GPU that waits for another rank's counts as busy
    if is_alone and gpu_idle is not None and gpu_idle < HARDLY_WAITS:
        evidence = f"The job waits for data, but its GPU is idle for only {percent(gpu_idle)}: it runs queued kernels."
        return [_finding(facts, "healthy", CONSUMER, evidence, _NOT_THE_LOADER, None)]
    part = max(
        filter(None, (costliest(facts), costliest(facts, blocked=True))), key=lambda each: each.share, default=None
    )
    (known, is_needless), capacity = _of_a_known_call(facts, part), _of_capacity(facts, part)
    known = None if capacity and capacity.cause == "cpu_saturated" else known  # that one gives the cure
    loading = (known, capacity) if is_needless else (capacity, known)
    found = list(filter(None, (_of_restarts(facts), _of_the_sampler(facts), *loading)))
    return found or list(filter(None, [_of_idle_workers(facts, part)]))


def undecided_from_outside(facts: Evidence) -> str:
    totals = facts.totals
    if state_from_outside(totals) == "starved":
        is_early = facts.trial.level == "stacks" and totals.span_ns < _FIRST_STACKS_NS and not facts.trial.is_over
        return _waits(facts).capitalize() + (
            ". Looking for the reason…" if is_early else ", but this level cannot see why."
        )
    if totals.wait_share is not None:
        return f"{_waits(facts).capitalize()}, which is too near the line to call."
    if totals.span_ns < 4e9:
        return "It was watched too briefly for a verdict." if facts.trial.is_over else "Looking at the job…"
    if not facts.workers:
        return "No DataLoader worker has been seen, and without one, /proc shows no batches."
    return "It is unclear whether the job waits for data."
