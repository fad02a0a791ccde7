"""A new iterator is made for every step. It takes a job to see this: the manual says how to run it."""

import sys
import time

from torch.utils.data import DataLoader


def loader():
    return DataLoader(range(50_000), batch_size=32, shuffle=True, num_workers=2)


def train(cured=False, steps=100, step_s=0.03):
    train_loader = loader()
    batches = iter(train_loader) if cured else None
    for _ in range(steps):
        next(batches or iter(train_loader))
        time.sleep(step_s)


# dltui run -- python THIS_FILE [cured]
if __name__ == "__main__":
    train(cured=len(sys.argv) > 1)
