"""A sampler searches all labels for every batch."""

import random

from torch.utils.data import DataLoader

LABELS = [index % 100 for index in range(400_000)]


class OneClassAtATime:
    def __init__(self, search_once):
        self.members = {label: range(label, len(LABELS), 100) for label in range(100)} if search_once else {}

    def __iter__(self):
        while True:
            label = random.randrange(100)
            members = self.members.get(label) or [index for index, own in enumerate(LABELS) if own == label]
            yield random.sample(members, 16)


def loader(search_once=False, step_ms=10.0):
    """Cure: search_once=true."""
    return DataLoader(LABELS, batch_sampler=OneClassAtATime(search_once), num_workers=1)
