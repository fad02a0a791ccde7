"""Every usable core is busy."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.capacity import costliest_stage, shortage
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.model.units import number, percent


def rule(facts: Evidence) -> Iterator[Claim]:
    if shortage(facts).of != "cores":
        return
    (where, share), others = costliest_stage(facts), facts.machine_cpu - facts.cpu
    evidence = "The one usable core is busy" if facts.cores <= 1 else f"All {number(facts.cores)} cores are busy"
    if others > 0.25 * facts.cores >= 0.25 * facts.machine.affinity:
        evidence += f", {others:.1f} of them with other processes"
    evidence += f", and {where} takes {percent(share)} of the loader's CPU time." if share else "."
    advice = f"Make {where} cheaper, or do it once ahead of training. Adding workers will not help."
    yield Claim(where, evidence, advice, facts.gain_without(share) if share else facts.gain(None))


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
