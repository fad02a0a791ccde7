"""Every sample opens a file that nobody closes."""

import os

from torch.utils.data import DataLoader, Dataset


class Careless(Dataset):
    def __init__(self, close):
        self.close = close

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        descriptor = os.open(__file__, os.O_RDONLY)
        if self.close:
            os.close(descriptor)
        return index


def loader(close=False, step_ms=100.0):
    """Cure: close=true."""
    return DataLoader(Careless(close), batch_size=2, num_workers=1)
