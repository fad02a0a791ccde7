"""Drawing indices takes the time. The sampler runs in the consumer, however many workers there are."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.attribution import count_of, hottest_line, sightings
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    time_chart,
)
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.stack_samples import SAMPLER
from dltui.model.units import duration, percent

_ONCE = "Take this work out of the drawing of each batch: do it once, or once for each epoch."
_DRAW_AT_ONCE = "Draw an epoch's indices with one vectorised call, or only as many as the epoch uses."


def rule(facts: Evidence) -> Iterator[Claim]:
    totals = facts.totals
    seen = sightings(facts.trial, totals, SAMPLER)
    for_batches, for_epochs = totals.count("sampler.wall"), totals.count("sampler.starts")
    if facts.has(Figure.CALLS):
        share = min(1.0, (for_batches + for_epochs) / totals.ns)
    else:
        share = min(1.0, count_of(seen) / max(totals.count("spied.stacks"), 1))
    if not (share and facts.wait):
        return

    if not facts.has(Figure.CALLS):
        when, advice = "", "Work the epoch's indices out at once, with array operations."
    elif for_batches > for_epochs:
        when, advice = f"{duration(for_batches / totals.calls)} for each batch, ", _ONCE
    else:
        each = duration(for_epochs / max(totals.epoch_starts.count, 1))
        when, advice = f"{each} at the start of each epoch, ", _DRAW_AT_ONCE
    evidence = (
        f"The sampler takes {when}{percent(share)} of the time. It runs in the training process, so more workers "
        "cannot help."
    )
    weight = facts.share_of_the_wait(share)
    line = hottest_line(seen) or facts.site("samples", "made")
    gain = facts.gain_without_time(weight * facts.wait)
    yield Claim("sampler", evidence, advice, gain, weight, line, is_waste=True)


CAUSE = Cause(
    "slow_sampler", Harm.WAIT_IN_THE_CONSUMER, rule, needs=(Figure.WAIT, Figure.WAIT_SHARE), chart=time_chart("sampler")
)
