"""Putting samples together into a batch takes the time."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.activities import SEND_UINT8
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import work_chart
from dltui.analysis.findings.cures import line_of, of_tiny_samples
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.stack_samples import COLLATE
from dltui.model.units import duration, percent, size

_FEWER_FIELDS = (
    "Return a few tensors or arrays for each sample: Python lists and many small fields are slow to collate."
)
# Copying memory is faster than this, so the time of slower collating goes to something else than the bytes.
_COPYING_BYTES_PER_S = 2e8


def rule(facts: Evidence) -> Iterator[Claim]:
    """Other work that a collate function does is a part of the loading like any other, with its own line."""
    collate = facts.stage(COLLATE)
    part = next((each for each in facts.parts if each.name == COLLATE), None)
    if part is None or of_tiny_samples(facts):
        return
    share = percent(facts.charted(part.share))
    line, advice, is_waste = line_of(facts, part), "Give it less to put together: fewer or smaller fields.", False
    if not facts.has(Figure.CALLS):
        evidence = f"Collating takes {share} of the loading, and {facts.waits_in_words}."
    elif collate.calls and facts.wall:
        each_ns = collate.wall_ns / collate.calls
        evidence = (
            f"Collating takes {duration(each_ns)} for a batch of {size(facts.batch_bytes)}, {share} of the loading."
        )
        is_by_torch = facts.trial.traits.get("default_collate")
        if facts.sends_float_images and facts.batch_bytes > _COPYING_BYTES_PER_S * each_ns / 1e9:
            advice = SEND_UINT8
        elif is_by_torch and facts.batch_bytes < _COPYING_BYTES_PER_S * each_ns / 1e9:
            advice, is_waste = _FEWER_FIELDS, True
        if is_by_torch:
            line = facts.site("returns", "made")
    else:
        return
    weight = part.share * min(1.0, 2 * facts.worker_load)
    yield Claim(COLLATE, evidence, advice, facts.gain_without(part.share), weight, line, is_waste=is_waste)


CAUSE = Cause("slow_collate", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.WAIT, Figure.PARTS), chart=work_chart)
