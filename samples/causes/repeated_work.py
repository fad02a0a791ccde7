"""Each sample computes the same table of weights again."""

import numpy as np
from torch.utils.data import DataLoader, Dataset


def weights():
    return np.sort(np.sin(np.arange(200_000.0)))


class Weighted(Dataset):
    def __init__(self, keep):
        self.weights = weights() if keep else None

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        table = weights() if self.weights is None else self.weights
        return table[index]


def loader(keep=False, step_ms=5.0):
    """Cure: keep=true."""
    return DataLoader(Weighted(keep), batch_size=8, shuffle=True)
