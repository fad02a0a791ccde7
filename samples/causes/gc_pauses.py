"""Workers run a full garbage collection for every batch."""

import gc

from torch.utils.data import DataLoader, Dataset


class Tidy(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        if index % 16 == 0:
            gc.collect()
        return index


def freeze(worker):
    gc.freeze()


def loader(frozen=False, step_ms=10.0):
    """Cure: frozen=true."""
    return DataLoader(Tidy(), batch_size=16, shuffle=True, num_workers=1, worker_init_fn=freeze if frozen else None)
