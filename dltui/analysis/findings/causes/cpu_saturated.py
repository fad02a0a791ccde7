"""Every usable core is busy."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.advice import HELPS
from dltui.analysis.findings.capacity import shortage, threads_for_crowded_cores
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Chart,
    cores_chart,
    work_chart,
)
from dltui.analysis.findings.confirming import Confirm
from dltui.analysis.findings.cures import costliest, cure_for, how_to_cheapen, line_of, name_of, share_in_words
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.gains import gain_of
from dltui.analysis.findings.own_words import is_described, no_more_threads
from dltui.analysis.forecast import Change
from dltui.analysis.measures import SEVERAL_THREADS
from dltui.model.units import percent, plural

_CROWDED_BY = 0.25
_MOSTLY_DELAYED = 0.35
_MOVE_AWAY = "Move the other processes away, or run the job where it has the cores to itself."
_ONLY_LOOK_BUSY = "That may help even so, as the training's threads spin while they wait for a batch."
_MAY_NOT_HELP = "That may not help while the cores are full."
_WOULD_CROWD = "Workers would take cores from the training, and may slow it."
_NO_MORE_WORKERS = "Adding workers will not help."
_FIRST_WORKERS = 8


def rule(facts: Evidence) -> Iterator[Claim]:
    if (short := shortage(facts)).of != "cores":
        return
    pool, part = facts.pool, costliest(facts)
    is_crowded = min(pool.others, pool.cores - pool.cpu - pool.free) > _CROWDED_BY * pool.cores
    evidence = _who_fills_them(facts)
    if is_crowded:
        evidence += f", and other processes {pool.others:.1f}"
    evidence += "."
    cure, cheaper = None, "Make the loading cheaper."
    its_share = ""
    line = line_of(facts, None)
    if part and part.of_computing:
        cure = cure_for(facts, part)
        part, cheaper = cure.part, cure.advice
        line = line_of(facts, part)
        its_share = share_in_words(facts, part)

    if is_crowded and (more := threads_for_crowded_cores(facts, short)):
        advice = f"{more.words} {_MAY_NOT_HELP} {_MOVE_AWAY}"
        cheaper = how_to_cheapen(facts, part)
        if gain := facts.gain(pool.cores / max(pool.cpu, 0.01)):
            advice += f" The ceiling is for both steps: {plural(pool.cores, 'core')} in place of {pool.cpu:.1f}."
        yield Claim(
            short.stage, evidence, advice, gain, 0, line, costliest=its_share, cheaper=cheaper, setting=more.setting
        )
        return
    if is_crowded and facts.delay > _MOSTLY_DELAYED * facts.wall:
        evidence += f"{its_share} The loading waits for a core {percent(facts.delay / facts.wall)} of its time."
        gain = facts.gain(pool.cores / max(pool.cpu, 0.01))
        edit = how_to_cheapen(facts, part)
        confirm = None if edit else Confirm.NOT_AT_ALL
        yield Claim("other processes", evidence, _MOVE_AWAY + edit, gain, line=line, confirm=confirm)
        return
    if workers := _workers_to_try(facts):
        why = _ONLY_LOOK_BUSY if facts.cpu >= SEVERAL_THREADS else _MAY_NOT_HELP
        most = workers / facts.workers if facts.workers else pool.cores / pool.ranks
        gain = facts.gain(facts.crowding.most_speed_up or most)
        advice = f"{facts.how_to_set('workers', workers)} {why}"
        change, cheaper = Change(workers=workers), how_to_cheapen(facts, part)
        yield Claim(name_of(part), evidence, advice, gain, 0, line, change, costliest=its_share, cheaper=cheaper)
        return
    evidence += its_share
    gain = facts.gain_without(cure.part.of_computing) if cure else facts.gain(None)
    no_more = no_more_threads(facts, short.stage) if is_described(facts) else _NO_MORE_WORKERS
    on_workers = _MOVE_AWAY if is_crowded else no_more
    if facts.crowding.rules_out_workers and facts.workers < int(pool.cores / pool.ranks):
        evidence += f" The training's own threads could use {facts.step_cores_wanted:.1f} cores during each step."
        on_workers = _WOULD_CROWD
    yield Claim(name_of(part), evidence, f"{cheaper} {on_workers}", gain, line=line)


def _workers_to_try(facts: Evidence) -> int | None:
    """Cores that only look busy have room for more workers."""
    most = min(int(facts.pool.cores / facts.pool.ranks), _FIRST_WORKERS)
    if not facts.is_job or is_described(facts) or facts.crowding.rules_out_workers or most < 2:
        return None
    if facts.trial.knobs.get("workers") == 0:
        workers = most
    elif 0 < facts.workers < most and _training_spins(facts):
        workers = facts.workers + 1
    else:
        return None
    workers = facts.crowding.limit(workers)
    gain = gain_of(facts, Change(workers=workers)).value
    return workers if gain is None or gain >= HELPS else None


def _training_spins(facts: Evidence) -> bool:
    """Whether it is the training's threads that fill the cores, and the loading's leave room for another worker."""
    loading = facts.all_cpu / max(facts.totals.span_ns, 1)
    return facts.cpu - loading > 0.5 and loading < facts.pool.cores / facts.pool.ranks - 0.7


def _who_fills_them(facts: Evidence) -> str:
    pool = facts.pool
    if pool.cores - pool.cpu > 1.5 * (facts.cores - facts.cpu) * pool.ranks + 1:
        return f"This rank keeps {min(facts.cpu, facts.cores):.1f} of its {plural(facts.cores, 'core')} busy"
    busy = f"{min(pool.cpu, pool.cores):.1f} of {plural(pool.cores, 'core')} busy"
    if pool.ranks > 1:
        return f"The job's {pool.ranks} ranks keep {busy}"
    if facts.is_job:
        return f"The job keeps {busy}"
    return f"The trial keeps {busy}"


def chart(facts: Evidence, where: str) -> Chart | None:
    if where == "other processes":
        return cores_chart(facts, where)
    return work_chart(facts, where) or cores_chart(facts, where)


CAUSE = Cause(
    "cpu_saturated", Harm.WAIT_FOR_CAPACITY, rule, needs=(Figure.WAIT,), chart=chart, named_however_small=True
)
