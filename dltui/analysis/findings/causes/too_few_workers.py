"""The loading computes, and cores are idle."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.model.units import percent, plural


def rule(facts: Evidence) -> Iterator[Claim]:
    if (short := shortage(facts)).of == "workers":
        evidence = (
            f"Loading is CPU work, but only {facts.cpu:.1f} of {plural(facts.cores, 'core')} are in use, and the "
            f"consumer waits {percent(facts.wait)} of the time."
        )
        gain = facts.gain(facts.cores / facts.cpu if facts.cpu else None)
        yield Claim(short.where, evidence, short.more_workers, gain)


SAMPLE = '''\
"""One worker computes while other cores idle."""

from torch.utils.data import DataLoader, Dataset


class Computed(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return sum(number * number % 7 for number in range(40_000))


def loader():
    """Cure: raise workers."""
    return DataLoader(Computed(), batch_size=16, num_workers=1)
'''

CAUSE = Cause("too_few_workers", Harm.WAIT_FOR_CAPACITY, rule, SAMPLE)
