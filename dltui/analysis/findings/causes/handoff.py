"""Moving batches from the workers to the consumer takes the time, or moving samples between threads."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.activities import SEND_UINT8
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import Chart, work_chart
from dltui.analysis.findings.evidence import MANY_TENSORS, MOSTLY_RECEIVING, MUCH_PICKLED, Evidence, Figure
from dltui.analysis.findings.own_words import fewer_handovers, shares_the_gil
from dltui.analysis.measures import BUSY, fraction
from dltui.model.units import duration, number, size
from dltui.protocol.events import CONSUMER
from dltui.session.totals import StageTotals

_BURST = 10
_OFTEN_DELAYED = 0.3  # Loading that waits for a core this much of its time shows that the cores are busy.
_MOSTLY_HANDING = 2 / 3
_PART_OF_THE_WAIT = 0.25  # It is low, as a thread that has been woken also waits for a core and for the GIL.
_MOST_DELAYED = 3  # On a crowded machine, CPU time counts with the wait for a core, up to this factor.
_NO_STEP_LEFT = 0.98  # Beyond this wait, a ceiling would only be the error of measuring the step.
_SYMPTOMS = ("cpu_saturated", "gil_bound", "io_wait", "oversubscribed", "slow_call", "too_few_workers")


def _are_workers_busy(facts: Evidence) -> bool:
    """They may compute in bursts, or on threads of their own outside any fetch. A receive then waits for their GIL."""
    if (times := facts.totals.batch_times).count:
        usual, slow = times.quantiles(0.5, 0.95)
        if slow > _BURST * usual:
            return True
    usage, sending = facts.totals.usage, facts.stage("handoff").cpu_ns / max(facts.totals.span_ns, 1)
    cores = fraction(usage.cpu_s - usage.consumer_cpu_s, usage.seconds) - sending
    return max(facts.worker_load, cores / max(facts.active_workers, 1)) >= BUSY


def _usual_ns(stage: StageTotals, quantile: float) -> float:
    """The time of all its calls, had none been slower than that share. The slowest are those that lost the GIL."""
    if not (stage.cpu_slices and stage.times.count):
        return 0
    return max(stage.cpu_ns, min(stage.wall_ns, stage.times.quantiles(quantile)[0] * stage.calls))


def _between_threads(facts: Evidence) -> Iterator[Claim]:
    """The stages' own CPU time is compared with all that the loading threads and the calls spend."""
    totals, flow = facts.totals, facts.trial.flow
    in_background = totals.count("pipeline.background_cpu")
    if not (facts.trial.traits.get("in_larger_pieces") and in_background and totals.samples and totals.wait_ns):
        return
    if facts.trial.traits.get("unexposed") or not all(shares_the_gil(facts, name) for name in flow):
        return
    stages = {name: facts.stage(name) for name in flow}
    own = sum(stage.cpu_ns for stage in stages.values())
    spent = in_background + totals.count("call.own_cpu")
    delayed = min(1 + fraction(totals.count("pipeline.delay"), totals.count("pipeline.own_cpu")), _MOST_DELAYED)
    if not own or spent - own < max(_MOSTLY_HANDING * spent, _PART_OF_THE_WAIT * totals.wait_ns / delayed):
        return
    if any(_usual_ns(stage, 0.5) > BUSY * flow[name] * totals.ns for name, stage in stages.items()):
        return  # Such a stage waits for something else, and would hold the loader back as before.
    one_by_one_ns = sum(_usual_ns(stage, 0.75) for stage in stages.values())
    advice = fewer_handovers(facts, needs_no_threads=one_by_one_ns < totals.wait_ns / 2)
    evidence = (
        f"A sample takes {duration(spent / totals.samples)} of CPU time, but its stages only "
        f"{duration(own / totals.samples)}. The rest goes to handing it from thread to thread."
    )
    # Switching threads empties the caches, which slows the stages too. So only the wait bounds the gain.
    gain = facts.gain(None) or (facts.gain_without_waits if facts.loss.lost < _NO_STEP_LEFT else None)
    line = facts.site("made", "iterated")
    weight = 1 - own / spent
    yield Claim(
        "threads", evidence, advice.words, gain, weight, line, explains=_SYMPTOMS, is_waste=True, setting=advice.setting
    )


def rule(facts: Evidence) -> Iterator[Claim]:
    yield from _between_threads(facts)
    yield from _from_workers(facts)


def _from_workers(facts: Evidence) -> Iterator[Claim]:
    count = facts.totals.count
    sent, received = facts.stage("handoff"), facts.stage("receive")
    if not ((batches := count("handoff.batches")) and received.calls and facts.totals.wait_ns):
        return
    if any(name != CONSUMER for name in facts.trial.stacks):  # A fetch that has not ended is in no other figure.
        return
    if facts.plain_receiving_ns >= 0.8 * received.wall_ns and facts.wait < MOSTLY_RECEIVING:
        return
    moving = sent.cpu_ns + received.cpu_ns
    share = moving / (moving + facts.working)
    # Receiving is slow whenever the workers or the cores are busy, so its wall time counts only when they are not.
    is_crowded = facts.saturated or facts.delay > _OFTEN_DELAYED * facts.wall
    if not (is_crowded or _are_workers_busy(facts)) and received.wall_ns > facts.stage("pin").wall_ns:
        share = max(share, min(1.0, received.wall_ns / facts.totals.wait_ns) * (1 - facts.worker_load / 2))
    tensors, pickled = count("handoff.tensors") / batches, count("handoff.pickled") / batches
    line = facts.site("collates", "returns", "made")
    what = size(facts.batch_bytes)
    if tensors > MANY_TENSORS:
        what, advice = f"{number(tensors)} tensors", "Stack them into a few large tensors in collate."
    elif pickled > MUCH_PICKLED:
        what = f"{size(pickled)} that is pickled"
        advice = "Return torch tensors, which go through shared memory, and not numpy arrays or Python objects."
    elif facts.batch_bytes < 1 << 20:
        advice = "Use larger batches."
        if facts.working / facts.batches < received.wall_ns / received.calls:
            advice = "Use larger batches, or no workers at all: loading one takes less time than receiving it."
    else:
        advice = "Send less: smaller types, or crop before collating."
    if facts.sends_float_images and pickled > MUCH_PICKLED:
        advice = f"{advice} {SEND_UINT8}"
    elif facts.sends_float_images:
        advice = SEND_UINT8
    who = "the pin thread" if facts.is_pinned else "the consumer"
    evidence = f"Receiving a batch of {what} takes {who} {duration(received.wall_ns / received.calls)}."
    yield Claim("receive", evidence, advice, facts.gain_without(share), share, line, is_waste=True)


def chart(facts: Evidence, where: str) -> Chart | None:
    """The hand-over between threads is in no stage, so a chart of the stages would not show it."""
    return None if where == "threads" else work_chart(facts, where)


CAUSE = Cause("handoff", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.CALLS,), chart=chart)
