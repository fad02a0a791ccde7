"""The job makes a new iterator for each batch, or for every few."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    time_chart,
)
from dltui.analysis.findings.confirming import Confirm
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.forecast import Change
from dltui.model.units import duration, percent

_LEAST_RESTARTS = 4
_FEW_CALLS = 3
_SYMPTOMS = ("epoch_restart", "repeated_order", "slow_sampler", "cpu_saturated", "handoff", "slow_collate", "slow_call")
_ADVICE = "Call iter(loader) once, outside the loop, and take batches from that with next()."


def rule(facts: Evidence) -> Iterator[Claim]:
    totals, restarts = facts.totals, facts.totals.count("epoch.left_early")
    if restarts < _LEAST_RESTARTS or totals.calls > _FEW_CALLS * restarts or not totals.wait_ns:
        return
    if facts.workers:
        starting = totals.epoch_starts.ns + totals.count("epoch.ending")
    else:
        starting = facts.between_epochs_ns + totals.count("sampler.starts")
    share, each = min(1.0, starting / totals.wait_ns), max(1, round(totals.calls / restarts))
    batches = "batch" if each == 1 else f"{each} batches"
    evidence = (
        f"A new iterator is made for every {batches}, which takes {duration(starting / restarts)} each time, "
        f"{percent(share * facts.wait * facts.presence)} of the job's time."
    )
    harm, weight = Harm.WAIT_IN_THE_CONSUMER, share
    # For the training loader it also changes what is learnt. A look at one batch of another only costs time.
    if facts.trains and totals.count("step.away") < 0.5 * totals.ns and totals.calls < 1.5 * restarts:
        harm, weight = Harm.SPOILS_THE_DATA, 4
        first_batches = [each.order or each.contents for each in facts.trial.openings]
        if len(first_batches) > 1 and len(set(first_batches)) == 1 and first_batches[0]:
            evidence += " It is the same batch every time."
        else:
            evidence += " No epoch covers the data."
    gain, cure = facts.gain_without_time(share * facts.wait), Change(one_epoch=True)
    symptoms: tuple[str, ...] = _SYMPTOMS
    if facts.trial.traits.get("cycled"):  # A cycle that is dropped at once keeps no batches.
        symptoms += ("memory_growth",)
    yield Claim("iter()", evidence, _ADVICE, gain, weight, facts.site("iterated"), cure, harm, symptoms)


CAUSE = Cause(
    "iterator_restart",
    Harm.SPOILS_THE_DATA,
    rule,
    needs=(Figure.PROBE,),
    chart=time_chart("epoch starts"),
    confirm=Confirm.NEXT_RUN,
)
