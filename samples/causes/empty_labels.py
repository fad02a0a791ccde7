"""Each example is cut before its answer begins, so every label is -100."""

import torch
from torch.utils.data import DataLoader, Dataset


class Chats(Dataset):
    def __init__(self, length):
        self.length = length

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        tokens = torch.randint(1, 30_000, (192,))
        labels = tokens.clone()
        labels[:150] = -100  # The prompt is not learnt.
        return {"input_ids": tokens[: self.length], "labels": labels[: self.length]}


def loader(length=128, step_ms=30.0):
    """Cure: length=192."""
    return DataLoader(Chats(length), batch_size=16, shuffle=True)
