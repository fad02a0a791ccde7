"""The general causes: is the loading short of workers, of cores, or of answers from storage?"""

from __future__ import annotations

import math

from dltui.analysis.findings.evidence import Evidence, Finding
from dltui.analysis.stages import bottleneck, stages_of
from dltui.model.units import number, percent, plural, size

_FAR_PAST = 3
_ONE_CORE = (0.7, 1.25)
_COLD_BYTES_PER_S = 1 << 18
_NOT_LOADING = ("receive", "handoff")


def limits(e: Evidence) -> list[Finding]:
    if e.trial.flow:
        return _of_a_pipeline(e)
    if not e.wall or e.worker_load < 0.4:
        return []
    collate = e.stage("collate")
    working = max(e.wall - e.delay, 1)
    blocked = max(0.0, working - max(e.own_cpu, min(e.all_cpu, working)))
    threaded = e.helpers_share >= 0.4 and e.extra_threads >= 2
    pool_threads = e.extra_threads if threaded else 0
    if e.cpu >= 0.85 * e.cores or (e.saturated and (threaded or blocked < 0.5 * working)):
        return _out_of_cores(e, pool_threads)
    if threaded and e.helpers_share >= 0.6 and _ONE_CORE[0] <= e.all_cpu / working <= _ONE_CORE[1] and e.cores >= 2:
        return [_gil_bound(e, _costliest(e)[0], e.extra_threads)]
    collating = max(0.0, collate.wall_ns * working / e.wall - collate.cpu_ns)
    if blocked - collating >= 0.5 * max(working - collate.wall_ns * working / e.wall, 1):
        return [_io_wait(e, _costliest(e, blocked=True)[0], blocked / working, _more_workers(e, storage=True))]
    if e.workers >= e.cores or (e.cores < 2 and e.wait > 0.9):
        return _out_of_cores(e, pool_threads)
    return [_too_few(e, _costliest(e)[0], _more_workers(e, storage=False))]


def _of_a_pipeline(e: Evidence) -> list[Finding]:
    stages = {stage.name: stage for stage in stages_of(e.trial, e.totals)}
    name = bottleneck(e.trial.flow, {name: stage.busy_threads for name, stage in stages.items()}, e.wait)
    if name is None:
        return []
    stage, threads = stages[name], e.trial.flow[name]
    # Threads that wait for a core would look blocked.
    delayed = e.count("pipeline.delay") / max(e.count("pipeline.own_cpu"), 1)
    busy, computing = stage.busy_threads or 0, (1 + delayed) * stage.totals.cpu_ns / max(stage.totals.wall_ns, 1)
    all_busy = sum(each.busy_threads or 0 for each in stages.values() if each.totals.cpu_slices)
    advice = f"Raise the concurrency of {name} from {threads}, and num_threads with it."
    running_ns = max(0.1 * e.totals.ns, e.totals.ns - e.between_epochs_ns)
    cpu = (e.cpu * e.totals.ns + e.count("pipeline.delay")) / running_ns  # the cores that it asks for while it runs
    if cpu >= 0.85 * e.cores or (e.machine_is_full and computing > 0.15):
        return _out_of_cores(e, all_busy)
    if (all_busy >= 1.7 or busy > 1.1) and _ONE_CORE[0] <= cpu <= _ONE_CORE[1] and e.cores >= 2:
        return [_gil_bound(e, name, max(all_busy, threads))]
    if busy < 0.25 * threads and threads == 1:
        return []
    return [_io_wait(e, name, 1 - computing, advice) if computing < 0.5 else _too_few(e, name, advice)]


def _costliest(e: Evidence, blocked: bool = False) -> tuple[str, float | None]:
    """The stage with the most CPU time, or the most time off the CPU, and its share."""
    costs = {
        name: stage.wall_ns - stage.cpu_ns if blocked else stage.cpu_ns
        for name, stage in e.totals.stages.items()
        if not (blocked and name in _NOT_LOADING)
    }
    if sum(costs.values()) <= 0:
        return "the loader", None
    name = max(costs, key=costs.__getitem__)
    return name, costs[name] / sum(costs.values())


def _more_workers(e: Evidence, storage: bool) -> str:
    if not e.trial.knobs.keys() & {"workers", "num_workers"}:
        if "threads" in e.trial.knobs:
            return f"Raise threads from {e.trial.knobs['threads']}."
        return "Load ahead on several " + ("threads." if storage else "processes, as a DataLoader's workers do.")
    now = max(e.workers, 1)
    enough = now * e.wait / (1 - e.wait) + e.workers if e.wait < 0.95 else math.inf
    room = now * min(4, e.cores / max(e.cpu, 0.01)) if storage else e.cores
    return f"Raise workers from {e.workers} to {max(e.workers + 1, math.ceil(min(enough * 1.2, room)))}."


