"""A few samples take much of the time."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.model.histogram import bucket_value
from dltui.model.units import duration, percent, plural

_SLOW_TIMES_USUAL = 8
_FEW = 0.12


def rule(facts: Evidence) -> Iterator[Claim]:
    totals, times = facts.totals, facts.totals.sample_times
    if times.count < 30 or not facts.trial.slowest or not facts.wall:
        return
    [usual] = times.quantiles(0.5)
    # A sample holds batches back only if it takes a good part of a whole batch's time.
    threshold = usual * max(_SLOW_TIMES_USUAL, totals.samples / totals.calls / 2)
    slow = {bucket_value(bucket): count for bucket, count in times.buckets.items() if bucket_value(bucket) > threshold}
    count, spent = sum(slow.values()), sum(ns * count for ns, count in slow.items())
    # A sample also looks slow if its worker had to wait for a core. That is not its fault, so that time is taken off.
    waiting_for_a_core = min(0.95, facts.delay / facts.wall)
    share = (min(1.0, spent / times.total) - waiting_for_a_core) / (1 - waiting_for_a_core)
    share *= max(0.0, 1 - facts.stage("collate").wall_ns / facts.wall)
    if not 0 < count <= _FEW * times.count or share <= 0:
        return
    named = [each for each in facts.trial.slowest[:3] if each.ns > threshold] or facts.trial.slowest[:1]
    places = ", ".join(f"index {each.index}" + (f" ({each.path})" if each.path else "") for each in named)
    evidence = (
        f"{plural(count, 'sample')} of {times.count:,} took {percent(share)} of the loading: up to "
        f"{duration(named[0].ns)}, where {duration(usual)} is usual. The slowest: {places}."
    )
    advice = "Shrink or drop them"
    advice += ", or set in_order=False so that they hold no others back." if facts.workers > 1 else "."
    weight = share * min(1.0, 1.25 * facts.worker_load * max(facts.workers, 1))
    yield Claim(f"index {named[0].index}", evidence, advice, facts.gain_without(share), weight)


SAMPLE = '''\
"""A few huge files hold every batch behind them back."""

import time

from torch.utils.data import DataLoader, Dataset


class Uneven(Dataset):
    def __init__(self, drop_huge):
        self.paths = [f"scans/{index}{'-huge' * (index % 97 == 40)}.tif" for index in range(20_000)]
        self.paths = [path for path in self.paths if not (drop_huge and "huge" in path)]

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        time.sleep(0.3 if "huge" in self.paths[index] else 0.0005)
        return index


def loader(drop_huge=False, step_ms=10.0):
    """Cure: drop_huge=true. in_order=false helps too."""
    return DataLoader(Uneven(drop_huge), batch_size=8, num_workers=2)
'''

CAUSE = Cause("slow_samples", Harm.WAIT_FOR_ONE_STAGE, rule, SAMPLE)
