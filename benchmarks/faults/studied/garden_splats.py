"""The same few large PNG views are decoded again for every step, more slowly than the short steps consume them.

Cure: decode each view once and serve them from memory with no workers.
Report: nerfstudio-project/gsplat 1058.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, RandomSampler

VIEWS, WIDTH, HEIGHT = 12, 1600, 1040
ITERATIONS = 30_000
STEP_SECONDS = 0.01


def make_data(root):
    rng = np.random.default_rng(0)
    scene = Image.fromarray(rng.integers(0, 240, (40, 60, 3), dtype=np.uint8)).resize((WIDTH, HEIGHT))
    pixels = np.array(scene) // 2 + rng.integers(0, 16, (HEIGHT, WIDTH, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(root / "view_00.png", compress_level=1)
    for view in range(1, VIEWS):
        shutil.copy(root / "view_00.png", root / f"view_{view:02d}.png")
    np.save(root / "poses.npy", rng.normal(size=(VIEWS, 4, 4)).astype(np.float32))


def read_view(path):
    with Image.open(path) as image:
        return torch.from_numpy(np.array(image))  # at fault


class SceneViews(Dataset):
    def __init__(self, root, resident):
        self.paths = sorted(root.glob("*.png"))
        self.poses = torch.from_numpy(np.load(root / "poses.npy"))
        self.images = [read_view(path) for path in self.paths] if resident else None

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = self.images[index] if self.images else read_view(self.paths[index])  # at fault
        return image[None], self.poses[index][None]


def make_loader(root, cured):
    views = SceneViews(root, resident=cured)
    sampler = RandomSampler(views, num_samples=ITERATIONS)
    return DataLoader(views, batch_size=None, sampler=sampler, num_workers=0 if cured else 2)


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
