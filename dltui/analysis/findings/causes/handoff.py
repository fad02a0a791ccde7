"""Moving batches from the workers to the consumer takes the time."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.activities import SEND_UINT8
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    work_chart,
)
from dltui.analysis.findings.evidence import MANY_TENSORS, MOSTLY_RECEIVING, MUCH_PICKLED, Evidence, Figure
from dltui.analysis.measures import BUSY, fraction
from dltui.model.units import duration, number, size
from dltui.protocol.events import CONSUMER

_BURST = 10
_OFTEN_DELAYED = 0.3  # Loading that waits for a core this much of its time shows that the cores are busy.


def _are_workers_busy(facts: Evidence) -> bool:
    """They may compute in bursts, or on threads of their own outside any fetch. A receive then waits for their GIL."""
    if (times := facts.totals.batch_times).count:
        usual, slow = times.quantiles(0.5, 0.95)
        if slow > _BURST * usual:
            return True
    usage, sending = facts.totals.usage, facts.stage("handoff").cpu_ns / max(facts.totals.span_ns, 1)
    cores = fraction(usage.cpu_s - usage.consumer_cpu_s, usage.seconds) - sending
    return max(facts.worker_load, cores / max(facts.active_workers, 1)) >= BUSY


def rule(facts: Evidence) -> Iterator[Claim]:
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


CAUSE = Cause("handoff", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.CALLS,), chart=work_chart)
