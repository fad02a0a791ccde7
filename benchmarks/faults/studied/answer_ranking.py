"""Each worker walks through all the batches of an iterable dataset, so an epoch trains on every batch twice.

Cure: give each worker its own share of the batches.
Report: NTMC-Community/MatchZoo-py 150.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

BATCH_SIZE = 32
STEP_SECONDS = 0.04
PAIRS = 3200


def write_pairs(path):
    rng = np.random.default_rng(0)
    np.savez(
        path,
        questions=rng.integers(1, 30000, (PAIRS, 16)),
        answers=rng.integers(1, 30000, (PAIRS, 80)),
        labels=rng.integers(0, 2, PAIRS),
    )


class QuestionAnswerPairs(IterableDataset):
    def __init__(self, path, cured):
        with np.load(path) as pack:
            self.columns = [torch.from_numpy(pack[name]) for name in ("questions", "answers", "labels")]
        self.cured = cured
        self.epoch = 0

    def __iter__(self):
        self.epoch += 1
        order = torch.randperm(PAIRS, generator=torch.Generator().manual_seed(self.epoch))
        batches = order.split(BATCH_SIZE)
        if self.cured and (worker := get_worker_info()):
            batches = batches[worker.id :: worker.num_workers]
        for rows in batches:  # at fault
            yield [column[rows] for column in self.columns]


def make_loader(folder, cured):
    path = folder / "pairs.npz"
    write_pairs(path)
    return DataLoader(QuestionAnswerPairs(path, cured), batch_size=None, num_workers=2, persistent_workers=True)


def train(loader, seconds):
    samples, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_SECONDS)
            samples += len(batch[0])
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rate = train(make_loader(Path(folder), args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
