"""The negative sampler, written for batches, is called for one triple at a time, so each triple pays for a dozen tiny
tensor operations.

Cure: have the dataset yield whole batches, and draw the negatives once for each batch.
Report: pykeen/pykeen 825 (cured by 817).
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, Dataset, RandomSampler

STEP_SECONDS = 0.02
ENTITIES = 40_000
TRIPLES = 140_000
NEGATIVES = 4
BATCH = 512


def make_data(folder, rng):
    np.save(folder / "triples.npy", rng.integers(0, [ENTITIES, 18, ENTITIES], (TRIPLES, 3)))


def corrupt(triples):
    negatives = triples.reshape(-1, 3).repeat_interleave(NEGATIVES, dim=0)  # at fault
    for side, column in enumerate((0, 2)):
        old = negatives[side::2, column]  # at fault
        new = torch.randint(ENTITIES - 1, old.shape)  # at fault
        negatives[side::2, column] = new + (new >= old)  # at fault
    return negatives.view(*triples.shape[:-1], NEGATIVES, 3)  # at fault


class Facts(Dataset):
    def __init__(self, folder):
        self.triples = torch.from_numpy(np.load(folder / "triples.npy"))

    def __len__(self):
        return len(self.triples)

    def __getitem__(self, index):
        positives = self.triples[index]
        return positives, corrupt(positives)  # at fault


def train(loader, seconds):
    samples = 0
    start = time.perf_counter()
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
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_data(folder, np.random.default_rng(0))
        dataset = Facts(folder)
        if args.cured:
            loader = DataLoader(dataset, batch_size=None, sampler=BatchSampler(RandomSampler(dataset), BATCH, False))
        else:
            loader = DataLoader(dataset, batch_size=BATCH, shuffle=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
