"""Several threads get only one core's work done, or would."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import most_speed_up_from_cores, shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    cores_chart,
)
from dltui.analysis.findings.cures import costliest, line_of, name_of
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.own_words import instead_of_threads


def rule(facts: Evidence) -> Iterator[Claim]:
    if (short := shortage(facts)).of != "the GIL":
        return
    threads = f"{short.threads / max(facts.workers, 1):.0f} threads"
    if facts.workers > 1:
        threads += " in each worker"
    evidence = f"{threads} get one core's worth of work done between them, while {facts.pool.free:.1f} cores idle."
    why, instead = "They take turns at the GIL.", instead_of_threads(facts)
    if short.threads < 1.5:
        evidence = f"{short.stage} mostly runs Python code, and {facts.waits_in_words}."
        why = "More threads would only take turns at the GIL."
    part = costliest(facts, stage=short.stage)
    gain = facts.gain(most_speed_up_from_cores(facts))
    where, line = short.stage or name_of(part), line_of(facts, part)
    yield Claim(where, evidence, f"{why} {instead.words}", gain, line=line, setting=instead.setting)


CAUSE = Cause("gil_bound", Harm.WAIT_FOR_CAPACITY, rule, needs=(Figure.WAIT,), chart=cores_chart)
