"""Far more threads compute than there are cores."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import has_far_too_many, shortage
from dltui.analysis.findings.cause import Advice, Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    cores_chart,
)
from dltui.analysis.findings.cures import costliest, line_of, name_of
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.own_words import fewer_threads, is_described
from dltui.model.units import plural


def rule(facts: Evidence) -> Iterator[Claim]:
    if (short := shortage(facts)).of == "cores" and has_far_too_many(facts, short.threads):
        part = costliest(facts)
        threads = f"{short.threads:.0f} threads"
        if facts.pool.ranks > 1:
            threads += f" of {facts.pool.ranks} ranks"
        evidence = f"{threads} compete for {plural(facts.pool.cores, 'core')}."
        advice = Advice(
            "Limit the thread pools in each worker: torch.set_num_threads(1), cv2.setNumThreads(0), "
            "OMP_NUM_THREADS=1, or the pool's own size."
        )
        if is_described(facts):
            advice = fewer_threads(facts, short.stage)
        yield Claim(name_of(part), evidence, advice.words, weight=1, line=line_of(facts, part), setting=advice.setting)


CAUSE = Cause("oversubscribed", Harm.WAIT_FOR_CAPACITY, rule, needs=(Figure.WAIT,), chart=cores_chart)
