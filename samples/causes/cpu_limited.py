"""All workers are pinned to one core."""

import os

from torch.utils.data import DataLoader, Dataset


class Computed(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return sum(number**2 % 11 for number in range(30_000))


def pin(worker):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def loader(pinned=True):
    """Cure: pinned=false."""
    return DataLoader(Computed(), batch_size=16, num_workers=2, worker_init_fn=pin if pinned else None)
