"""The random crop lists the foreground and background voxels of a cached volume anew for every sample.

Cure: list them once per volume and cache the lists with it.
Report: Project-MONAI/MONAI 892.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.03
SHAPE, PATCH = (224, 224, 160), 32


def make_data(root):
    rng = np.random.default_rng(0)
    for case in range(2):
        label = np.zeros(SHAPE, dtype=np.uint8)
        label[60:110, 80:130, 40 + case : 90] = 1
        nib.save(nib.Nifti1Image(rng.integers(0, 3, SHAPE, dtype=np.uint8), np.eye(4)), root / f"image{case}.nii")
        nib.save(nib.Nifti1Image(label, np.eye(4)), root / f"label{case}.nii")


def regions(image, label):
    organ = label.ravel() > 0  # at fault
    return np.flatnonzero(organ), np.flatnonzero(~organ & (image.ravel() > 0))  # at fault


class Scans(Dataset):
    def __init__(self, root, cured):
        self.cases = [
            [np.ascontiguousarray(nib.load(root / f"{kind}{case}.nii").dataobj) for kind in ("image", "label")]
            for case in range(2)
        ]
        self.known = [regions(*case) for case in self.cases] if cured else None

    def __len__(self):
        return 20_000

    def __getitem__(self, index):
        image, label = self.cases[index % 2]
        if self.known:
            choices = self.known[index % 2]
        else:
            choices = regions(image, label)  # at fault
        centre = np.unravel_index(random.choice(random.choice(choices)), SHAPE)
        corner = np.clip(np.array(centre) - PATCH // 2, 0, np.array(SHAPE) - PATCH)
        box = tuple(slice(low, low + PATCH) for low in corner)
        return image[box].astype(np.float32), label[box].copy()


def make_loader(root, cured):
    return DataLoader(Scans(root, cured), batch_size=6, shuffle=True, num_workers=1)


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
        make_data(root)
        rate = train(make_loader(root, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