def _too_few(e: Evidence, where: str, advice: str) -> Finding:
    evidence = (
        f"Loading is CPU work, but only {e.cpu:.1f} of {plural(e.cores, 'core')} are in use, and the consumer waits "
        f"{percent(e.wait)} of the time."
    )
    return Finding("too_few_workers", where, evidence, advice, e.gain(e.cores / e.cpu if e.cpu else None))


def _io_wait(e: Evidence, where: str, blocked: float, advice: str) -> Finding:
    from_disk, epochs = e.count("fetch.disk") / e.totals.seconds, e.trial.totals().epochs.count
    third = len(e.trial.blocks) // 3
    early, late = (
        sum(n for n, _ in part) / max(sum(ns for _, ns in part), 1)
        for part in (e.trial.blocks[:third], e.trial.blocks[-third or 1 :])
    )
    if from_disk >= _COLD_BYTES_PER_S and not epochs:
        kind = f"The page cache is cold: {size(from_disk)}/s comes from disk, and a second epoch may be faster."
    elif third >= 3 and late > 2 * early:
        kind = f"A cache started cold and is warming: the rate has risen {number(late / max(early, 1e-18))} times."
    elif from_disk >= _COLD_BYTES_PER_S:
        kind = f"Storage is steadily slow: {size(from_disk)}/s still comes from disk after {plural(epochs, 'epoch')}."
    else:
        kind = "Storage is steadily slow, and it is not a local disk: a network, a lock or a sleep."
    evidence = f"Loading is off the CPU {percent(blocked)} of the time, mostly in {where}. {kind}"
    return Finding("io_wait", where, evidence, advice, e.gain(e.cores / e.cpu if e.cpu > 0.05 else None))


def _gil_bound(e: Evidence, where: str, threads: float) -> Finding:
    evidence = (
        f"{threads:.0f} threads get one core's worth of work done between them, while {e.cores - e.cpu:.1f} cores idle."
    )
    advice = "They take turns at the GIL. Use processes, or a library call that releases it."
    return Finding("gil_bound", where, evidence, advice, e.gain(e.cores / max(e.cpu, 1)))


def _out_of_cores(e: Evidence, threads: float) -> list[Finding]:
    where, share = _costliest(e)
    others = e.machine_cpu - e.cpu
    evidence = "The one usable core is busy" if e.cores <= 1 else f"All {number(e.cores)} cores are busy"
    evidence += (
        f", {others:.1f} of them with other processes" if others > 0.25 * e.cores >= 0.25 * e.machine.affinity else ""
    )
    evidence += f", and {where} takes {percent(share)} of the loader's CPU time." if share else "."
    advice = f"Make {where} cheaper, or do it once ahead of training. Adding workers will not help."
    saturated = Finding("cpu_saturated", where, evidence, advice, e.gain_without(share) if share else e.gain(None))
    if threads >= _FAR_PAST * e.cores + 2:
        evidence = f"{threads:.0f} threads compete for {plural(e.cores, 'core')}."
        advice = "Limit the thread pools: torch.set_num_threads(1), OMP_NUM_THREADS=1, or the pool's own size."
        return [Finding("oversubscribed", where, evidence, advice), saturated]
    if e.cores >= e.machine.host_cores:
        return [saturated]
    by_quota = e.cores == e.machine.quota
    throttled = e.totals.usage.throttled_s / max(e.totals.usage.seconds, 0.1)
    evidence = (
        f"{'A cgroup quota' if by_quota else 'CPU affinity'} holds the loading to {number(e.cores)} of the host's "
        f"{e.machine.host_cores} cores, and it fills them."
    )
    evidence += f" It is throttled {percent(min(throttled, 1))} of the time." if throttled > 0.01 else ""
    advice = (
        "Raise the container's CPU limit."
        if by_quota
        else "Widen the affinity: taskset, --cpus-per-task or sched_setaffinity."
    )
    limited = Finding(
        "cpu_limited", "cgroup" if by_quota else "affinity", evidence, advice, e.gain(e.machine.host_cores / e.cores)
    )
    # A limit that the job was sized for is just the size of its machine.
    return [limited, saturated] if max(e.workers, threads) > e.cores or e.cores <= 1 else [saturated, limited]
