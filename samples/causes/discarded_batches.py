"""To resume, the loop loads batches and skips them. It takes a job to see this: the manual says how to run it."""

import sys
import time

from torch.utils.data import DataLoader, Dataset

REACHED = 300


class Slow(Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        time.sleep(0.02)
        return index


def loader(first=0):
    return DataLoader(Slow(), sampler=range(first, 400), num_workers=2)


# dltui run -- python THIS_FILE [cured]
if __name__ == "__main__":
    first = REACHED if sys.argv[1:] else 0
    for step, _batch in enumerate(loader(first), first):
        if step < REACHED:
            continue
        time.sleep(0.03)
