"""What the loading as a whole is short of. The causes that rest on this each put one answer into words."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.stages import bottleneck, stages_of

_FAR_PAST = 3
_ONE_CORE = (0.7, 1.25)
_NOT_LOADING = ("receive", "handoff")


@dataclass(frozen=True)
class Shortage:
    of: Literal["cores", "workers", "storage", "the GIL", None]
    where: str = ""
    threads: float = 0
    blocked_share: float = 0
    more_workers: str = ""
    """Advice on how to get more workers or threads."""


def shortage(facts: Evidence) -> Shortage:
    if facts.trial.flow:
        return _of_a_pipeline(facts)
    if not facts.wall or facts.worker_load < 0.4:
        return Shortage(None)
    collate, where = facts.stage("collate"), costliest_stage(facts)[0]
    working = max(facts.wall - facts.delay, 1)
    blocked = max(0.0, working - max(facts.own_cpu, min(facts.all_cpu, working)))
    threaded = facts.helpers_share >= 0.4 and facts.extra_threads >= 2
    of_cores = Shortage("cores", threads=facts.extra_threads if threaded else 0)
    if facts.cpu >= 0.85 * facts.cores or (facts.saturated and (threaded or blocked < 0.5 * working)):
        return of_cores
    uses_one_core = _ONE_CORE[0] <= facts.all_cpu / working <= _ONE_CORE[1]
    if threaded and facts.helpers_share >= 0.6 and uses_one_core and facts.cores >= 2:
        return Shortage("the GIL", where, facts.extra_threads)
    collating = collate.wall_ns * working / facts.wall
    if blocked - max(0.0, collating - collate.cpu_ns) >= 0.5 * max(working - collating, 1):
        where, advice = costliest_stage(facts, blocked=True)[0], _more_workers(facts, storage=True)
        return Shortage("storage", where, blocked_share=blocked / working, more_workers=advice)
    if facts.workers >= facts.cores or (facts.cores < 2 and facts.wait > 0.9):
        return of_cores
    return Shortage("workers", where, more_workers=_more_workers(facts, storage=False))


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
    if cores_wanted >= 0.85 * facts.cores or (facts.machine_is_full and computing > 0.15):
        return Shortage("cores", threads=all_busy)
    if (all_busy >= 1.7 or busy > 1.1) and _ONE_CORE[0] <= cores_wanted <= _ONE_CORE[1] and facts.cores >= 2:
        return Shortage("the GIL", name, max(all_busy, threads))
    if busy < 0.25 * threads and threads == 1:
        return Shortage(None)
    advice = f"Raise the concurrency of {name} from {threads}, and num_threads with it."
    return Shortage("storage" if computing < 0.5 else "workers", name, blocked_share=1 - computing, more_workers=advice)


def has_far_too_many(facts: Evidence, threads: float) -> bool:
    return threads >= _FAR_PAST * facts.cores + 2


def costliest_stage(facts: Evidence, blocked: bool = False) -> tuple[str, float | None]:
    """The stage with the most CPU time, or the most time off the CPU, and its share."""
    costs = {
        name: stage.wall_ns - stage.cpu_ns if blocked else stage.cpu_ns
        for name, stage in facts.totals.stages.items()
        if not (blocked and name in _NOT_LOADING)
    }
    if sum(costs.values()) <= 0:
        return "the loader", None
    name = max(costs, key=costs.__getitem__)
    return name, costs[name] / sum(costs.values())


def _more_workers(facts: Evidence, storage: bool) -> str:
    knobs = facts.trial.knobs
    if not knobs.keys() & {"workers", "num_workers"}:
        if "threads" in knobs:
            return f"Raise threads from {knobs['threads']}."
        return "Load ahead on several " + ("threads." if storage else "processes, as a DataLoader's workers do.")
    now = max(facts.workers, 1)
    enough = now * facts.wait / (1 - facts.wait) + facts.workers if facts.wait < 0.95 else math.inf
    most = now * min(4, facts.cores / max(facts.cpu, 0.01)) if storage else facts.cores
    return f"Raise workers from {facts.workers} to {max(facts.workers + 1, math.ceil(min(enough * 1.2, most)))}."
