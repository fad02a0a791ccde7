"""The ranks that were seen keep up, but the job has others, and all may wait for one of those."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.causes import healthy
from dltui.analysis.findings.evidence import Evidence, Figure

_ATTACH = "Attach to the job on each of its other machines. It keeps up if none of them is starved."
_RUN = "Start it with `dltui run --session DIR` on each of its machines. DIR must be on a shared file system."
_NO_LOADER = "A rank that has no loader is not seen."


def rule(facts: Evidence) -> Iterator[Claim]:
    """It stands where `healthy` would have."""
    world = facts.job.world(facts.entry)
    if world.is_whole or not any(healthy.rule(facts)):
        return
    evidence = (
        f"Only {world.seen} of the job's {world.size} ranks could be seen. Little time goes to data there, "
        "but a wait for a starved rank looks like part of the step, and keeps the GPU busy."
    )
    advice = _RUN if facts.entry.node.attached is None else _ATTACH
    yield Claim("other ranks", evidence, f"{advice} {_NO_LOADER}", weight=-1)


CAUSE = Cause("unseen_ranks", Harm.HOLDS_UP_OTHER_RANKS, rule, needs=(Figure.WAIT,))
