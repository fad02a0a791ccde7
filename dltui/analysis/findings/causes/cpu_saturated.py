"""Every usable core is busy."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Chart,
    cores_chart,
    work_chart,
)
from dltui.analysis.findings.cures import costliest, cure_for, line_of
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.forecast import Change
from dltui.model.units import percent, plural

_CROWDED_BY = 0.25
_MOSTLY_DELAYED = 0.35
_MOVE_AWAY = "Move the other processes away, or run the job where it has the cores to itself."
_ONLY_LOOK_BUSY = "That may help even so, as the training's threads spin while they wait for a batch."
_MAY_NOT_HELP = "That may not help while the cores are full."
_SEVERAL_THREADS = 1.1  # cores, which one thread cannot keep busy
_FIRST_WORKERS = 8


def rule(facts: Evidence) -> Iterator[Claim]:
    if shortage(facts).of != "cores":
        return
    pool, part = facts.pool, costliest(facts)
    is_crowded = min(pool.others, pool.cores - pool.cpu - pool.free) > _CROWDED_BY * pool.cores
    evidence = _who_fills_them(facts)
    if is_crowded:
        evidence += f", and other processes {pool.others:.1f}"
    evidence += "."
    cure, cheaper = None, "Make the loading cheaper."
    line = line_of(facts, None)
    if part and part.of_computing:
        cure = cure_for(facts, part)
        part, cheaper = cure.part, cure.advice
        line = line_of(facts, part)
        whole = "the loader's CPU time" if facts.has(Figure.CALLS) else "the loading"
        evidence += f" {percent(part.of_computing)} of {whole} is {part.name}."

    if is_crowded and facts.delay > _MOSTLY_DELAYED * facts.wall and not (cure and cure.is_needless):
        evidence += f" The loading waits for a core {percent(facts.delay / facts.wall)} of its time."
        gain = facts.gain(pool.cores / max(pool.cpu, 0.01))
        yield Claim("other processes", evidence, f"{_MOVE_AWAY} {cheaper}", gain, line=line)
        return
    workers = None
    first_workers = min(int(pool.cores / pool.ranks), _FIRST_WORKERS)
    if facts.is_job and facts.trial.knobs.get("workers") == 0 and first_workers >= 2:
        workers = Change(workers=first_workers)
        why = _ONLY_LOOK_BUSY if facts.cpu > _SEVERAL_THREADS else _MAY_NOT_HELP
        advice = f"{facts.how_to_set('workers', first_workers)} {why} {cheaper}"
    elif is_crowded:
        advice = f"{cheaper} {_MOVE_AWAY}"
    else:
        advice = f"{cheaper} Adding workers will not help."
    if cure:
        gain = facts.gain_without(cure.part.of_computing)
        yield Claim(cure.part.name, evidence, advice, gain, 0, line, cure.changes, worth_trying=workers)
    else:
        yield Claim("the loader", evidence, advice, facts.gain(None), line=line, worth_trying=workers)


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
