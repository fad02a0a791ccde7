"""A shuffle buffer far smaller than the data."""

import random

from torch.utils.data import DataLoader, IterableDataset


class Buffered(IterableDataset):
    def __init__(self, size):
        self.size = size

    def __iter__(self):
        held = []
        for index in range(20_000):
            held.append({"index": index})
            if len(held) >= self.size:
                yield held.pop(random.randrange(len(held)))
        yield from random.sample(held, len(held))


def loader(buffer_size=16, step_ms=20.0):
    """Cure: buffer_size=20000."""
    return DataLoader(Buffered(buffer_size), batch_size=32)
