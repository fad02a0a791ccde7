"""What the loading as a whole is short of. The causes that rest on this each put one answer into words."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from dltui.analysis.advice import MOST_GROWTH, advised_workers, most_useful_workers
from dltui.analysis.findings.cause import Advice
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.findings.own_words import instead_of_threads, is_described, more_threads, shares_the_gil
from dltui.analysis.forecast import Change
from dltui.analysis.stages import HARDLY_WAITS, are_mostly_idle, bottleneck, stages_of

# Workers with data that fetch for less of their time are not what the job is short of.
MOSTLY_IDLE = 0.4
# There are far too many threads with this many for each core.
_FAR_PAST = 3
# Fewer are too many if the loading already waits for cores.
_PAST_IF_DELAYED = 1.9
# Threads that keep about one core busy between them are taking turns with the GIL.
_ONE_CORE = (0.7, 1.25)
# Python gives up the GIL between operations only when it is made to, so a stack that stands there was holding it.
# With a smaller share of such stacks, threads can still gain much.
_MOSTLY_IN_PYTHON = 0.7
_LEAST_STACKS = 30


@dataclass(frozen=True)
class Shortage:
    of: Literal["cores", "workers", "storage", "the GIL", None]
    stage: str = ""
    """Of a pipeline."""
    threads: float = 0
    blocked_share: float = 0
    is_unseen: bool = False
    """Whether it is unknown if the loading computes or waits."""


def shortage(facts: Evidence) -> Shortage:
    if is_described(facts):
        return _of_described_stages(facts)
    if facts.trial.flow:
        return _of_a_pipeline(facts)
    if not facts.wall or facts.worker_load < MOSTLY_IDLE:
        return Shortage(None)
    is_threaded = facts.helpers_share >= 0.4 and facts.extra_threads >= 2
    of_cores = Shortage("cores")
    if is_threaded:
        of_cores = Shortage("cores", threads=facts.extra_threads * facts.pool.ranks)
    if facts.crowding.rules_out_workers and not facts.workers:  # The loading's other threads are then the training's.
        return Shortage("cores")
    if facts.saturated and (is_threaded or _computes_much(facts)):
        return of_cores
    if has_far_too_many(facts, of_cores.threads) and facts.pool.cpu >= 0.75 * facts.pool.cores:
        return of_cores
    if is_threaded and facts.helpers_share >= 0.6 and _is_held_to_one_core(facts, facts.all_cpu / facts.working):
        return Shortage("the GIL", threads=facts.extra_threads)
    if _mostly_waits_for_storage(facts):
        if facts.saturated and not facts.knows_delay:  # It may just as well wait for a core.
            return Shortage("workers", is_unseen=True)
        return Shortage("storage", blocked_share=facts.blocked / facts.working)
    cores_wanted = facts.active_workers * (1 - facts.blocked / facts.working)
    if cores_wanted * facts.pool.ranks > facts.pool.cores - 0.3 or cores_wanted > facts.cores - 0.3:
        if facts.worker_load < 0.7:
            return Shortage(None)
        return of_cores
    if facts.cores < 2 and facts.wait > 0.9:
        return of_cores
    return Shortage("cores" if facts.crowding.rules_out_workers else "workers")


def _computes_much(facts: Evidence) -> bool:
    """Whether the loading computes for most of its own time, or takes much of its rank's share of the cores."""
    offered_ns = facts.cores * facts.totals.span_ns / facts.pool.ranks
    return facts.blocked < 0.5 * facts.working or facts.all_cpu > 0.4 * offered_ns


def _is_held_to_one_core(facts: Evidence, cores_used: float) -> bool:
    return facts.cores >= 2 and _ONE_CORE[0] <= cores_used <= _ONE_CORE[1]


def _mostly_waits_for_storage(facts: Evidence) -> bool:
    """Collating reads no data, so its time is left out."""
    collate = facts.stage("collate")
    collating = collate.wall_ns * facts.working / facts.wall
    blocked = facts.blocked - max(0.0, collating - collate.cpu_ns)
    return blocked >= 0.5 * max(facts.working - collating, 1)


