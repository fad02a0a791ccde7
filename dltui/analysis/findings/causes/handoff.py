"""Moving batches from the workers to the consumer takes the time."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.model.units import duration, number, size

_MANY_TENSORS = 16


def rule(facts: Evidence) -> Iterator[Claim]:
    count, sent, received = facts.totals.count, facts.stage("handoff"), facts.stage("receive")
    if not ((batches := count("handoff.batches")) and received.calls):
        return
    moving = sent.cpu_ns + received.cpu_ns
    share = moving / (moving + max(facts.wall - facts.delay, 1))
    # Receiving is slow whenever the workers or the cores are busy, so its wall time counts only when they are not.
    if facts.worker_load < 0.7 and not facts.saturated:
        share = max(share, min(1.0, received.wall_ns / facts.totals.wait_ns) * (1 - facts.worker_load / 2))
    tensors, pickled = count("handoff.tensors") / batches, count("handoff.pickled") / batches
    if tensors > _MANY_TENSORS:
        what, advice = f"{number(tensors)} tensors", "Stack them into a few large tensors in collate."
    elif pickled > 1 << 16:
        what, advice = f"{size(pickled)} that is pickled", "Return torch tensors, which go through shared memory."
    else:
        what, is_small = size(count("handoff.bytes") / batches + pickled), count("handoff.bytes") / batches < 1 << 20
        advice = "Use larger batches, or no workers at all." if is_small else "Send uint8 and convert on the GPU."
    evidence = f"Receiving a batch of {what} takes the consumer {duration(received.wall_ns / received.calls)}."
    yield Claim("receive", evidence, advice, facts.gain_without(share), share)


SAMPLE = '''\
"""Each batch crosses between processes as hundreds of tensors."""

import torch
from torch.utils.data import DataLoader

ROWS = torch.randn(100_000, 8)


def separate(rows):
    return [row.clone() for row in rows]


def loader(stacked=False):
    """Cure: stacked=true."""
    return DataLoader(ROWS, batch_size=128, num_workers=1, collate_fn=torch.stack if stacked else separate)
'''

CAUSE = Cause("handoff", Harm.WAIT_FOR_ONE_STAGE, rule, SAMPLE)
