"""Each sample deep-copies a whole cached volume and its labels, only to cut a small patch from them.

Cure: leave the copy out, since the random transforms do not write to the cached arrays (copy_cache=False).
Report: Project-MONAI/MONAI 3000 (cured by 3001; also Project-MONAI/tutorials 409).
"""

import argparse
import copy
import json
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.025
SCANS = 3
SHAPE = (160, 288, 288)
PATCH = 64


def make_data(root):
    rng = np.random.default_rng(0)
    for i in range(SCANS):
        label = np.zeros(SHAPE, dtype=np.uint8)
        label[50:110, 90 + 10 * i : 190, 100:200] = 1
        np.save(root / f"image_{i}.npy", rng.integers(-200, 300, SHAPE, dtype=np.int16))
        np.save(root / f"label_{i}.npy", label)


def prepare(root, i):
    image = np.load(root / f"image_{i}.npy").clip(-57, 164).astype(np.float32)
    return {"image": (image + 57) / 221, "label": np.load(root / f"label_{i}.npy"), "spacing": [2.0, 1.5, 1.5]}


def augment(scan):
    corner = [random.randrange(side - PATCH) for side in SHAPE]
    window = tuple(slice(start, start + PATCH) for start in corner)
    image = scan["image"][window] + random.uniform(-0.1, 0.1)
    return torch.from_numpy(image)[None], torch.from_numpy(scan["label"][window].copy())[None]


class Abdomens(Dataset):
    def __init__(self, root, cured):
        self.scans = [prepare(root, i) for i in range(SCANS)]
        self.cured = cured

    def __len__(self):
        return 4000

    def __getitem__(self, index):
        scan = self.scans[index % len(self.scans)]
        if not self.cured:
            scan = copy.deepcopy(scan)  # at fault
        return augment(scan)


def train(loader, seconds):
    samples = 0
    start = time.perf_counter()
    while True:
        for inputs, _targets in loader:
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
        root = Path(folder)
        make_data(root)
        dataset = Abdomens(root, args.cured)
        loader = DataLoader(dataset, batch_size=8, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
