"""The ranks that were seen keep up, but the job has others, and all may wait for one of those."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.causes import healthy
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.srun import inside_srun, is_srun
from dltui.session.state import Node

_ATTACH = "Attach to the job on each of its other machines. It keeps up if none of them is starved."
_RUN = "Start it with `dltui run --session DIR` on each of its machines. DIR must be on a shared file system."
_LOST = "Look at that machine. It may be down, or only dltui or the session's storage may have failed there."
_NO_LOADER = "A rank that has no loader is not seen."


def _how_to_see_all(node: Node) -> str:
    if node.slurm_job is None and not is_srun(node):
        return _RUN if node.attached is None else _ATTACH
    attach = f"`dltui attach --job {node.slurm_job or 'ID'}`"
    if node.attached is not None:
        return f"Run {attach}, which sees every node."
    return f"Start it as `{inside_srun(node)}`. While it runs, {attach} sees every node too."


def rule(facts: Evidence) -> Iterator[Claim]:
    """It stands where `healthy` would have."""
    world = facts.job.world(facts.entry)
    if world.is_whole or not any(healthy.rule(facts)):
        return
    if world.lost:
        evidence = f"Only {world.seen} of the job's {world.size} ranks are still seen, as {world.lost_words}."
        yield Claim("other ranks", evidence, _LOST, weight=-1)
        return
    evidence = (
        f"Only {world.seen} of the job's {world.size} ranks could be seen. Little time goes to data there, "
        "but a wait for a starved rank looks like part of the step, and keeps the GPU busy."
    )
    yield Claim("other ranks", evidence, f"{_how_to_see_all(facts.entry.node)} {_NO_LOADER}", weight=-1)


CAUSE = Cause("unseen_ranks", Harm.HOLDS_UP_OTHER_RANKS, rule, needs=(Figure.WAIT,))