class _Flow:
    """The measurements of a pipeline's stages."""

    def __init__(self, facts: Evidence) -> None:
        self._facts = facts
        self.stages = {stage.name: stage for stage in stages_of(facts.trial, facts.totals)}
        self.busy_threads = {name: stage.busy_threads for name, stage in self.stages.items()}
        self.bottleneck = bottleneck(facts.trial.flow, self.busy_threads, facts.wait)
        self.all_busy = sum(each.busy_threads or 0 for each in self.stages.values() if each.totals.cpu_slices)
        delay_ns = facts.totals.count("pipeline.delay")
        self.delayed = delay_ns / max(facts.totals.count("pipeline.own_cpu"), 1)
        """How long its threads wait for a core, for each unit of time on one."""
        self.running_ns = max(0.1 * facts.totals.ns, facts.totals.ns - facts.between_epochs_ns, 1)
        self.cores_wanted = (facts.cpu * facts.totals.ns + delay_ns) / self.running_ns

    def shortage_of(self, name: str, computing: float, needs_a_core: bool, cores_in_python: float) -> Shortage:
        facts, blocked = self._facts, 1 - computing
        threads, busy = facts.trial.flow[name], self.busy_threads[name] or 0
        if self.cores_wanted >= 0.85 * facts.cores or (needs_a_core and not _has_free_cores(facts)):
            return Shortage("cores", name, self.all_busy * facts.pool.ranks, blocked)
        if (self.all_busy >= 1.7 or busy > 1.1) and _is_held_to_one_core(facts, cores_in_python):
            return Shortage("the GIL", name, max(self.all_busy, threads))
        if computing < 0.5:
            return Shortage("storage", name, blocked_share=blocked)
        if shares_the_gil(facts, name) and _holds_the_gil(facts):
            return Shortage("the GIL", name, threads)
        return Shortage("workers", name, blocked_share=blocked)


def _of_a_pipeline(facts: Evidence) -> Shortage:
    """Its framework has told only each stage's threads, so all of the job's CPU time counts as theirs."""
    flow = _Flow(facts)
    if (name := flow.bottleneck) is None:
        return Shortage(None)
    stage = flow.stages[name]
    # Time spent waiting for a core counts as computing. Otherwise it would look like waiting for storage.
    computing = (1 + flow.delayed) * stage.totals.cpu_ns / max(stage.totals.wall_ns, 1)
    short = flow.shortage_of(name, computing, needs_a_core=computing > 0.15, cores_in_python=flow.cores_wanted)
    is_idle = facts.trial.flow[name] == 1 and (stage.busy_threads or 0) < 0.25
    is_of_all_stages = short.of == "cores" or (short.of == "the GIL" and short.threads > 1)
    return Shortage(None) if is_idle and not is_of_all_stages else short


def _of_described_stages(facts: Evidence) -> Shortage:
    """Its framework has told where each stage runs, and may have work that no stage shows."""
    flow = _Flow(facts)
    if (name := flow.bottleneck) is None:
        return _of_unseen_work(facts)
    if are_mostly_idle(facts.trial.flow, flow.busy_threads):
        return Shortage("cores" if facts.cpu >= 0.85 * facts.cores else None)
    stage = flow.stages[name]
    if not (stage.totals.cpu_slices or shares_the_gil(facts, name)):
        return _of_unseen_work(facts, name, stage.busy_threads or 0)
    # On a crowded machine, even a thread that only sleeps waits for a core each time it wakes.
    cpu_ns = stage.totals.cpu_ns
    computing = cpu_ns / max(stage.totals.wall_ns - flow.delayed * cpu_ns, cpu_ns, 1)
    in_python = 0.0
    if shares_the_gil(facts, name):  # The step and the library's native threads take cores too, and no GIL.
        own_ns = sum(each.totals.cpu_ns for each in flow.stages.values() if shares_the_gil(facts, each.name))
        in_python = (1 + flow.delayed) * own_ns / flow.running_ns
    return flow.shortage_of(name, computing, needs_a_core=computing >= 0.5, cores_in_python=in_python)


def _has_free_cores(facts: Evidence) -> bool:
    return facts.pool.free >= 0.08 * facts.pool.cores


def _holds_the_gil(facts: Evidence) -> bool:
    stacks = facts.totals.count("pipeline.stacks")
    return stacks >= _LEAST_STACKS and facts.totals.count("pipeline.in_python") >= _MOSTLY_IN_PYTHON * stacks


