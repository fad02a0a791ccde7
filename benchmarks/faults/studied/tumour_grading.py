"""The whole slide level is decoded for every patch that is cut from it.

Cure: decode the level once and cut the patches from the array in memory.
Report: Project-MONAI/MONAI 6513.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.08
SIDE, PATCH = 1536, 96


class SlidingPatches(Dataset):
    def __init__(self, path, cured):
        self.path = path
        self.level = tifffile.imread(path, maxworkers=1) if cured else None
        self.corners = [(y, x) for y in range(0, SIDE - PATCH, 24) for x in range(0, SIDE - PATCH, 24)]

    def __len__(self):
        return len(self.corners)

    def __getitem__(self, index):
        level = self.level
        if level is None:
            level = tifffile.imread(self.path, maxworkers=1)  # at fault
        y, x = self.corners[index]
        return torch.from_numpy(level[y : y + PATCH, x : x + PATCH].copy()), index % 4


def build_dataset(root, cured):
    pixels = np.random.default_rng(0).integers(160, 192, (SIDE, SIDE, 3), dtype=np.uint8)
    tifffile.imwrite(root / "biopsy.tif", pixels, tile=(256, 256), compression="zlib", compressionargs={"level": 1})
    return SlidingPatches(root / "biopsy.tif", cured)


def train(loader, seconds):
    samples, start = 0, None
    while True:
        for inputs, _ in loader:
            if start is None:
                start = time.perf_counter()
            time.sleep(STEP_SECONDS)
            samples += len(inputs)
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        dataset = build_dataset(Path(folder), args.cured)
        loader = DataLoader(dataset, batch_size=6, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
