"""What the loading as a whole is short of. The causes that rest on this each put one answer into words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from dltui.analysis.advice import advised_workers, most_useful_workers
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.analysis.stages import bottleneck, stages_of

_FAR_PAST, _PAST_IF_DELAYED = 3, 1.9
_ONE_CORE = (0.7, 1.25)
_MOST_GROWTH = 4


@dataclass(frozen=True)
class Shortage:
    of: Literal["cores", "workers", "storage", "the GIL", None]
    stage: str = ""
    """Of a pipeline."""
    threads: float = 0
    blocked_share: float = 0


def shortage(facts: Evidence) -> Shortage:
    if facts.trial.flow:
        return _of_a_pipeline(facts)
    if not facts.wall or facts.worker_load < 0.4:
        return Shortage(None)
    collate, working, blocked = facts.stage("collate"), facts.working, facts.blocked
    threaded = facts.helpers_share >= 0.4 and facts.extra_threads >= 2
    of_cores = Shortage("cores", threads=facts.extra_threads * facts.pool.ranks if threaded else 0)
    computes_much = facts.all_cpu > 0.4 * facts.cores * facts.totals.ns / facts.pool.ranks
    if facts.saturated and (threaded or blocked < 0.5 * working or computes_much):
        return of_cores
    if has_far_too_many(facts, of_cores.threads) and facts.pool.cpu >= 0.75 * facts.pool.cores:
        return of_cores
    uses_one_core = _ONE_CORE[0] <= facts.all_cpu / working <= _ONE_CORE[1]
    if threaded and facts.helpers_share >= 0.6 and uses_one_core and facts.cores >= 2:
        return Shortage("the GIL", threads=facts.extra_threads)
    collating = collate.wall_ns * working / facts.wall
    if blocked - max(0.0, collating - collate.cpu_ns) >= 0.5 * max(working - collating, 1):
        return Shortage("storage", blocked_share=blocked / working)
    wanted = facts.active_workers * (1 - blocked / working)
    if wanted * facts.pool.ranks > facts.pool.cores - 0.3 or wanted > facts.cores - 0.3:
        return of_cores if facts.worker_load >= 0.7 else Shortage(None)
    return of_cores if facts.cores < 2 and facts.wait > 0.9 else Shortage("workers")


def _of_a_pipeline(facts: Evidence) -> Shortage:
    stages = {stage.name: stage for stage in stages_of(facts.trial, facts.totals)}
    name = bottleneck(facts.trial.flow, {name: stage.busy_threads for name, stage in stages.items()}, facts.wait)
    if name is None:
        return Shortage(None)
    stage, threads, delay_ns = stages[name], facts.trial.flow[name], facts.totals.count("pipeline.delay")
    # Time spent waiting for a core counts as computing. Otherwise it would look like waiting for storage.
    delayed = delay_ns / max(facts.totals.count("pipeline.own_cpu"), 1)
    busy, computing = stage.busy_threads or 0, (1 + delayed) * stage.totals.cpu_ns / max(stage.totals.wall_ns, 1)
    all_busy = sum(each.busy_threads or 0 for each in stages.values() if each.totals.cpu_slices)
    running_ns = max(0.1 * facts.totals.ns, facts.totals.ns - facts.between_epochs_ns)
    cores_wanted = (facts.cpu * facts.totals.ns + delay_ns) / running_ns
    if cores_wanted >= 0.85 * facts.cores or (facts.pool.free < 0.08 * facts.pool.cores and computing > 0.15):
        return Shortage("cores", name, all_busy * facts.pool.ranks)
    if (all_busy >= 1.7 or busy > 1.1) and _ONE_CORE[0] <= cores_wanted <= _ONE_CORE[1] and facts.cores >= 2:
        return Shortage("the GIL", name, max(all_busy, threads))
    if busy < 0.25 * threads and threads == 1:
        return Shortage(None)
    return Shortage("storage" if computing < 0.5 else "workers", name, blocked_share=1 - computing)


def has_far_too_many(facts: Evidence, threads: float) -> bool:
    """`threads` are those of all ranks on the machine."""
    is_delayed = facts.delay > 0.25 * facts.wall > 0
    return threads >= (_PAST_IF_DELAYED * facts.pool.cores if is_delayed else _FAR_PAST * facts.pool.cores + 2)


def most_speed_up_from_cores(facts: Evidence) -> float | None:
    """If the loading also had the free ones."""
    loading = facts.all_cpu / facts.totals.ns if facts.workers and facts.all_cpu else facts.cpu
    return 1 + facts.free_cores / loading if loading > 0.05 else None


def wanted_workers(facts: Evidence, most_growth: float = _MOST_GROWTH) -> int:
    """As many workers as are predicted to help, or, where nothing is predicted, as many as would keep up."""
    computing = min(1.0, facts.all_cpu / facts.working)
    more_cores = max(facts.free_cores, facts.cores_to_win / facts.pool.ranks)
    cores = facts.all_cpu / max(facts.totals.ns or facts.totals.span_ns, 1) + more_cores
    most = most_useful_workers(facts.workers, computing, cores, most_growth)
    predicted = facts.model.enough_workers(most, Change(persistent=not facts.workers))
    return predicted or advised_workers(facts.workers, facts.loss.lost, most)


def more_workers(facts: Evidence, short: Shortage) -> tuple[str, tuple[Change, ...]]:
    """Advice on how to get more workers or threads, and the change that it makes."""
    knobs = facts.trial.knobs
    if short.stage:
        return (
            f"Raise the concurrency of {short.stage} from {facts.trial.flow[short.stage]}, and num_threads with it.",
            (),
        )
    if not knobs.keys() & {"workers", "num_workers"}:
        on = "threads." if short.of == "storage" else "processes, as a DataLoader's workers do."
        return f"Raise threads from {knobs['threads']}." if "threads" in knobs else f"Load ahead on several {on}", ()
    workers = wanted_workers(facts)
    advice = facts.how_to_set("workers", workers)
    if not facts.workers and facts.totals.epoch_starts.count:
        advice += " Set persistent_workers=True with it."
    if facts.trial.traits.get("iterable") and facts.workers < 2 <= workers:
        advice += " The dataset must shard itself by get_worker_info(), or each worker gives every sample."
    return advice, (Change(workers=workers, persistent=not facts.workers),)
