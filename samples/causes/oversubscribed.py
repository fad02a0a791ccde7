"""Every worker runs a thread pool far larger than the machine."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

from torch.utils.data import DataLoader, Dataset

FAR_TOO_MANY = 8 * os.cpu_count()
CHUNKS = [bytes(1 << 18)] * (2 * FAR_TOO_MANY)


class Hashed(Dataset):
    def __init__(self, threads):
        self.threads, self.pool = threads, None

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        self.pool = self.pool or ThreadPoolExecutor(max(1, self.threads))
        return len(list(self.pool.map(hashlib.sha512, CHUNKS)))


def loader(threads=FAR_TOO_MANY):
    """Cure: threads=1."""
    return DataLoader(Hashed(threads), batch_size=4, num_workers=2)
