"""Workers draw the same random numbers, so their augmentation repeats."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence, Figure


def rule(facts: Evidence) -> Iterator[Claim]:
    sample_faults = facts.trial.sample_faults
    if (hazard := sample_faults.get("repeated_randomness")) and not sample_faults.get("duplicate_samples"):
        (first, second), generator = hazard["workers"], str(hazard["generator"])
        who = f"Workers {first} and {second} draw" if first != second else "Every epoch's workers draw"
        evidence = f"{who} the same random numbers from {generator}."
        yield Claim(
            generator,
            evidence,
            "Seed it in each worker from get_worker_info().seed % 2**32, in a worker_init_fn.",
            weight=2,
            line=facts.site("made", "loads"),
        )


CAUSE = Cause("repeated_randomness", Harm.SPOILS_THE_DATA, rule, needs=(Figure.PROBE,))
