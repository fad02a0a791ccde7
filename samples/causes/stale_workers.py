"""The loop edits a dataset whose workers persist. It takes a job to see this: the manual says how to run it."""

import sys
import time

from torch.utils.data import DataLoader, Dataset


class Crops(Dataset):
    def __init__(self):
        self.size = 64

    def __len__(self):
        return 320

    def __getitem__(self, index):
        return index, self.size


def loader(persistent=True):
    return DataLoader(Crops(), batch_size=16, shuffle=True, num_workers=2, persistent_workers=persistent)


# dltui run -- python THIS_FILE [cured]
if __name__ == "__main__":
    train_loader = loader(persistent=not sys.argv[1:])
    for epoch in range(5):
        train_loader.dataset.size = 64 + 32 * epoch
        for _batch in train_loader:
            time.sleep(0.05)
