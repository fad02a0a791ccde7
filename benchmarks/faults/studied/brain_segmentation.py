"""The loader has no workers, so the training process reads each batch's volumes itself between steps.

Cure: give the DataLoader workers.
Report: TorchIO-project/torchio 941.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.08
SUBJECTS = 6


class Subjects(Dataset):
    def __init__(self, root):
        self.root = root

    def __len__(self):
        return 2000

    def __getitem__(self, index):
        number = index % SUBJECTS
        image = nibabel.load(self.root / f"t1_{number}.nii.gz").get_fdata(dtype=np.float32)
        labels = np.asarray(nibabel.load(self.root / f"seg_{number}.nii.gz").dataobj).copy()
        return torch.from_numpy((image - image.mean()) / image.std()), torch.from_numpy(labels)


def build_dataset(root, cured):
    rng = np.random.default_rng(0)
    for number in range(SUBJECTS):
        volume = rng.integers(0, 1000, (72, 72, 64), dtype=np.int16)
        nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), root / f"t1_{number}.nii.gz")
        nibabel.save(nibabel.Nifti1Image((volume > 900).astype(np.uint8), np.eye(4)), root / f"seg_{number}.nii.gz")
    return Subjects(root)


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
        workers = 2 if args.cured else 0  # at fault
        loader = DataLoader(dataset, batch_size=7, shuffle=True, num_workers=workers, persistent_workers=workers > 0)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
