"""Each pass counts its batches with len(list(loader)), which samples every batch once only to discard it.

Cure: ask the loader for its length with len(loader).
Report: awslabs/graphstorm 532.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

PAPERS = 200_000
FANOUTS = (15, 15, 15)
BATCH_SIZE = 256
LABELLED = 24 * BATCH_SIZE
STEP_S = 0.045


def write_graph(folder):
    rng = np.random.default_rng(0)
    degrees = rng.integers(5, 40, PAPERS)
    np.savez(
        Path(folder) / "citations.npz",
        starts=np.concatenate([[0], degrees.cumsum()]),
        cited=rng.integers(0, PAPERS, degrees.sum(), dtype=np.int32),
        topics=rng.integers(0, 40, PAPERS),
    )


class NeighbourSampler:
    def __init__(self, folder):
        with np.load(Path(folder) / "citations.npz") as arrays:
            self.starts, self.cited, self.topics = arrays["starts"], arrays["cited"], arrays["topics"]
        self.degrees = np.diff(self.starts)

    def __call__(self, seeds):
        frontier = np.array(seeds)
        blocks = []
        for fanout in FANOUTS:
            draws = torch.rand(len(frontier), fanout).numpy()
            picks = self.starts[frontier, None] + (draws * self.degrees[frontier, None]).astype(np.int64)
            frontier, local = np.unique(self.cited[picks.ravel()], return_inverse=True)
            blocks.append(torch.from_numpy(local.astype(np.int32).reshape(-1, fanout)))
        return {"inputs": torch.from_numpy(frontier), "blocks": blocks, "topic": torch.from_numpy(self.topics[seeds])}


def make_loader(folder):
    sampler = NeighbourSampler(folder)
    return DataLoader(
        range(LABELLED), batch_size=BATCH_SIZE, shuffle=True, num_workers=1, collate_fn=sampler, persistent_workers=True
    )


def train(loader, seconds, cured):
    samples = 0
    start = time.perf_counter()
    while True:
        steps = len(loader) if cured else len(list(loader))  # at fault
        batches = iter(loader)
        for _ in range(steps):
            batch = next(batches)
            time.sleep(STEP_S)
            samples += len(batch["topic"])
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_graph(folder)
        rate = train(make_loader(folder), args.seconds, args.cured)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
