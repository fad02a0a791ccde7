"""The job waits for batches that it then throws away, as on resuming."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import Chart, share_bars
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.model.units import duration, percent
from dltui.protocol.events import CONSUMER

_LEAST_BATCHES, _LEAST_STEPS = 8, 8
_LONG_NS, _NO_STEP_NS = 2e9, 3e6
_MOSTLY = 0.6
_MOST_DELAYED = 0.4
_THROWN = "discarded batches"
_SYMPTOMS = ("too_few_workers", "cpu_saturated", "io_wait", "slow_call", "slow_collate", "handoff", "short_prefetch")
_ADVICE = "Skip their indices in the sampler, so that they are never loaded. To resume, start it at the saved position."


def _delayed(facts: Evidence) -> float:
    return (facts.step_shares or (0, 0))[1]


def _is_under_way(facts: Evidence) -> bool:
    """Whether a loop that is for training has yet to make a step. Its waits for a core are none."""
    totals = facts.totals
    is_stepless = facts.step_ns * (1 - _delayed(facts)) < _NO_STEP_NS * totals.calls
    has_no_steps = is_stepless and totals.count("discarded.steps") < _LEAST_STEPS
    return has_no_steps and facts.site("discards") is not None and totals.wait_ns >= _LONG_NS


def _lost_ns(facts: Evidence) -> float:
    if _is_under_way(facts):
        return facts.totals.wait_ns
    return min(facts.totals.count("discarded.wall"), facts.totals.wait_ns)


def rule(facts: Evidence) -> Iterator[Claim]:
    totals, batches = facts.totals, facts.totals.count("discarded.batches")
    if not (facts.is_job and batches >= _LEAST_BATCHES and totals.wait_ns):
        return
    # A loop that makes no steps only measures its loader. On a crowded machine, waits for a core look like steps.
    has_steps = totals.count("discarded.steps") >= _LEAST_STEPS and _delayed(facts) < _MOST_DELAYED
    if is_under_way := _is_under_way(facts):
        batches = totals.calls
    elif not has_steps:
        return
    share, weight = _lost_ns(facts) / totals.ns, _lost_ns(facts) / totals.wait_ns
    evidence = (
        f"About {round(batches):,} batches were loaded and then thrown away, with no step. "
        f"Waiting for them took {duration(_lost_ns(facts))}, {percent(share)} of this loader's time."
    )
    if is_under_way:
        evidence += " Hardly any step has been made yet."
    advice = _ADVICE
    if facts.trial.traits.get("iterable"):
        advice = "Have the dataset skip them before it reads or decodes them. To resume, save and restore its position."
    yield Claim(
        CONSUMER,
        evidence,
        advice,
        facts.gain_without_time(share),
        weight,
        facts.site("discards", "iterated"),
        explains=_SYMPTOMS if weight > _MOSTLY else (),
        is_waste=True,
    )


def chart(facts: Evidence, where: str) -> Chart | None:
    totals, lost_ns = facts.totals, _lost_ns(facts)
    parts = {_THROWN: lost_ns, "other batches": totals.wait_ns - lost_ns, "step": totals.ns - totals.wait_ns}
    shares = {name: ns / max(totals.ns, 1) for name, ns in parts.items()}
    return share_bars("Where this loader's time goes", shares, [_THROWN])


CAUSE = Cause("discarded_batches", Harm.WAIT_IN_THE_CONSUMER, rule, needs=(Figure.CALLS,), chart=chart)
