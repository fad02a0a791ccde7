"""Every usable core is busy."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.cures import costliest, cure_for, line_of
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.model.units import percent, plural

_CROWDED_BY, _MOSTLY_DELAYED = 0.25, 0.35
_MOVE_AWAY = "Move the other processes away, or run the job where it has the cores to itself."
_ONLY_LOOK_BUSY = "That may help even so, as the training's threads spin while they wait for a batch."
_FIRST_WORKERS = 8


def rule(facts: Evidence) -> Iterator[Claim]:
    if shortage(facts).of != "cores":
        return
    pool, part = facts.pool, costliest(facts)
    is_crowded = min(pool.others, pool.cores - pool.cpu - pool.free) > _CROWDED_BY * pool.cores
    evidence = _who_fills_them(facts) + f", and other processes {pool.others:.1f}" * is_crowded + "."
    cure = cure_for(facts, part) if part and part.of_computing else None
    if cure:
        evidence += f" {percent(cure.part.of_computing)} of the loader's CPU time is {cure.part.name}."
    cheaper, line = cure.advice if cure else "Make the loading cheaper.", line_of(facts, cure.part if cure else None)
    if is_crowded and facts.delay > _MOSTLY_DELAYED * facts.wall and not (cure and cure.is_needless):
        evidence += f" The loading waits for a core {percent(facts.delay / facts.wall)} of its time."
        yield Claim(
            "other processes",
            evidence,
            f"{_MOVE_AWAY} {cheaper}",
            facts.gain(pool.cores / max(pool.cpu, 0.01)),
            line=line,
        )
        return
    advice, workers = f"{cheaper} {_MOVE_AWAY if is_crowded else 'Adding workers will not help.'}", None
    if facts.is_job and facts.trial.knobs.get("workers") == 0 and (share := int(pool.cores / pool.ranks)) >= 2:
        workers = Change(workers=min(share, _FIRST_WORKERS))
        advice = f"{facts.how_to_set('workers', min(share, _FIRST_WORKERS))} {_ONLY_LOOK_BUSY} {cheaper}"
    if cure:
        gain = facts.gain_without(cure.part.of_computing)
        yield Claim(cure.part.name, evidence, advice, gain, 0, line, cure.changes, worth_trying=workers)
    else:
        yield Claim("the loader", evidence, advice, facts.gain(None), line=line, worth_trying=workers)


def _who_fills_them(facts: Evidence) -> str:
    pool = facts.pool
    if pool.cores - pool.cpu > 1.5 * (facts.cores - facts.cpu) * pool.ranks + 1:
        return f"This rank keeps {min(facts.cpu, facts.cores):.1f} of its {plural(facts.cores, 'core')} busy"
    whose = (
        f"The job's {pool.ranks} ranks keep"
        if pool.ranks > 1
        else "The job keeps"
        if facts.is_job
        else "The trial keeps"
    )
    return f"{whose} {min(pool.cpu, pool.cores):.1f} of {plural(pool.cores, 'core')} busy"


SAMPLE = '''\
"""Every core is busy with one costly transform."""

import os

from PIL import Image, ImageFilter
from torch.utils.data import DataLoader, Dataset

import dltui


class Blurred(Dataset):
    def __init__(self, size):
        self.image = Image.effect_noise((size, size), 50)

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        with dltui.span("blur"):
            return self.image.filter(ImageFilter.GaussianBlur(4)).getpixel((0, 0))


def loader(size=512):
    """Cure: lower size, as resizing before the blur would. More workers change nothing."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return DataLoader(Blurred(size), batch_size=16, num_workers=min(cores, 256))
'''

CAUSE = Cause("cpu_saturated", Harm.WAIT_FOR_CAPACITY, rule, SAMPLE, named_however_small=True)
