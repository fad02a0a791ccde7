"""The 3D signed distance map for the boundary loss is computed from the unchanging label at every visit.

Cure: compute the maps once before training, save them as .npy, and crop them along with the scan.
Report: LIVIAETS/boundary-loss 29.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch.utils.data import DataLoader, Dataset

CASES, SHAPE, PATCH = 8, (96, 96, 72), 48
SPACING = (1.0, 1.0, 1.5)
BATCH_SIZE = 2
STEP_SECONDS = 0.05


def make_data(root):
    rng = np.random.default_rng(0)
    x, y, z = np.indices(SHAPE)
    for case in range(CASES):
        cx, cy, cz = np.array(SHAPE) / 2 + rng.uniform(-6, 6, 3)
        label = (x - cx) ** 2 + (y - cy) ** 2 + 2 * (z - cz) ** 2 < rng.uniform(14, 22) ** 2
        np.save(root / f"scan_{case}.npy", rng.standard_normal(SHAPE, dtype=np.float32) + label)
        np.save(root / f"label_{case}.npy", label)


def signed_distance(label):
    outside = ndimage.distance_transform_edt(~label, sampling=SPACING)  # at fault
    inside = ndimage.distance_transform_edt(label, sampling=SPACING)  # at fault
    return (outside - inside).astype(np.float32)


class HeartScans(Dataset):
    def __init__(self, root, stored):
        self.root = root
        self.stored = stored

    def __len__(self):
        return 250 * CASES

    def __getitem__(self, index):
        case = index % CASES
        scan = np.load(self.root / f"scan_{case}.npy")
        label = np.load(self.root / f"label_{case}.npy")
        distance = np.load(self.root / f"distance_{case}.npy") if self.stored else signed_distance(label)  # at fault
        corner = [random.randrange(side - PATCH + 1) for side in SHAPE]
        window = tuple(slice(first, first + PATCH) for first in corner)
        return tuple(torch.from_numpy(volume[window].copy()) for volume in (scan, label, distance))


def make_loader(root, cured):
    if cured:
        for case in range(CASES):
            np.save(root / f"distance_{case}.npy", signed_distance(np.load(root / f"label_{case}.npy")))
    scans = HeartScans(root, stored=cured)
    return DataLoader(scans, batch_size=BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True)


def train(loader, seconds):
    samples, start = 0, time.perf_counter()
    while True:
        for scans, _, _ in loader:
            time.sleep(STEP_SECONDS)
            samples += len(scans)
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
        root = Path(folder)
        make_data(root)
        rate = train(make_loader(root, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
