"""A stream has one shard, and four workers."""

import time

from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Stream(IterableDataset):
    def __init__(self, shards):
        self.shards = shards

    def __iter__(self):
        info = get_worker_info()
        for shard in range(info.id, self.shards, info.num_workers) if info else range(self.shards):
            for row in range(100_000):
                time.sleep(0.003)
                yield shard * 100_000 + row


def loader(shards=1, step_ms=10.0):
    """Cure: shards=4."""
    return DataLoader(Stream(shards), batch_size=8, num_workers=4)
