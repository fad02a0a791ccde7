"""Every Sentinel-2 patch is assembled from twelve one-band TIFF files, which are opened and parsed at each visit.

Cure: convert the patches once to ready arrays in a single file and read those.
Report: kai-tub/ben-docs 6.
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

PATCHES, SIZE, CLASSES = 96, 60, 19
METRES = {"01": 60, "02": 10, "03": 10, "04": 10, "05": 20, "06": 20}
METRES |= {"07": 20, "08": 10, "8A": 20, "09": 60, "11": 20, "12": 20}
BATCH_SIZE = 48
STEP_SECONDS = 0.05


def to_grid(band):
    factor = SIZE // len(band)
    return band.repeat(factor, axis=0).repeat(factor, axis=1)


def make_data(root):
    rng = np.random.default_rng(0)
    stacks = []
    for patch in range(PATCHES):
        folder = root / f"patch_{patch:03d}"
        folder.mkdir()
        bands = []
        for name, metres in METRES.items():
            side = SIZE * 10 // metres
            band = rng.integers(0, 4000, (side, side), dtype=np.int16)
            tifffile.imwrite(folder / f"B{name}.tif", band, metadata=None)
            bands.append(to_grid(band))
        stacks.append(bands)
    np.save(root / "patches.npy", np.array(stacks))
    np.save(root / "labels.npy", rng.random((PATCHES, CLASSES)) < 0.15)


class SentinelPatches(Dataset):
    def __init__(self, root, archive):
        self.root = root
        self.archive = archive
        self.labels = np.load(root / "labels.npy")

    def __len__(self):
        return 250 * PATCHES

    def read_patch(self, patch):
        if self.archive is not None:
            return np.array(self.archive[patch])
        folder = self.root / f"patch_{patch:03d}"
        return np.stack([to_grid(tifffile.imread(folder / f"B{name}.tif")) for name in METRES])  # at fault

    def __getitem__(self, index):
        patch = index % PATCHES
        return torch.from_numpy(self.read_patch(patch)), torch.from_numpy(self.labels[patch])


def make_loader(root, cured):
    patches = SentinelPatches(root, np.load(root / "patches.npy", mmap_mode="r") if cured else None)
    return DataLoader(patches, batch_size=BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True)


def train(loader, seconds):
    samples, start = 0, time.perf_counter()
    while True:
        for images, _ in loader:
            time.sleep(STEP_SECONDS)
            samples += len(images)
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
