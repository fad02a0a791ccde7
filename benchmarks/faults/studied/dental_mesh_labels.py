"""Every fetch draws a new patch of the mesh and builds its two dense adjacency matrices on the CPU.

Cure: draw the patches before training, store them in an HDF5 file, and read them from there.
Report: Tai-Hsien/MeshSegNet 14.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch
from scipy.spatial import distance_matrix
from torch.utils.data import DataLoader, Dataset, RandomSampler

BATCH_SIZE = 8
STEP_SECONDS = 0.03
SCANS, CELLS, PATCH = 48, 10000, 400


class Jaws(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with np.load(self.paths[index]) as scan:
            corners, labels = scan["corners"], scan["labels"]
        centres = corners.mean(axis=1)
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        features = np.hstack([corners.reshape(-1, 9), centres, normals])
        features = (features - features.mean(axis=0)) / features.std(axis=0)
        chosen = np.random.choice(CELLS, PATCH, replace=False)
        distances = distance_matrix(centres[chosen], centres[chosen])  # at fault
        links = np.stack([distances < 0.1, distances < 0.2])  # at fault
        links = (links / links.sum(axis=2, keepdims=True)).astype(np.float16)  # at fault
        return features[chosen], {"links": links, "labels": labels[chosen]}


class JawPatches(Dataset):
    def __init__(self, path):
        self.path, self.file = path, None

    def __len__(self):
        return SCANS

    def __getitem__(self, index):
        if self.file is None:
            self.file = h5py.File(self.path, "r")
        patch = self.file[str(index)]
        return patch["features"][:], {"links": patch["links"][:], "labels": patch["labels"][:]}


def make_loader(root, cured):
    rng = np.random.default_rng(0)
    paths = [root / f"jaw_{index}.npz" for index in range(SCANS)]
    for path in paths:
        np.savez(path, corners=rng.random((CELLS, 3, 3), dtype=np.float32), labels=rng.integers(0, 15, CELLS))
    dataset = Jaws(paths)
    if cured:
        with h5py.File(root / "patches.h5", "w") as file:
            for index in range(SCANS):
                features, extras = dataset[index]
                for key, value in {"features": features, **extras}.items():
                    file[f"{index}/{key}"] = value
        dataset = JawPatches(root / "patches.h5")
    sampler = RandomSampler(dataset, num_samples=SCANS * 100)
    return DataLoader(dataset, batch_size=BATCH_SIZE, sampler=sampler, num_workers=2, persistent_workers=True)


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
