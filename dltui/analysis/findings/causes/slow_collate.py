"""Putting samples together into a batch takes the time."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis import activities
from dltui.analysis.findings.cause import Cause, Claim, Harm, faster
from dltui.analysis.findings.cures import cure_for, line_of
from dltui.analysis.findings.evidence import Evidence
from dltui.model.stack_samples import COLLATE
from dltui.model.units import duration, percent


def rule(facts: Evidence) -> Iterator[Claim]:
    collate, part = facts.stage("collate"), next((each for each in facts.parts if each.name == COLLATE), None)
    if not (collate.calls and facts.wall and part):
        return
    share, each = min(1.0, collate.wall_ns / facts.wall), duration(collate.wall_ns / collate.calls)
    evidence = f"Collating takes {each} a batch, {percent(part.share)} of the loading."
    cure, line = cure_for(facts, part), line_of(facts, part)
    if cure.is_known and part.activity is not activities.TO_FLOAT:
        advice, changes = cure.advice, cure.changes
    elif not facts.trial.traits.get("default_collate") and not (facts.sends_float_images and part.line is None):
        advice, changes = (
            "Vectorise your collate_fn, with torch.stack or pad_sequence in place of loops.",
            faster(part, 3, 30),
        )
    elif facts.sends_float_images:
        advice, changes, line = activities.TO_FLOAT.cure, faster(part, 2.5, 6), facts.site("returns", "made")
    else:
        advice = (
            "Return a few tensors or arrays for each sample: Python lists and many small fields are slow to collate."
        )
        changes, line = faster(part, 2, 20), facts.site("returns", "made")
    yield Claim(
        COLLATE, evidence, advice, facts.gain_without(share), share * min(1.0, 2 * facts.worker_load), line, changes
    )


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
