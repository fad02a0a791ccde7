"""From a job's measurements to the plan that is simulated."""

from __future__ import annotations

from dataclasses import replace
from typing import get_args

from dltui.analysis.forecast.simulation import DRAWS, Outcome, Plan, Rank, Timing, simulate
from dltui.analysis.job import Job
from dltui.analysis.measures import RECEIVE_OVER_ITS_CPU, Measures
from dltui.analysis.storage import limit_of, storage_trials
from dltui.model.histogram import Histogram
from dltui.session.reading import Entry

_STORAGE_SLOWED = 1.25


def _shape(times: Histogram) -> tuple[float, ...]:
    if times.count < 8 or times.total <= 0:
        return (1.0,)
    strata = times.strata(DRAWS)
    total = sum(strata)
    return tuple(each * len(strata) / total for each in strata)


def _batch_shape(facts: Measures) -> tuple[float, ...]:
    if facts.totals.batch_times.count or facts.workers:
        return _shape(facts.totals.batch_times)
    # Without workers, a call takes just as long as its batch, also in sessions that did not time batches.
    return _shape(facts.totals.latency)


def _pin_s(facts: Measures, sampler_s: float) -> float | None:
    if facts.is_pinned:
        return facts.mean_s("pin")
    if facts.workers or not facts.number("pin_memory"):
        return None
    # Without workers the consumer pins, and that is the part of a call which nothing else explains.
    totals, calls = facts.totals, max(facts.totals.calls, 1)
    in_call = totals.latency.total / calls / 1e9 - totals.count("sampler.starts") / calls / 1e9
    return max(0.0, in_call - facts.batch_s - sampler_s - facts.mean_s("to_device"))


def _rank(facts: Measures, step_s: float | None) -> Rank:
    """`step_s` is the step without its waiting for other ranks, if there are any."""
    totals, calls = facts.totals, max(facts.totals.calls, 1)
    working, blocked = facts.working / facts.batches / 1e9, facts.blocked / facts.batches / 1e9
    if totals.batch_times.count >= facts.batches / 2 and facts.wall:  # all of them were timed so, and only some in full
        scale = totals.batch_times.total / totals.batch_times.count / (facts.wall / facts.batches)
        working, blocked = working * scale, blocked * scale
    loading_cpu = (working - blocked) * facts.computing_threads + facts.mean_cpu_s("handoff")
    step_shape: tuple[float, ...] = (1.0,)
    if step_s is None:
        _, delayed = facts.step_shares or (0, 0)
        step_s = (totals.step_ns or 0) / 1e9 * (1 - delayed)
        step_shape = _shape(totals.step_times)
    workers = facts.workers
    if is_short_of_data(facts):
        workers = max(1, round(facts.active_workers))
    receive = min(facts.mean_s("receive"), RECEIVE_OVER_ITS_CPU * facts.mean_cpu_s("receive"))
    sampler = totals.count("sampler.wall") / max(facts.batches, calls) / 1e9
    return Rank(
        workers=workers,
        prefetch=facts.prefetch,
        computing=working - blocked,
        blocked=blocked,
        loading_cpu=loading_cpu,
        other_cpu=max(0.0, facts.cpu * facts.cycle_ns / 1e9 - loading_cpu * max(1, facts.batches / calls)),
        step=step_s,
        cores=facts.cores,
        in_order=facts.trial.knobs.get("in_order") is not False,
        sampler=sampler,
        receive=receive,
        receive_if_busy=facts.mean_s("receive") - receive,
        pin=_pin_s(facts, sampler),
        to_device=facts.mean_s("to_device"),
        batch_shape=_batch_shape(facts),
        step_shape=step_shape,
    )


def is_short_of_data(facts: Measures) -> bool:
    """Whether a good part of the workers have nothing to load."""
    return facts.workers > 1 and facts.active_workers <= min(0.75 * facts.workers, facts.workers - 0.7)


def _blocked_s(facts: Measures) -> float:
    return facts.blocked / facts.batches / 1e9


def _with_full_storage(plan: Plan, own: Measures) -> Plan:
    """It gives no more than now. Of a batch's wait, all but its own turn is a queue."""
    cycle = own.cycle_ns / 1e9 - own.between_epochs_ns / own.totals.calls / 1e9
    ranks = tuple(replace(rank, blocked=min(rank.blocked, cycle)) for rank in plan.ranks)
    return replace(plan, ranks=ranks, floors={**plan.floors, "storage": cycle})


