"""Workers wait for slow storage."""

import time

from torch.utils.data import DataLoader, Dataset


class Remote(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.01)  # a request to an object store
        return index


def loader():
    """Cure: raise workers, well past the number of cores."""
    return DataLoader(Remote(), batch_size=8, num_workers=2)
