"""One kind of work takes much of the loading. It has a known cure, or nothing else explains the wait."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    work_chart,
)
from dltui.analysis.findings.cures import ONE_BY_ONE, costliest, cure_for, line_of
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.own_words import is_described
from dltui.analysis.line_work import work_at
from dltui.model.stack_samples import COLLATE
from dltui.model.units import duration, percent


def rule(facts: Evidence) -> Iterator[Claim]:
    candidates = filter(None, (costliest(facts), costliest(facts, blocked=True)))
    cure = cure_for(facts, max(candidates, key=lambda each: each.share))
    part = cure.part
    short = shortage(facts)
    if short.of is None and is_described(facts):
        return  # The stages that are seen are idle for most of the time, so the job waits for something else.
    is_last_resort = not cure.is_known and short.of is None and facts.has(Figure.CALLS)
    if is_last_resort and facts.workers and part.share * facts.wall < facts.totals.wait_ns / 2:
        return  # All of the workers' time in this part would not cover half of the wait.
    if part.stage == COLLATE or not (cure.is_known or is_last_resort):
        return
    if not cure.is_needless and short.of not in ("workers", "storage", None):
        return  # Where the cores are full, `cpu_saturated` gives the cure.
    evidence = f"{percent(facts.charted(part.share))} of the loading is {part.name}"
    if facts.has(Figure.CALLS):
        evidence += f", {duration(part.share * facts.wall / max(facts.totals.samples, 1))} a sample"
    evidence += f", and {facts.waits_in_words}."
    if not cure.is_known and (work := work_at(facts, part.line)):
        evidence += f" {work.evidence}"
    weight = part.share * min(1.0, 1.5 * facts.worker_load)
    if is_last_resort:
        weight = part.share
    cured = 1 if part.name == ONE_BY_ONE else part.share  # A batch that is indexed at once needs no joining either.
    gain, line = facts.gain_without(cured), line_of(facts, part)
    yield Claim(
        part.name, evidence, cure.advice, gain, weight, line, is_waste=cure.is_needless, is_last_resort=is_last_resort
    )


CAUSE = Cause("slow_call", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.WAIT, Figure.PARTS), chart=work_chart)
