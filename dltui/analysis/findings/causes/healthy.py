"""The consumer hardly waits."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.stages import HARDLY_WAITS
from dltui.model.units import percent
from dltui.protocol.events import CONSUMER

_PLAIN_RECEIVE_NS = 3e6  # what taking any batch from a worker costs


def rule(facts: Evidence) -> Iterator[Claim]:
    totals = facts.totals
    unavoidable = min(facts.stage("receive").wall_ns, _PLAIN_RECEIVE_NS * totals.calls) / totals.ns
    if facts.wait - min(unavoidable, HARDLY_WAITS) < HARDLY_WAITS:
        waits = f"The consumer waits {percent(facts.wait)} of the time"
        waits += f", {percent(unavoidable)} just to receive batches." if facts.wait >= HARDLY_WAITS else "."
        yield Claim(CONSUMER, waits, "The loader is not the problem; look at the training step.")


SAMPLE = '''\
"""A loader that keeps up with its training step."""

import time

import torch
from torch.utils.data import DataLoader, Dataset


class Vectors(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.0005)
        return torch.randn(256), index % 10


def loader(step_ms=50.0):
    """Lower step_ms until the training step has to wait."""
    return DataLoader(Vectors(), batch_size=32, shuffle=True, num_workers=2, persistent_workers=True)
'''

CAUSE = Cause("healthy", Harm.NOTHING, rule, SAMPLE)
