"""Putting samples together into a batch takes the time."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.activities import SEND_UINT8
from dltui.analysis.attribution import merged
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import work_chart
from dltui.analysis.findings.cures import cure_for, line_of, of_tiny_samples, share_in_words
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.line_work import work_at
from dltui.model.stack_samples import COLLATE
from dltui.model.units import duration, percent, size

_FEWER_FIELDS = (
    "Return a few tensors or arrays for each sample: Python lists and many small fields are slow to collate."
)
# Copying memory is faster than this, so the time of slower collating goes to something else than the bytes.
_COPYING_BYTES_PER_S = 2e8


def rule(facts: Evidence) -> Iterator[Claim]:
    parts = [each for each in facts.parts if each.stage == COLLATE]
    if not parts or of_tiny_samples(facts):
        return
    whole, largest = merged(parts), max(parts, key=lambda each: each.share)
    share, collate = percent(facts.charted(whole.share)), facts.stage(COLLATE)
    line, cure = line_of(facts, largest), cure_for(facts, largest)
    advice, is_waste = cure.advice, cure.is_needless
    cured = largest
    if largest.name != COLLATE:  # A collate function may do any of the loading.
        evidence = f"The collate function takes {share} of the loading.{share_in_words(facts, largest)}"
    elif facts.has(Figure.CALLS) and collate.calls:
        each_ns = collate.wall_ns / collate.calls
        batch = size(facts.batch_bytes)
        evidence = f"Collating takes {duration(each_ns)} for a batch of {batch}, {share} of the loading."
        is_copying = facts.batch_bytes > _COPYING_BYTES_PER_S * each_ns / 1e9
        if facts.trial.traits.get("default_collate"):
            line = facts.site("returns", "made")
            if not is_copying:
                advice, cured = _FEWER_FIELDS, whole
                is_waste = True
        elif work := work_at(facts, largest.line):
            evidence += f" {work.evidence}"
        if is_copying and facts.sends_float_images:
            advice, cured = SEND_UINT8, whole
    else:
        evidence = f"Collating takes {share} of the loading, and {facts.waits_in_words}."
    weight = whole.share * min(1.0, 2 * facts.worker_load)
    yield Claim(largest.name, evidence, advice, facts.gain_without(cured.share), weight, line, is_waste=is_waste)


CAUSE = Cause("slow_collate", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.WAIT, Figure.PARTS), chart=work_chart)
