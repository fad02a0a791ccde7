"""The loader fetches the thousands of short series of a batch one index at a time, then stacks them again.

Cure: take each batch from the in-memory tensors with one indexing operation.
Report: Nixtla/neuralforecast 30.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 4096
STEP_SECONDS = 0.03
METERS, HISTORY, HORIZON = 4096 * 40, 24, 6


class Meters(Dataset):
    def __init__(self, path):
        self.readings = torch.from_numpy(np.load(path))
        self.observed = self.readings > 0.02

    def __len__(self):
        return len(self.readings)

    def __getitem__(self, index):
        series, observed = self.readings[index], self.observed[index]  # at fault
        return series[..., :HISTORY], {"future": series[..., HISTORY:], "observed": observed}  # at fault


class Batches:
    def __len__(self):
        return METERS // BATCH_SIZE

    def __iter__(self):
        return iter(torch.randperm(METERS).split(BATCH_SIZE))


def make_loader(root, cured):
    np.save(root / "readings.npy", np.random.default_rng(0).random((METERS, HISTORY + HORIZON), dtype=np.float32))
    dataset = Meters(root / "readings.npy")
    if cured:
        return DataLoader(dataset, batch_size=None, sampler=Batches())
    return DataLoader(dataset, batch_size=BATCH_SIZE, shuffle=True)  # at fault


def train(loader, seconds):
    samples, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        for inputs, _targets in loader:
            time.sleep(STEP_SECONDS)
            samples += len(inputs)
            if time.perf_counter() - start >= seconds:
                break
    return samples / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        rate = train(make_loader(Path(folder), args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
