"""Copying batches to page-locked memory takes the time. One thread does that for all workers."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.charts import (
    work_chart,
)
from dltui.analysis.findings.evidence import MANY_TENSORS, Evidence, Figure
from dltui.model.units import duration, percent, size

_KEPT_BUSY = 0.6


def rule(facts: Evidence) -> Iterator[Claim]:
    totals = facts.totals
    pin, received = facts.stage("pin"), facts.stage("receive")
    load = min(1.0, (pin.wall_ns + received.wall_ns) / totals.ns)
    if not pin.calls or pin.wall_ns < received.wall_ns or load < max(_KEPT_BUSY, facts.worker_load):
        return
    evidence = (
        f"The pin thread takes {duration(pin.wall_ns / pin.calls)} for each batch of {size(facts.batch_bytes)}. "
        f"It is busy {percent(load)} of the time, and the workers {percent(facts.worker_load)}."
    )
    if totals.count("handoff.tensors") > MANY_TENSORS * totals.count("handoff.batches"):
        less = "Stack them into a few tensors"
    elif facts.sends_float_images:
        less = "Send uint8"
    else:
        less = "Send less"
    advice = f"{less}, so that there is less to pin, or try pin_memory=False. More workers will not help."
    symptoms = ("too_few_workers", "io_wait", "handoff")
    yield Claim("pin", evidence, advice, facts.gain(None), load, facts.site("made"), explains=symptoms, is_waste=True)


CAUSE = Cause("slow_pinning", Harm.WAIT_FOR_ONE_STAGE, rule, needs=(Figure.CALLS,), chart=work_chart)
