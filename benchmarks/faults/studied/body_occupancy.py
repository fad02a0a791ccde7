"""Query points are drawn and tested against the mesh, inside or outside, anew for every sample.

Cure: label a large pool of points once for each mesh, keep it in a file, and draw a random subset of it.
Report: lingtengqiu/Open-PIFuhd 19.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import ConvexHull
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 8
STEP_SECONDS = 0.03
SUBJECTS, VIEWS = 6, 360
QUERIES, POOL = 2000, 16000


def label_points(vertices, planes, count):
    points = vertices[np.random.randint(len(vertices), size=count)] + np.random.normal(0, 0.05, (count, 3))
    inside = np.ones(count, dtype=bool)
    for group in np.array_split(planes, 40):
        inside &= (np.einsum("pk,fk->pf", points, group[:, :3]) + group[:, 3] <= 0).all(axis=1)  # at fault
    return np.column_stack([points, inside]).astype(np.float32)


class Scans(Dataset):
    def __init__(self, root, cured):
        self.root, self.cured = root, cured

    def __len__(self):
        return SUBJECTS * VIEWS

    def __getitem__(self, index):
        subject, view = divmod(index, VIEWS)
        if self.cured:
            rows = np.load(self.root / f"points_{subject}.npy")[np.random.randint(POOL, size=QUERIES)]
        else:
            with np.load(self.root / f"mesh_{subject}.npz") as mesh:
                rows = label_points(mesh["vertices"], mesh["planes"], QUERIES)  # at fault
        cos, sin = np.cos(np.radians(view)), np.sin(np.radians(view))
        camera = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]], dtype=np.float32)
        return torch.from_numpy(rows[:, :3] @ camera), torch.tensor(rows[:, 3])


def make_loader(root, cured):
    rng = np.random.default_rng(0)
    for subject in range(SUBJECTS):
        vertices = rng.normal(size=(500, 3))
        vertices *= [0.3, 0.9, 0.2] / np.linalg.norm(vertices, axis=1, keepdims=True)
        planes = ConvexHull(vertices).equations
        np.savez(root / f"mesh_{subject}.npz", vertices=vertices, planes=planes)
        if cured:
            np.save(root / f"points_{subject}.npy", label_points(vertices, planes, POOL))
    dataset = Scans(root, cured)
    return DataLoader(dataset, batch_size=BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True)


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
