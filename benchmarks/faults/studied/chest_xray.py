"""The transform owns a RandomState that each worker inherits, so augmentations repeat across workers and epochs.

Cure: reseed the transform's own generator from the worker's seed in worker_init_fn. The speed does not change.
Report: Project-MONAI/MONAI 398.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, get_worker_info

STUDIES, SIZE, CROP = 960, 160, 128
BATCH_SIZE = 16
STEP_SECONDS = 0.06


def make_data(root):
    rng = np.random.default_rng(0)
    for study in range(STUDIES):
        film = Image.fromarray(rng.integers(0, 255, (10, 10), dtype=np.uint8)).resize((SIZE, SIZE))
        film.save(root / f"study_{study:04d}.jpg")


class RandomView:
    def __init__(self):
        self.state = np.random.RandomState()  # at fault

    def __call__(self, film):
        film = film.rotate(self.state.uniform(-20, 20), Image.Resampling.BILINEAR)
        left, top = self.state.randint(SIZE - CROP, size=2)
        pixels = np.asarray(film.crop((left, top, left + CROP, top + CROP)), np.float32) / 255
        return torch.from_numpy(pixels * self.state.uniform(0.8, 1.2))[None]


class Radiographs(Dataset):
    def __init__(self, root, transform):
        self.paths = sorted(root.iterdir())
        self.transform = transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index])), index % 2


def start_worker(_):
    worker = get_worker_info()
    worker.dataset.transform.state.seed(worker.seed % 2**32)


def make_loader(root, cured):
    return DataLoader(
        Radiographs(root, RandomView()),
        batch_size=BATCH_SIZE,
        shuffle=True,
        num_workers=2,
        worker_init_fn=start_worker if cured else None,  # at fault
    )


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
