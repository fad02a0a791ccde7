"""Putting samples together into a batch takes the time."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis import activities
from dltui.analysis.findings.cause import Cause, Claim, Harm, faster
from dltui.analysis.findings.charts import (
    work_chart,
)
from dltui.analysis.findings.cures import cure_for, line_of
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.stack_samples import COLLATE
from dltui.model.units import duration, percent

_VECTORISE = "Vectorise your collate_fn, with torch.stack or pad_sequence in place of loops."
_FEWER_FIELDS = (
    "Return a few tensors or arrays for each sample: Python lists and many small fields are slow to collate."
)


def rule(facts: Evidence) -> Iterator[Claim]:
    collate = facts.stage("collate")
    part = next((each for each in facts.parts if each.name == COLLATE), None)
    if part is None:
        return
    if not facts.has(Figure.CALLS):
        share = part.share
        evidence = f"Collating takes {percent(share)} of the loading, and {facts.waits_in_words}."
    elif collate.calls and facts.wall:
        share = min(1.0, collate.wall_ns / facts.wall)
        each = duration(collate.wall_ns / collate.calls)
        evidence = f"Collating takes {each} a batch, {percent(part.share)} of the loading."
    else:
        return

    cure, line = cure_for(facts, part), line_of(facts, part)
    if cure.is_known and part.activity is not activities.TO_FLOAT:
        advice, changes = cure.advice, cure.changes
    elif not facts.has(Figure.PROBE):  # It is unknown whose collate_fn this is, and what it is given.
        advice, changes = f"{_FEWER_FIELDS} In a collate_fn of your own, replace loops by torch.stack.", ()
    elif not facts.trial.traits.get("default_collate") and not (facts.sends_float_images and part.line is None):
        advice, changes = _VECTORISE, faster(part, 3, 30)
    elif facts.sends_float_images:
        advice, changes = activities.TO_FLOAT.cure, faster(part, 2.5, 6)
        line = facts.site("returns", "made")
    else:
        advice, changes = _FEWER_FIELDS, faster(part, 2, 20)
        line = facts.site("returns", "made")
    weight = share * min(1.0, 2 * facts.worker_load)
    yield Claim(COLLATE, evidence, advice, facts.gain_without(share), weight, line, changes)


CAUSE = Cause("slow_collate", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.WAIT, Figure.PARTS), chart=work_chart)
