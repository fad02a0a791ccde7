"""Workers read through a file that was opened before they were forked."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.confirming import Confirm
from dltui.analysis.findings.evidence import Evidence, Figure


def rule(facts: Evidence) -> Iterator[Claim]:
    if hazard := facts.trial.sample_faults.get("shared_handle"):
        name, failures = str(hazard.get("name")), facts.trial.failures
        evidence = f"`{name}` was opened before the workers were forked, so they share one position in its file."
        if failures:
            evidence += f" Reads of sound data then fail: {failures[0].error}"
        else:
            evidence += " Their reads can get mixed up."
        advice = "Open it once in each worker, on first use or in worker_init_fn, and not in __init__."
        line = str(hazard.get("line") or "") or facts.site("loads")
        yield Claim(
            name, evidence, advice, weight=5, line=line, explains=("failing_samples", "duplicate_samples", "bad_values")
        )


CAUSE = Cause("shared_handle", Harm.SPOILS_THE_DATA, rule, needs=(Figure.PROBE,), confirm=Confirm.NEXT_RUN)
