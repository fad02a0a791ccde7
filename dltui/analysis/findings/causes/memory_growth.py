"""Memory rises steadily, or the workers copy the consumer's memory by reading it."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.findings.growth import HORIZON_S, memory_slope, slope_of
from dltui.model.units import seconds, size

_COPIED_BYTES = 128 << 20


def rule(facts: Evidence) -> Iterator[Claim]:
    slope = memory_slope(facts)
    if slope and (slope_of(facts, "shm") or 0) <= 0.6 * slope:
        left_s = facts.entry.node.system.get("available", facts.machine.memory) / slope
        if not facts.workers or (slope_of(facts, "consumer_private", 0) or 0) > 0.5 * slope:
            where, advice = "the consumer", "Find the list or cache that only grows."
        else:
            where, advice = "the workers", "Bound what the dataset keeps, and hold large Python lists as numpy arrays."
        evidence = f"Memory grows by {size(slope)}/s in {where}, and will run out in {seconds(left_s)}."
        yield from [Claim(where, evidence, advice, weight=-left_s)] * (left_s < HORIZON_S)
    elif (copied := median([float(row.get("copied") or 0) for row in facts.loading] or [0])) > _COPIED_BYTES:
        evidence = f"Each worker has copied {size(copied)} of the consumer's memory just by reading it."
        advice = "Hold large Python lists and dicts as numpy or Arrow arrays."
        yield Claim("the workers", evidence, advice, weight=1.5 - HORIZON_S)


SAMPLE = '''\
"""A cache in each worker that never forgets."""

import time

from torch.utils.data import DataLoader, Dataset


class Cached(Dataset):
    def __init__(self, bounded):
        self.bounded, self.cache = bounded, {}

    def __len__(self):
        return 10_000_000

    def __getitem__(self, index):
        time.sleep(0.002)
        self.cache[index % 100 if self.bounded else index] = b"x" * 20_000
        return index


def loader(bounded=False, step_ms=25.0):
    """Cure: bounded=true."""
    return DataLoader(Cached(bounded), batch_size=8, num_workers=2)
'''

CAUSE = Cause("memory_growth", Harm.WILL_END_IT, rule, SAMPLE)
