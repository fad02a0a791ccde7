"""A cache in each worker that never forgets."""

import time

from torch.utils.data import DataLoader, Dataset


class Cached(Dataset):
    def __init__(self, bounded):
        self.bounded, self.cache = bounded, {}

    def __len__(self):
        return 10_000_000

    def __getitem__(self, index):
        time.sleep(0.002)
        self.cache[index % 100 if self.bounded else index] = b"x" * 20_000
        return index


def loader(bounded=False, step_ms=25.0):
    """Cure: bounded=true."""
    return DataLoader(Cached(bounded), batch_size=8, num_workers=2)
