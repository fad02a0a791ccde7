"""Putting samples together into a batch takes the time."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.model.units import duration, percent


def rule(facts: Evidence) -> Iterator[Claim]:
    collate = facts.stage("collate")
    if collate.calls and facts.wall:
        share, each = min(1.0, collate.wall_ns / facts.wall), duration(collate.wall_ns / collate.calls)
        evidence = f"Collating takes {each} a batch, {percent(share)} of the loading."
        advice = "Give it less to copy, such as uint8, or vectorise your own collate_fn."
        yield Claim("collate", evidence, advice, facts.gain_without(share), share * min(1.0, 2 * facts.worker_load))


SAMPLE = '''\
"""A collate function pads element by element."""

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

SENTENCES = [torch.arange(50 + index % 150) for index in range(2000)]


def pad_slowly(sentences):
    batch = torch.zeros(len(sentences), max(map(len, sentences)))
    for row, sentence in enumerate(sentences):
        for column, token in enumerate(sentence):
            batch[row, column] = token
    return batch


def pad_at_once(sentences):
    return pad_sequence(sentences, batch_first=True)


def loader(vectorised=False):
    """Cure: vectorised=true."""
    collate = pad_at_once if vectorised else pad_slowly
    return DataLoader(SENTENCES, batch_size=32, num_workers=1, persistent_workers=True, collate_fn=collate)
'''

CAUSE = Cause("slow_collate", Harm.WAIT_FOR_ONE_STAGE, rule, SAMPLE)
