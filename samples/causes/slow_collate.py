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
