"""A batch holds NaN or infinity."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence, Figure


def rule(facts: Evidence) -> Iterator[Claim]:
    if hazard := facts.trial.sample_faults.get("bad_values"):
        name = str(hazard.get("name"))
        evidence = f"{name} holds {hazard.get('value')}"
        if "index" in hazard:
            evidence += f", in the sample with index {hazard['index']}"
        evidence += ". Only a few batches are looked at, so there may be more."
        advice = "Unless it marks a missing value or a mask, mend or drop such samples. "
        advice += "Check the stored data first, and then each division or logarithm."
        yield Claim(name, evidence, advice, weight=1, line=facts.site("returns", "loads"))


CAUSE = Cause("bad_values", Harm.SPOILS_THE_DATA, rule, needs=(Figure.PROBE,))
