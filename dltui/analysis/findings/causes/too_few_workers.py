"""The loading computes, and cores are idle."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import more_workers, most_speed_up_from_cores, shortage
from dltui.analysis.findings.cause import Advice, Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Chart,
    cores_chart,
)
from dltui.analysis.findings.cures import costliest, how_to_cheapen, line_of, name_of, share_in_words
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.own_words import loads_in_the_call
from dltui.model.units import plural

_IN_THE_TRAINING = "Batches are made in the training process itself"


def rule(facts: Evidence) -> Iterator[Claim]:
    short = shortage(facts)
    part = costliest(facts, stage=short.stage)
    if short.of == "workers":
        pool = facts.pool
        whose = f"the job's {pool.ranks} ranks keep" if pool.ranks > 1 else "it keeps"
        evidence = f"Loading is CPU work, but {whose} only {pool.cpu:.1f} of {plural(pool.cores, 'core')} busy"
        advice = more_workers(facts, short)
        gain = facts.gain(most_speed_up_from_cores(facts))
        if short.is_unseen:
            cores = plural(pool.cores, "core")
            evidence = (
                f"It is not seen whether the loading computes or waits. The job keeps {pool.cpu:.1f} of {cores} busy"
            )
            gain = facts.gain(None)
        if loads_in_the_call(facts) and short.is_unseen:
            evidence = _IN_THE_TRAINING
    elif part and not (facts.workers or facts.wall or facts.has(Figure.CALLS)):
        # Stacks show loading in the training process, but not whether it computes or waits. Workers help with both.
        evidence = _IN_THE_TRAINING
        advice = Advice(f"Give the {facts.trial.traits.get('loader', 'loader')} workers, so that it loads ahead.")
        gain = facts.gain(None)
    else:
        return
    evidence += f", and {facts.waits_in_words}."
    where, line = short.stage or name_of(part), line_of(facts, part)
    its_share, cheaper = share_in_words(facts, part), how_to_cheapen(facts, part)
    yield Claim(
        where,
        evidence,
        advice.words,
        gain,
        0,
        line,
        advice.cure,
        costliest=its_share,
        cheaper=cheaper,
        setting=advice.setting,
    )


def chart(facts: Evidence, where: str) -> Chart | None:
    return cores_chart(facts, "idle")


CAUSE = Cause("too_few_workers", Harm.WAIT_FOR_CAPACITY, rule, needs=(Figure.WAIT,), chart=chart)
