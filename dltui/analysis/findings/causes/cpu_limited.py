"""The loading fills the cores that its affinity or its quota allows, and the host has more."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import has_far_too_many, shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.model.units import number, percent


def rule(facts: Evidence) -> Iterator[Claim]:
    short, cores, machine, usage = shortage(facts), facts.cores, facts.machine, facts.totals.usage
    if short.of != "cores" or has_far_too_many(facts, short.threads) or cores >= machine.host_cores:
        return
    by_quota, throttled = cores == machine.quota, usage.throttled_s / max(usage.seconds, 0.1)
    evidence = (
        f"{'A cgroup quota' if by_quota else 'CPU affinity'} holds the loading to {number(cores)} of the host's "
        f"{machine.host_cores} cores, and it fills them."
    )
    evidence += f" It is throttled {percent(min(throttled, 1))} of the time." if throttled > 0.01 else ""
    widen = "Widen the affinity: taskset, --cpus-per-task or sched_setaffinity."
    # If the job has no more workers than it was given cores, the limit is probably meant. Then `cpu_saturated` leads.
    weight = 1 if max(facts.workers, short.threads) > cores or cores <= 1 else -1
    where, advice = ("cgroup", "Raise the container's CPU limit.") if by_quota else ("affinity", widen)
    yield Claim(where, evidence, advice, facts.gain(machine.host_cores / cores), weight)


SAMPLE = '''\
"""All workers are pinned to one core."""

import os

from torch.utils.data import DataLoader, Dataset


class Computed(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return sum(number**2 % 11 for number in range(30_000))


def pin(worker):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def loader(pinned=True):
    """Cure: pinned=false."""
    return DataLoader(Computed(), batch_size=16, num_workers=2, worker_init_fn=pin if pinned else None)
'''

CAUSE = Cause("cpu_limited", Harm.WAIT_FOR_CAPACITY, rule, SAMPLE)
