"""A few huge files hold every batch behind them back."""

import time

from torch.utils.data import DataLoader, Dataset


class Uneven(Dataset):
    def __init__(self, drop_huge):
        self.paths = []
        for index in range(20_000):
            if index % 97 != 40:
                self.paths.append(f"scans/{index}.tif")
            elif not drop_huge:
                self.paths.append(f"scans/{index}-huge.tif")

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        time.sleep(0.3 if "huge" in self.paths[index] else 0.0005)
        return index


def loader(drop_huge=False, step_ms=10.0):
    """Cure: drop_huge=true. in_order=false helps too."""
    return DataLoader(Uneven(drop_huge), batch_size=8, num_workers=2)
