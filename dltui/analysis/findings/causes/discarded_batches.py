"""The job waits for batches or samples that it then throws away, as on resuming."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.attribution import count_of
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import Chart, share_bars
from dltui.analysis.findings.confirming import Confirm
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.traced import Step, traced_loading
from dltui.model.stack_samples import BACKWARD, FORWARD
from dltui.model.units import duration, percent
from dltui.protocol.events import CONSUMER

_LEAST_BATCHES, _LEAST_STEPS = 8, 8
_LONG_NS, _NO_STEP_NS = 2e9, 3e6
_EXPLAINS_THE_WAIT = 0.45  # Every second batch is enough.
_LEAST_MODEL_SAMPLES = 3
_MOST_STEP_SHARE = 0.1
_MOST_DELAYED = 0.4
_LEAST_PASSES = 1.7  # Keeping every second sample gives two, give or take the ends of the traces.
_THROWN, _STREAM = "discarded batches", "skipped samples"
_SYMPTOMS = ("too_few_workers", "cpu_saturated", "io_wait", "slow_call", "slow_collate", "handoff", "short_prefetch")
_ADVICE = (
    "Skip their indices in the sampler, so that they are never loaded. To resume, start it at the saved position; "
    "for ranks, use a DistributedSampler; to count, use len(loader)."
)


def _delayed(facts: Evidence) -> float:
    return (facts.step_shares or (0, 0))[1]


def _has_steps(facts: Evidence) -> bool:
    """A loop that makes none only measures its loader. On a crowded machine, waits for a core look like steps."""
    return facts.totals.count("discarded.steps") >= _LEAST_STEPS and _delayed(facts) < _MOST_DELAYED


def _is_under_way(facts: Evidence) -> bool:
    """Whether a loop that is for training has made hardly any step yet."""
    totals = facts.totals
    if _has_steps(facts) or facts.site("discards") is None or totals.wait_ns < _LONG_NS:
        return False
    if count_of(each for each in facts.in_step if each.sample.area in (FORWARD, BACKWARD)) >= _LEAST_MODEL_SAMPLES:
        return False  # The steps of a tiny model are as brief as none.
    is_stepless = facts.step_ns * (1 - _delayed(facts)) < max(_NO_STEP_NS * totals.calls, _MOST_STEP_SHARE * totals.ns)
    is_for_training = facts.trial.traits.get("winds_forward", totals.count("discarded.steps") < _LEAST_STEPS)
    return is_stepless and is_for_training


def _lost_ns(facts: Evidence) -> float:
    if _is_under_way(facts):
        return facts.totals.wait_ns
    return min(facts.totals.count("discarded.wall"), facts.totals.wait_ns)


def _passes(whole: Step, lines: list[str]) -> list[tuple[float, float]]:
    """The share of each of these lines, and how often it runs for one sample. The first asks for the samples."""
    steps = whole.outermost(lambda step: step.seen.name in lines) if lines else [whole]
    found = []
    for step in steps:
        if step.inner and (step is whole or step.seen.name == lines[0]):
            step = max(step.inner, key=lambda each: each.share)
        found.append((step.share, step.seen.visits))
    return found


def _of_a_stream(facts: Evidence) -> Iterator[Claim]:
    """Each worker or rank often loads every sample, and keeps its own."""
    loading = [whole for whole in traced_loading(facts) if not whole.is_collating]
    for line, before in facts.trial.traits.get("stream_filters", ()):
        passes = [each for whole in loading for each in _passes(whole, before)]
        visits = min((visits for _, visits in passes), default=0)
        if visits < _LEAST_PASSES:
            continue
        share = sum(share for share, _ in passes) * (1 - 1 / visits)
        evidence = (
            f"The dataset loads about {visits:.0f} samples for each that it gives, and throws the rest away. "
            f"That is {percent(facts.charted(share))} of the loading."
        )
        advice = "Skip a sample before it is read or decoded. Give each worker and rank its own files or rows."
        gain, harm = facts.gain_without(share), Harm.WAIT_FOR_ONE_STAGE
        yield Claim(_STREAM, evidence, advice, gain, share, line, harm=harm, is_waste=True)


def rule(facts: Evidence) -> Iterator[Claim]:
    yield from _of_the_loop(facts)
    yield from _of_a_stream(facts)


def _of_the_loop(facts: Evidence) -> Iterator[Claim]:
    totals, batches = facts.totals, facts.totals.count("discarded.batches")
    if not (facts.is_job and batches >= _LEAST_BATCHES and totals.wait_ns):
        return
    if is_under_way := _is_under_way(facts):
        batches = totals.calls
    elif not _has_steps(facts):
        return
    share, weight = _lost_ns(facts) / totals.ns, _lost_ns(facts) / totals.wait_ns
    evidence = (
        f"About {round(batches):,} batches were loaded and then thrown away, with no step. "
        f"Waiting for them took {duration(_lost_ns(facts))}, {percent(share)} of this loader's time."
    )
    if is_under_way:
        evidence += " Hardly any step has been made yet."
    if facts.workers:  # Without those batches, they may keep up with the rest.
        share = max(share, min(facts.wait, batches / totals.calls))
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
        explains=_SYMPTOMS if weight > _EXPLAINS_THE_WAIT else (),
        confirm=Confirm.NEXT_RUN,
        is_waste=True,
    )


def chart(facts: Evidence, where: str) -> Chart | None:
    if where == _STREAM:
        return None
    totals, lost_ns = facts.totals, _lost_ns(facts)
    parts = {_THROWN: lost_ns, "other batches": totals.wait_ns - lost_ns, "step": totals.ns - totals.wait_ns}
    shares = {name: ns / max(totals.ns, 1) for name, ns in parts.items()}
    return share_bars("Where this loader's time goes", shares, [_THROWN])


CAUSE = Cause("discarded_batches", Harm.WAIT_IN_THE_CONSUMER, rule, needs=(Figure.CALLS,), chart=chart)
