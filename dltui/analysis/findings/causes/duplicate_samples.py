"""Workers give the same samples, or ranks load the same indices."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.session.state import Trial, is_training

_LEAST_SHARED_POSITIONS = 12


def rule(facts: Evidence) -> Iterator[Claim]:
    trial = facts.trial
    if hazard := trial.sample_faults.get("duplicate_samples"):
        evidence = "Workers {} and {} give the same samples, so each comes once a worker.".format(*hazard["workers"])
        yield Claim("workers", evidence, "Shard the dataset in __iter__ by get_worker_info().", weight=3)
    other = next((each.trial for each in facts.ranks[:2] if each.trial.rank != trial.rank), None)
    if other and is_training(trial.loader) and facts.totals.sample_times.count and _load_alike(trial, other):
        evidence = f"Ranks {trial.rank} and {other.rank} load the same indices in the same order."
        yield Claim("sampler", evidence, "Give the loader a DistributedSampler.", weight=1)


def _load_alike(one: Trial, other: Trial) -> bool:
    shared = set(one.order_points) & set(other.order_points)
    positions = {position for position, _ in one.order_points} & {position for position, _ in other.order_points}
    return len(shared) >= max(_LEAST_SHARED_POSITIONS, len(positions) / 2)


SAMPLE = '''\
"""Every worker streams the whole dataset."""

from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Stream(IterableDataset):
    def __init__(self, sharded):
        self.sharded = sharded

    def __iter__(self):
        info = get_worker_info()
        first, step = (info.id, info.num_workers) if info and self.sharded else (0, 1)
        return ({"index": index} for index in range(first, 100_000, step))


def loader(sharded=False, step_ms=30.0):
    """Cure: sharded=true."""
    return DataLoader(Stream(sharded), batch_size=16, num_workers=2)
'''

CAUSE = Cause("duplicate_samples", Harm.SPOILS_THE_DATA, rule, SAMPLE)