def _of_unseen_work(facts: Evidence, stage: str = "", busy: float = 0) -> Shortage:
    """The work's own CPU time is unknown, so only that of the whole job can tell. `busy` threads are in the stage."""
    if facts.wait < HARDLY_WAITS:
        return Shortage(None)
    if facts.cpu >= 0.85 * facts.cores:
        return Shortage("cores", stage)
    # Where other processes fill the cores, work that waits for one would look as if it waited for storage.
    if facts.cpu < 0.5 * busy and not facts.saturated and _has_free_cores(facts):
        return Shortage("storage", stage, blocked_share=1 - facts.cpu / busy)
    return Shortage("workers", stage, is_unseen=True)


def has_far_too_many(facts: Evidence, threads: float) -> bool:
    """Whether these threads, those of all ranks on the machine, are far more than its cores."""
    if facts.delay > 0.25 * facts.wall > 0:
        return threads >= _PAST_IF_DELAYED * facts.pool.cores
    return threads >= _FAR_PAST * facts.pool.cores + 2


def most_speed_up_from_cores(facts: Evidence) -> float | None:
    """How many times as fast the loading could be with the free cores too. None if it hardly computes."""
    if most := facts.crowding.most_speed_up:
        return most
    cores = facts.cpu
    if facts.workers and facts.all_cpu:
        cores = _cores_of_the_loading(facts)
    if cores <= 0.05:
        return None
    return 1 + facts.free_cores / cores


def _cores_of_the_loading(facts: Evidence) -> float:
    return facts.all_cpu / max(facts.totals.span_ns, 1)


def _more_cores(facts: Evidence) -> float:
    return max(facts.free_cores, facts.cores_to_win / facts.pool.ranks)


def wanted_workers(facts: Evidence, most_growth: float = MOST_GROWTH) -> int:
    """The number of workers that is predicted to help, or, where nothing is predicted, that would keep up."""
    computing = min(1.0, facts.all_cpu / facts.working)
    cores = _cores_of_the_loading(facts) + _more_cores(facts)
    most = most_useful_workers(facts.workers, computing, cores, most_growth)
    if facts.totals.wait_share is None:  # The wait is unknown, so only the cores set a bound.
        return max(facts.workers + 1, most)
    wanted = facts.model.enough_workers(most) or advised_workers(facts.workers, facts.loss.lost, most)
    return facts.crowding.limit(wanted) if computing > 0.5 else wanted


def more_workers(facts: Evidence, short: Shortage) -> Advice:
    """How to get more workers or threads."""
    knobs = facts.trial.knobs
    if is_described(facts):
        return more_threads(facts, short.stage, 1 - short.blocked_share, _more_cores(facts))
    if short.stage:
        now = facts.trial.flow[short.stage]
        return Advice(f"Raise the concurrency of {short.stage} from {now}, and num_threads with it.")
    if not knobs.keys() & {"workers", "num_workers"}:
        if "threads" in knobs:
            return Advice(f"Raise threads from {knobs['threads']}.")
        if short.of == "storage":
            return Advice("Load ahead on several threads.")
        if "loader" in facts.trial.traits:
            return Advice("Load ahead on several processes.")
        return Advice("Load ahead on several processes, as a DataLoader's workers do.")
    workers = wanted_workers(facts)
    words = facts.how_to_set("workers", workers)
    if facts.trial.traits.get("iterable") and facts.workers < 2 <= workers:
        words += " The dataset must shard itself by get_worker_info(), or each worker gives every sample."
    return Advice(words, Change(workers=workers))


def threads_for_crowded_cores(facts: Evidence, short: Shortage) -> Advice | None:
    """How a stage could use this rank's cores, which other processes now fill. None if it has threads for them all."""
    if not (short.stage and is_described(facts)):
        return None
    if shares_the_gil(facts, short.stage) and _holds_the_gil(facts):
        advice = instead_of_threads(facts)
        return replace(advice, words=f"{short.stage} holds the GIL. {advice.words}")
    computing = 1 - short.blocked_share
    unused = min(facts.cores, facts.pool.cores / facts.pool.ranks) - facts.trial.flow[short.stage] * computing
    return more_threads(facts, short.stage, computing, unused) if unused >= 0.5 else None
