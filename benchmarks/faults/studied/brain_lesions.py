"""The patch queue is refilled only once it is empty, so loading volumes and training take turns and never overlap.

Cure: stream the patches, taking one volume at a time from the worker as the training consumes them.
Report: TorchIO-project/torchio 393.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from scipy import ndimage
from torch.utils.data import DataLoader, Dataset, IterableDataset

SUBJECTS, SHAPE, PATCH = 8, (128, 128, 96), 32
PATCHES_PER_VOLUME = 4
QUEUE_LENGTH = 128
MIXING_LENGTH = 8
BATCH_SIZE = 4
STEP_SECONDS = 0.08


def make_data(root):
    rng = np.random.default_rng(0)
    for subject in range(SUBJECTS):
        scan = rng.integers(200, 700, SHAPE, dtype=np.int16)
        nib.save(nib.Nifti1Image(scan, np.eye(4)), root / f"subject_{subject:02d}.nii.gz")


class Subjects(Dataset):
    def __init__(self, root):
        self.paths = sorted(root.iterdir()) * 250

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        scan = nib.load(self.paths[index]).get_fdata(dtype=np.float32)
        scan = ndimage.gaussian_filter(scan, random.uniform(0.5, 1.0))
        scan = (scan - scan.mean()) / scan.std()
        patches = []
        for _ in range(PATCHES_PER_VOLUME):
            x, y, z = (random.randrange(side - PATCH) for side in SHAPE)
            patches.append(scan[x : x + PATCH, y : y + PATCH, z : z + PATCH])
        return torch.from_numpy(np.ascontiguousarray(np.stack(patches)))


class PatchQueue(Dataset):
    def __init__(self, volumes):
        self.volumes = volumes
        self.source = iter(())
        self.patches = []

    def __len__(self):
        return len(self.volumes) * PATCHES_PER_VOLUME

    def next_volume(self):
        volume = next(self.source, None)
        if volume is None:
            self.source = iter(self.volumes)
            volume = next(self.source)
        return volume

    def __getitem__(self, index):
        if not self.patches:  # at fault
            while len(self.patches) < QUEUE_LENGTH:  # at fault
                self.patches.extend(self.next_volume())  # at fault
            random.shuffle(self.patches)
        return self.patches.pop()


class PatchStream(IterableDataset):
    def __init__(self, volumes):
        self.volumes = volumes

    def __iter__(self):
        patches = []
        for volume in self.volumes:
            patches.extend(volume)
            random.shuffle(patches)
            while len(patches) > MIXING_LENGTH:
                yield patches.pop()
        yield from patches


def make_loader(root, cured):
    volumes = DataLoader(Subjects(root), batch_size=None, shuffle=True, num_workers=1)
    return DataLoader(PatchStream(volumes) if cured else PatchQueue(volumes), batch_size=BATCH_SIZE)


def train(loader, seconds):
    samples, start = 0, time.perf_counter()
    while True:
        for patches in loader:
            time.sleep(STEP_SECONDS)
            samples += len(patches)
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
