"""A worker waits for an answer that never comes."""

import threading

from torch.utils.data import DataLoader, Dataset


class Hanging(Dataset):
    def __init__(self, timeout):
        self.timeout = timeout

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        if index == 300:
            threading.Event().wait(0.05 if self.timeout else None)
        return index


def loader(timeout=False, step_ms=30.0):
    """Cure: timeout=true."""
    return DataLoader(Hanging(timeout), batch_size=8, num_workers=2)
