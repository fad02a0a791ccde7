"""Each sample copies all of its annotations, to change one field."""

import copy
import random

from torch.utils.data import DataLoader, Dataset


class Annotated(Dataset):
    def __init__(self, shallow):
        self.copy = dict if shallow else copy.deepcopy
        points = [{"x": at, "y": -at} for at in range(1000)]
        self.records = [{"label": index % 10, "points": points} for index in range(5000)]

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        record = self.copy(self.records[index])
        record["is_flipped"] = random.random() < 0.5
        return record["label"], record["is_flipped"]


def loader(shallow=False, step_ms=10.0):
    """Cure: shallow=true."""
    return DataLoader(Annotated(shallow), batch_size=16, shuffle=True)
