"""Each sample indexes its pandas row with a list of labels once for every band, and each such look-up builds an index
and a new Series.

Cure: turn the row into a dict once, and read the values from that.
Report: WorldCereal/presto-worldcereal 9 (and 2).
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.04
FIELDS = 10_000
MONTHS = 12
BANDS = ["blue", "green", "red", "edge1", "edge2", "edge3", "nir", "swir1", "swir2", "vv", "vh", "rain", "heat"]


def make_data(folder, rng):
    columns = {f"{band}_{month}": rng.random(FIELDS) * 10_000 for band in BANDS for month in range(MONTHS)}
    columns["crop"] = rng.integers(0, 9, FIELDS).astype(float)
    pd.DataFrame(columns).to_pickle(folder / "fields.pkl")


class Fields(Dataset):
    def __init__(self, folder, cured):
        self.frame = pd.read_pickle(folder / "fields.pkl")
        self.names = [[f"{band}_{month}" for month in range(MONTHS)] for band in BANDS]
        self.cured = cured

    def __len__(self):
        return len(self.frame)

    def __getitem__(self, index):
        row = self.frame.iloc[index]
        if self.cured:
            row = row.to_dict()
        season = np.empty((MONTHS, len(BANDS)), dtype=np.float32)
        for band, names in enumerate(self.names):
            if self.cured:
                season[:, band] = [row[name] for name in names]
            else:
                season[:, band] = row[names].to_numpy()  # at fault
        return season / 10_000, int(row["crop"])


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
        dataset = Fields(folder, args.cured)
        loader = DataLoader(dataset, batch_size=48, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
