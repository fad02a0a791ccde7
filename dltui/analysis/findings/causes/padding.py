"""Most of what the model is given is padding."""

from __future__ import annotations

from collections.abc import Iterator

from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.model.units import percent

_PAST_THE_LONGEST, _MOSTLY_PADDING = 0.3, 0.65
_LEAST_BATCHES = 3
_AFTER_GROUPING = 0.85


def rule(facts: Evidence) -> Iterator[Claim]:
    count = facts.totals.count
    if not (slots := count("tokens.slots")) or count("contents.batches") < _LEAST_BATCHES or facts.presence < 0.25:
        return
    padded, past_longest = 1 - count("tokens.real") / slots, 1 - count("tokens.needed") / slots
    evidence = f"{percent(padded)} of the tokens in a batch are padding"
    if past_longest >= _PAST_THE_LONGEST:
        evidence += f", and {percent(past_longest)} lie beyond its longest row."
        advice, saved = (
            "Pad each batch only to its longest row (padding='longest', DataCollatorWithPadding).",
            past_longest,
        )
    elif padded >= _MOSTLY_PADDING:
        evidence += ": a few long rows set each batch's width."
        advice, saved = (
            "Batch rows of like length together (group_by_length), or pack them.",
            1 - (1 - padded) / _AFTER_GROUPING,
        )
    else:
        return
    evidence += " The gain assumes that a step takes longer for each token."
    cure = tuple(Change(step_share_removed=saved * part) for part in (0.3, 0.9, 1))
    yield Claim(
        "padding",
        evidence,
        advice,
        facts.job_gain(1 / (1 - saved)),
        line=facts.site("pads", "collates", "made"),
        cure=cure,
    )


SAMPLE = '''\
"""Short sentences are padded to the model's full length."""

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

SENTENCES = [torch.randint(1, 30_000, (30 + index % 30,)) for index in range(5000)]


def to_longest(sentences):
    return pad_sequence(sentences, batch_first=True)


def to_full_length(sentences):
    rows = to_longest(sentences)
    return torch.nn.functional.pad(rows, (0, 512 - rows.shape[1]))


def loader(longest=False, step_ms=30.0):
    """Cure: longest=true."""
    return DataLoader(SENTENCES, batch_size=32, shuffle=True, collate_fn=to_longest if longest else to_full_length)
'''

CAUSE = Cause("padding", Harm.SLOWS_THE_STEP, rule, SAMPLE)
