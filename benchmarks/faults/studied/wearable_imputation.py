"""The HDF5 file holds hundreds of samples per chunk, so each shuffled read unpacks a whole large chunk.

Cure: write the file with one sample per chunk.
Report: AshleyLab/OpenMHC 16.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.05
DAYS, MINUTES, CHANNELS = 800, 1440, 19


def make_data(root, cured):
    rng = np.random.default_rng(0)
    block = np.zeros((200, MINUTES, CHANNELS), dtype=np.float32)
    block[:, ::30] = rng.integers(0, 9, block[:, ::30].shape)
    rows = 1 if cured else 200  # at fault
    with h5py.File(root / "train.h5", "w") as file:
        days = file.create_dataset(
            "X",
            (DAYS, MINUTES, CHANNELS),
            "f4",
            chunks=(rows, MINUTES, CHANNELS),
            compression="gzip",
            compression_opts=1,
        )
        for first in range(0, DAYS, len(block)):
            days[first : first + len(block)] = block


class Days(Dataset):
    def __init__(self, path):
        self.path, self.file = path, None

    def __len__(self):
        return DAYS

    def __getitem__(self, index):
        if self.file is None:
            self.file = h5py.File(self.path)
        values = self.file["X"][index]  # at fault
        return values, values != 0


def make_loader(root):
    return DataLoader(Days(root / "train.h5"), batch_size=8, shuffle=True, num_workers=2, persistent_workers=True)


def train(loader, seconds):
    seen, start = 0, time.perf_counter()
    while True:
        for batch in loader:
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
        make_data(root, args.cured)
        rate = train(make_loader(root), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
