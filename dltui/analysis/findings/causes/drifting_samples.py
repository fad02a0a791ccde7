"""What the dataset has stored is changed in place, so that a sample differs on each visit."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence, Figure

_COPY = "Copy the stored value before it is changed, with .clone(), .copy() or copy.deepcopy."


def rule(facts: Evidence) -> Iterator[Claim]:
    hazard = facts.trial.sample_faults.get("drifting_samples")
    if not hazard:
        return
    name, index = str(hazard.get("name")), hazard.get("index")
    changes = "lengthens" if hazard.get("grows") else "changes"
    if hazard.get("is_by_the_loop"):
        evidence = f"The sample with index {index} reaches the loop without a copy, and the loop {changes} `{name}`."
        advice, line = _COPY, facts.site("iterated", "made")
    else:
        evidence = f"Loading the sample with index {index} {changes} `{name}`, which the dataset keeps."
        advice = f"{_COPY} Slices, from_numpy and as_tensor make no copy."
        line = hazard.get("line") or facts.site("loads", "collates", "made")
    samples = hazard.get("counts", {}).get("samples")
    evidence += f" Each change starts from the last one's result, as was seen in {samples} samples."
    yield Claim(name, evidence, advice, weight=6, line=line, explains=("bad_values",))


CAUSE = Cause("drifting_samples", Harm.SPOILS_THE_DATA, rule, needs=(Figure.PROBE,))
