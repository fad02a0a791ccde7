"""Every usable core is busy."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import leaves_no_room_for_workers, most_speed_up_beside_the_step, shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Chart,
    cores_chart,
    work_chart,
)
from dltui.analysis.findings.cures import costliest, cure_for, line_of, name_of, share_in_words
from dltui.analysis.findings.evidence import Evidence, Figure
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
        evidence += share_in_words(facts, part)

    if is_crowded and facts.delay > _MOSTLY_DELAYED * facts.wall:
        evidence += f" The loading waits for a core {percent(facts.delay / facts.wall)} of its time."
        gain = facts.gain(pool.cores / max(pool.cpu, 0.01))
        yield Claim("other processes", evidence, _MOVE_AWAY, gain, line=line)
        return
    gain = facts.gain_without(cure.part.of_computing) if cure else facts.gain(None)
    if leaves_no_room_for_workers(facts):
        evidence += f" The training's own threads keep {facts.step_cores:.1f} busy during each step."
        yield Claim(name_of(part), evidence, f"{cheaper} {_WOULD_CROWD}", gain, line=line)
        return
    first_workers = min(int(pool.cores / pool.ranks), _FIRST_WORKERS)
    if facts.is_job and facts.trial.knobs.get("workers") == 0 and first_workers >= 2:
        why = _ONLY_LOOK_BUSY if facts.cpu >= SEVERAL_THREADS else _MAY_NOT_HELP
        advice, change = f"{facts.how_to_set('workers', first_workers)} {why}", Change(workers=first_workers)
        gain = facts.gain(most_speed_up_beside_the_step(facts) or pool.cores / pool.ranks)
        yield Claim(name_of(part), evidence, advice, gain, line=line, worth_trying=change)
        return
    if facts.is_job and 0 < facts.workers < first_workers and _training_spins(facts):
        advice = f"{facts.how_to_set('workers', facts.workers + 1)} {_ONLY_LOOK_BUSY}"
        change = Change(workers=facts.workers + 1)
        gain = facts.gain((facts.workers + 1) / facts.workers)
        yield Claim(name_of(part), evidence, advice, gain, line=line, worth_trying=change)
        return
    advice = f"{cheaper} {_MOVE_AWAY if is_crowded else _NO_MORE_WORKERS}"
    yield Claim(name_of(part), evidence, advice, gain, line=line)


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
