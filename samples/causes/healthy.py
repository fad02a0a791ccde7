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
