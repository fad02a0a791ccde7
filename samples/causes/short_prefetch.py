"""A stream pauses to fetch each shard, and little is loaded ahead."""

import itertools
import time

from torch.utils.data import DataLoader, IterableDataset


class Shards(IterableDataset):
    def __iter__(self):
        for row in itertools.count():
            if row % 80 == 0:
                time.sleep(0.15)  # fetching the next shard
            yield row


def loader(step_ms=20.0):
    """Cure: prefetch=8."""
    return DataLoader(Shards(), batch_size=8, num_workers=1)
