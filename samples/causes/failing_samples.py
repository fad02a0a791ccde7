"""One file of many is corrupt."""

from torch.utils.data import DataLoader, Dataset


class Records(Dataset):
    def __init__(self, skip_corrupt):
        self.paths = [f"records/{index}.json" for index in range(5000) if not (skip_corrupt and index == 666)]

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        if "/666." in self.paths[index]:
            raise ValueError("the record has no label")
        return index


def loader(skip_corrupt=False, step_ms=30.0):
    """Cure: skip_corrupt=true."""
    return DataLoader(Records(skip_corrupt), batch_size=16, num_workers=1)
