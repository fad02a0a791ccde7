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
