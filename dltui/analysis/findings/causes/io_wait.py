"""The loading is mostly neither on a core nor waiting for one."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.model.units import number, percent, plural, size

_COLD_BYTES_PER_S = 1 << 18


def rule(facts: Evidence) -> Iterator[Claim]:
    if (short := shortage(facts)).of == "storage":
        evidence = f"Loading is off the CPU {percent(short.blocked_share)} of the time, mostly in {short.where}."
        gain = facts.gain(facts.cores / facts.cpu if facts.cpu > 0.05 else None)
        yield Claim(short.where, f"{evidence} {_what_it_waits_for(facts)}", short.more_workers, gain)


def _what_it_waits_for(facts: Evidence) -> str:
    from_disk, epochs = facts.disk_bytes / facts.totals.seconds, facts.trial.totals().epochs.count
    blocks, third = facts.trial.blocks, len(facts.trial.blocks) // 3
    early, late = (
        sum(samples for samples, _ in part) / max(sum(ns for _, ns in part), 1)
        for part in (blocks[:third], blocks[-third or 1 :])
    )
    if from_disk >= _COLD_BYTES_PER_S and not epochs:
        return f"The page cache is cold: {size(from_disk)}/s comes from disk, and a second epoch may be faster."
    if third >= 3 and late > 2 * early:
        return f"A cache started cold and is warming: the rate has risen {number(late / max(early, 1e-18))} times."
    if from_disk >= _COLD_BYTES_PER_S:
        return f"Storage is steadily slow: {size(from_disk)}/s still comes from disk after {plural(epochs, 'epoch')}."
    return "Storage is steadily slow, and it is not a local disk: a network, a lock or a sleep."


SAMPLE = '''\
"""Workers wait for slow storage."""

import time

from torch.utils.data import DataLoader, Dataset


class Remote(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.01)  # a request to an object store
        return index


def loader():
    """Cure: raise workers, well past the number of cores."""
    return DataLoader(Remote(), batch_size=8, num_workers=2)
'''

CAUSE = Cause("io_wait", Harm.WAIT_FOR_CAPACITY, rule, SAMPLE)
