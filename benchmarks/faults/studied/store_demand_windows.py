"""The same windows are cut, scaled and padded again in every epoch, by many small operations for each sample.

Cure: build and collate the batches once before training, and serve them from memory.
Report: sktime/pytorch-forecasting 1850.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 256
STEP_SECONDS = 0.025
STORES, DAYS, HISTORY, HORIZON = 64, 100, 48, 6


class Windows(Dataset):
    def __init__(self, table):
        self.values = torch.tensor(table[["sales", "price", "promotion"]].to_numpy(), dtype=torch.float32)
        self.index = pd.DataFrame(
            [
                (store * DAYS + max(0, day - HISTORY), store * DAYS + day)
                for store in range(STORES)
                for day in range(30, DAYS - HORIZON)
            ],
            columns=["first", "split"],
        )

    def __len__(self):
        return len(self.index)

    def __getitem__(self, index):
        entry = self.index.iloc[index]  # at fault
        first, split = int(entry["first"]), int(entry["split"])
        window = self.values[first : split + HORIZON].clone()  # at fault
        length = split - first
        centre, scale = window[:length, 0].mean(), window[:length, 0].std() + 1e-6  # at fault
        window[:, 0] = (window[:, 0] - centre) / scale  # at fault
        position = torch.arange(-length, HORIZON) / HISTORY  # at fault
        extras = torch.stack([position, centre.expand_as(position), scale.expand_as(position)], dim=1)  # at fault
        window = torch.cat([window, extras], dim=1)  # at fault
        return window[:length], window[length:, 0]


def collate(samples):
    past, future = zip(*samples, strict=True)
    return pad_sequence(past, batch_first=True), torch.stack(future)


def make_loader(root, cured):
    values = np.random.default_rng(0).gamma(2, size=(STORES * DAYS, 3))
    pd.DataFrame(values, columns=["sales", "price", "promotion"]).to_csv(root / "sales.csv", index=False)
    dataset = Windows(pd.read_csv(root / "sales.csv"))
    loader = DataLoader(dataset, batch_size=BATCH_SIZE, shuffle=True, collate_fn=collate)  # at fault
    return DataLoader(list(loader), batch_size=None, shuffle=True) if cured else loader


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
