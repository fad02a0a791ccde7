"""A few huge files hold every batch behind them back."""

import time

from torch.utils.data import DataLoader, Dataset


class Uneven(Dataset):
    def __init__(self, drop_huge):
        self.paths = [f"scans/{index}{'-huge' * (index % 97 == 40)}.tif" for index in range(20_000)]
        self.paths = [path for path in self.paths if not (drop_huge and "huge" in path)]

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        time.sleep(0.3 if "huge" in self.paths[index] else 0.0005)
        return index


def loader(drop_huge=False, step_ms=10.0):
    """Cure: drop_huge=true. in_order=false helps too."""
    return DataLoader(Uneven(drop_huge), batch_size=8, num_workers=2)
