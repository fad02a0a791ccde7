"""The loading computes, and cores are idle."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import more_workers, most_speed_up_from_cores, shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.cures import costliest, line_of
from dltui.analysis.findings.evidence import Evidence
from dltui.model.stack_samples import FETCH
from dltui.model.units import percent, plural


def rule(facts: Evidence) -> Iterator[Claim]:
    if (short := shortage(facts)).of != "workers":
        return
    pool, part = facts.pool, costliest(facts)
    whose = f"the job's {pool.ranks} ranks keep" if pool.ranks > 1 else "it keeps"
    evidence = (
        f"Loading is CPU work, but {whose} only {pool.cpu:.1f} of {plural(pool.cores, 'core')} busy, and "
        f"{facts.waits_in_words}."
    )
    evidence += f" {percent(part.share)} of the loading is {part.name}." if part and part.name != FETCH else ""
    advice, cure = more_workers(facts, short)
    where, gain = short.stage or (part.name if part else "the loader"), facts.gain(most_speed_up_from_cores(facts))
    yield Claim(where, evidence, advice, gain, 0, line_of(facts, part), cure)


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
