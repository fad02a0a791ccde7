"""Samples without a label, from the batches to the finding."""

from collections import UserDict

import pytest
import torch
from measurements import measured

from dltui.analysis.findings import findings_of
from dltui.engine.recording.labels import LabelTally
from dltui.probe.measure.empty_rows import look_at_labels

ROWS, WIDTH = 8, 32
INDICES = list(range(100, 100 + ROWS))


def finding_for(make, indices=INDICES, loader="train (Chats, train.py:3)"):
    torch.manual_seed(0)
    entry, tally = measured(wait=0.01), LabelTally()
    entry.trial.loader = loader
    for turn in range(12):
        if (look := look_at_labels(make(), indices, turn)) and (hazard := tally.take(look)):
            entry.trial.sample_faults[hazard["cause"]] = hazard["facts"]
    return findings_of(entry)[0]


def tokens():
    return torch.randint(1, 1000, (ROWS, WIDTH))


def chats(empty=ROWS, ignored=-100):
    ids = tokens()
    labels = ids.clone()
    labels[:, :-3] = ignored
    labels[ROWS - empty :] = ignored
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": labels}


def tagged(are_cut):
    ids, tags = tokens(), torch.randint(0, 5, (ROWS, WIDTH))
    tags[4:] = -100
    padded = slice(4) if are_cut else slice(None)
    ids[padded, 20:], tags[padded, 20:] = 0, -100
    return ids, tags


def masked_words():
    ids = tokens()
    is_masked = torch.rand(ROWS, WIDTH) < 0.03
    return {"input_ids": ids.masked_fill(is_masked, 4), "labels": ids.masked_fill(~is_masked, -100)}


def filled_up():
    batch = chats(empty=5)
    batch["input_ids"][3:5], batch["attention_mask"][5:] = 0, 0
    return batch


def classes(unlabelled):
    return torch.rand(ROWS, 4), torch.tensor([-100] * unlabelled + [3] * (ROWS - unlabelled))


FAULTY = {
    "a dictionary": chats,
    "a tuple": lambda: tuple(chats().values()),
    "an encoding": lambda: UserDict(chats()),
    "arrays": lambda: {name: each.numpy() for name, each in chats().items()},
    "after many fields": lambda: {**dict.fromkeys("abcdefghij", "text"), **chats()},
    "minus one": lambda: chats(ignored=-1),
    "half of them": lambda: chats(empty=4),
    "the longest were cut": lambda: tagged(are_cut=True),
    "classes": lambda: classes(ROWS),
    "masks": lambda: (torch.rand(ROWS, 3, 8, 8), torch.full((ROWS, 8, 8), 255)),
}
SOUND = {
    "short answers": lambda: chats(empty=0),
    "a few": lambda: chats(empty=1),
    "masked words": masked_words,
    "rows that fill up": filled_up,
    "unlabelled sentences": lambda: tagged(are_cut=False),
    "unlabelled images": lambda: classes(ROWS - 1),
    "another target": lambda: {"unused": chats()["labels"], **chats(empty=0)},
    "time first": lambda: {name: each.T for name, each in chats(empty=0).items()},
    "white images": lambda: torch.full((ROWS, 3, 8, 8), 255, dtype=torch.uint8),
    "an unused field": lambda: {"input_ids": tokens(), "entities": torch.full((ROWS, WIDTH), -1)},
    "an unused head": lambda: {"input_ids": tokens(), "tags": chats()["labels"], "label": torch.arange(ROWS)},
    "every pixel is valid": lambda: (torch.full((ROWS, 8, 8), 255), torch.randint(5, (ROWS, 8, 8))),
    "a regression": lambda: (tokens(), torch.full((ROWS, WIDTH), -1.0)),
    "signs": lambda: (tokens(), torch.where(torch.rand(ROWS, WIDTH) < 0.02, 1, -1)),
    "no group": lambda: (torch.rand(ROWS, 4), torch.full((ROWS,), -1)),
}


@pytest.mark.parametrize("name", FAULTY)
def test_empty_labels_lead(name):
    assert finding_for(FAULTY[name]).cause == "empty_labels"


@pytest.mark.parametrize("name", SOUND)
def test_labels_that_are_meant_to_be_ignored(name):
    assert finding_for(SOUND[name]).cause == "healthy"


def test_the_evidence_has_the_share_and_a_sample():
    evidence = finding_for(lambda: chats(empty=4)).evidence
    assert "batch['labels'] holds nothing but -100 in 50%" in evidence and "index 104" in evidence


def test_the_positions_of_one_sample_are_not_taken_for_samples():
    assert finding_for(lambda: {name: each[0] for name, each in chats(empty=0).items()}, indices=7).cause == "healthy"


def test_a_validation_needs_no_labels():
    assert finding_for(chats, loader="val (Chats, train.py:3)").cause == "healthy"


def test_later_batches_with_labels_withdraw_the_finding():
    batches = iter([chats(), chats(), *({"input_ids": tokens(), "labels": tokens()} for _ in range(10))])
    assert finding_for(lambda: next(batches)).cause == "healthy"