def _with_shared_storage(plan: Plan, job: Job, own: Measures) -> Plan:
    """Storage whose reads took longer with more workers was full, and gives no more than it did then."""
    trials = storage_trials(job, own)
    if not trials:
        return plan
    fewest, most = trials[0], trials[-1]
    is_slowed = most.workers > fewest.workers and _blocked_s(most) > _STORAGE_SLOWED * _blocked_s(fewest)
    is_kept_waiting = most.blocked >= 0.3 * most.working and most.worker_load >= 0.5  # full storage leaves none idle
    if not (is_slowed and is_kept_waiting):
        return _with_full_storage(plan, own) if limit_of(job, own) == "bandwidth" else plan
    scale = _blocked_s(fewest) / max(_blocked_s(own), 1e-12)
    ranks = tuple(replace(rank, blocked=rank.blocked * min(scale, 1)) for rank in plan.ranks)
    return replace(plan, ranks=ranks, floors={**plan.floors, "storage": min(each.cycle_ns for each in trials) / 1e9})


def _of_a_pipeline(own: Measures, plan: Plan) -> Plan:
    """Its stages run side by side, so the slowest sets the pace."""
    totals, calls = own.totals, own.totals.calls
    stretch = 1 + totals.count("pipeline.delay") / max(totals.count("pipeline.own_cpu"), 1)
    floors = {}
    for name, threads in own.trial.flow.items():
        stage = own.stage(name)
        undelayed_ns = max(stage.wall_ns - stage.cpu_ns * (stretch - 1), stage.cpu_ns)
        floors[name] = undelayed_ns / calls / max(threads, 1) / 1e9
    cpu = min(sum(own.stage(name).cpu_ns for name in floors) / calls, own.cpu * own.cycle_ns) / 1e9
    rank = Rank(
        workers=0,
        prefetch=1,
        computing=0,
        blocked=0,
        loading_cpu=cpu,
        other_cpu=own.cpu * own.cycle_ns / 1e9 - cpu,
        step=(totals.step_ns or 0) / 1e9,
        cores=own.cores,
    )
    start = own.between_epochs_ns / max(totals.epoch_starts.count, 1) / 1e9
    return replace(plan, ranks=(rank,), floors={**floors, **plan.floors}, epoch_start=start)


def _calibrated(plan: Plan, own: Measures) -> Plan:
    """Receiving and an epoch's start were each measured as a whole, and a first play tells what they are made of."""
    played, totals = simulate(plan), own.totals
    busy = played.from_busy_workers
    if busy >= 0.25:
        ranks = tuple(replace(rank, receive_if_busy=rank.receive_if_busy / busy) for rank in plan.ranks)
    else:
        ranks = tuple(
            replace(rank, receive=rank.receive + rank.receive_if_busy, receive_if_busy=0) for rank in plan.ranks
        )
    starts = max(totals.epoch_starts.count, 1)
    if own.workers:
        start = (
            max(0.0, (totals.epoch_starts.mean_s or 0) - played.first_batch)
            + totals.count("epoch.ending") / starts / 1e9
        )
    else:
        start = (own.between_epochs_ns + totals.count("sampler.starts")) / starts / 1e9
    return replace(plan, ranks=ranks, epoch_start=start)


def fit(job: Job, entry: Entry) -> tuple[Plan, Outcome]:
    """The plan for the job as it runs, and what the simulation makes of it."""
    own = job.measures(entry)
    ranks = job.ranks(entry)
    loss = job.loss(entry)
    pool = ranks.pool(own)
    cycle = own.cycle_ns / 1e9
    if ranks.are_in_step:
        played = tuple(_rank(each, cycle * (1 - loss.on_host)) for each in ranks.studied)
    else:
        played = (_rank(own, None),)
    plan = Plan(played, pool.ranks, cores=max(pool.cpu + max(pool.free, own.cores_to_win), 0.01))
    if loss.lost < loss.on_host:
        plan = replace(plan, floors={"gpu": cycle * (1 - loss.lost)})
    if starts := own.totals.epoch_starts.count:
        plan = replace(plan, epoch_calls=max(1.0, own.totals.calls / starts))
    if own.trial.flow:
        plan = _of_a_pipeline(own, plan)
        return plan, simulate(plan)
    plan = _calibrated(_with_shared_storage(plan, job, own), own)
    plans = [plan]
    if len(played) > 1:
        plans = [replace(plan, timing=timing) for timing in get_args(Timing)]
    tried = [(each, simulate(each)) for each in plans]
    return min(tried, key=lambda each: abs(each[1].cycle - cycle))
