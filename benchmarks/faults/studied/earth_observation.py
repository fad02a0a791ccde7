"""The dataset is so small that an epoch lasts a few steps, and the workers are started again for each.

Cure: chain many shuffled passes over the data into one epoch of the loader.
Report: allenai/olmoearth_pretrain 295.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

STEP_S = 0.03
TILES = 24


def make_data(root):
    rng = np.random.default_rng(0)
    for number in range(TILES):
        np.save(root / f"{number}.npy", rng.integers(0, 10_000, (12, 32, 32), dtype=np.uint16))


class Tiles(IterableDataset):
    def __init__(self, root, rounds):
        self.root, self.rounds = root, rounds

    def __iter__(self):
        worker = get_worker_info()
        numbers = list(range(worker.id, TILES, worker.num_workers))
        for _ in range(self.rounds):
            random.shuffle(numbers)
            for number in numbers:
                bands = np.load(self.root / f"{number}.npy").astype(np.float32) / 10_000
                yield bands, np.random.random((4, 4)) < 0.5


def make_loader(root, cured):
    rounds = 1000 if cured else 1  # at fault
    return DataLoader(Tiles(root, rounds), batch_size=12, num_workers=2)  # at fault


def train(loader, seconds):
    seen, start = 0, time.perf_counter()
    while True:
        for batch in loader:  # at fault
            time.sleep(STEP_S)
            seen += len(batch[0])
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return seen / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root)
        rate = train(make_loader(root, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
