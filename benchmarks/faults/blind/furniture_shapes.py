"""The dataset caches each parsed point cloud, but in a worker that ends with the epoch, so each epoch parses it again.

Cure: parse the text files once, before the worker starts.
Report: yanx27/Pointnet_Pointnet2_pytorch 43 (the cure is the --process_data option that 244 names).
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.05
SHAPES = 256
POINTS = 1024


def make_data(root):
    rng = np.random.default_rng(0)
    rows = [",".join(f"{value:.6f}" for value in row) for row in rng.uniform(-1, 1, (12000, 6)).tolist()]
    for i in range(SHAPES):
        (root / f"{i % 40:02d}_{i:04d}.txt").write_text("\n".join(rows[i * 5 : i * 5 + 10000]))


class Shapes(Dataset):
    def __init__(self, root, cured):
        self.paths = sorted(root.glob("*.txt"))
        self.clouds = {}
        if cured:
            for index in range(len(self.paths)):
                self.cloud(index)

    def __len__(self):
        return len(self.paths)

    def cloud(self, index):
        if index not in self.clouds:
            points = np.loadtxt(self.paths[index], delimiter=",", dtype=np.float32)  # at fault
            self.clouds[index] = points[:POINTS].copy()
        return self.clouds[index]

    def __getitem__(self, index):
        points = self.cloud(index).copy()
        points[:, :3] -= points[:, :3].mean(axis=0)
        points[:, :3] /= np.linalg.norm(points[:, :3], axis=1).max()
        return torch.from_numpy(points), int(self.paths[index].name[:2])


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
        loader = DataLoader(Shapes(root, args.cured), batch_size=16, shuffle=True, num_workers=1)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
