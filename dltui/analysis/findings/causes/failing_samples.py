"""Loading a sample raised an error."""

from __future__ import annotations

import math
from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    Bar,
    Bars,
    Chart,
)
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.units import number, percent, plural


def rule(facts: Evidence) -> Iterator[Claim]:
    if (failures := facts.trial.failures) and not _came_after_the_training(facts):
        totals = facts.trial.totals()
        count, places = max(totals.failures, len(failures)), "; ".join(map(str, failures[:3]))
        evidence = f"{plural(count, 'load')} failed ({percent(count / (count + totals.samples))}): {places}."
        yield Claim(failures[0].stage, evidence, "Mend or remove them.", line=facts.site("loads"))


def _came_after_the_training(facts: Evidence) -> bool:
    """Workers load ahead, and may still be at it while a script that has finished removes its files."""
    trial = facts.trial
    is_untouched = facts.is_job and facts.workers and trial.traits and not trial.traits.get("has_failed_call")
    return bool(is_untouched and trial.status == "done" and (trial.first_failure or 0) > (trial.last_call or math.inf))


def chart(facts: Evidence, where: str) -> Chart | None:
    totals = facts.trial.totals()
    failed = max(totals.failures, len(facts.trial.failures))
    bars = Bar("loaded", totals.samples, number(totals.samples)), Bar("failed", failed, number(failed), True)
    return Bars("Samples", bars)


CAUSE = Cause("failing_samples", Harm.LOSES_SAMPLES, rule, needs=(Figure.PROBE,), chart=chart)
