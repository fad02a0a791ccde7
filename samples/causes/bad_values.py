"""Blank samples are divided by their spread of zero."""

import torch
from torch.utils.data import DataLoader, Dataset


class Signals(Dataset):
    def __init__(self, epsilon):
        self.epsilon = epsilon

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        signal = torch.zeros(256) if index % 20 == 0 else torch.randn(256)
        return signal / (signal.std() + self.epsilon)


def loader(guarded=False, step_ms=30.0):
    """Cure: guarded=true."""
    return DataLoader(Signals(1e-6 if guarded else 0), batch_size=32, shuffle=True)
