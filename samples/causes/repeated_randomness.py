"""Every worker gets a copy of one generator, and so the same augmentation."""

import numpy as np
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Noisy(Dataset):
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return index + self.generator.normal(size=8)


def seed(worker):
    get_worker_info().dataset.generator = np.random.default_rng(get_worker_info().seed)


def loader(reseed=False, step_ms=30.0):
    """Cure: reseed=true."""
    return DataLoader(Noisy(), batch_size=16, num_workers=2, worker_init_fn=seed if reseed else None)
