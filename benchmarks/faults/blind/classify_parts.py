"""The loader keeps a worker count that sufficed for slow CPU steps, so ordinary decoding and augmenting starve the GPU.

Cure: more workers and a prefetch_factor of 4 (the report raised its 2 workers; here, on two cores, 1 becomes 2).
Report: open-edge-platform/geti 5958.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

STEP_SECONDS = 0.066
BATCH_SIZE = 16
CLASSES = 8
PHOTOS = 64
EPOCH_SAMPLES = 8192


def make_photos(folder):
    rng = np.random.default_rng(0)
    records = []
    for number in range(PHOTOS):
        pixels = rng.integers(0, 256, (60, 80, 3), dtype=np.uint8)
        path = folder / f"{number:04d}.jpg"
        Image.fromarray(pixels).resize((640, 480), Image.Resampling.BICUBIC).save(path, quality=90)
        records.append((path, number % CLASSES))
    return records


class Parts(Dataset):
    def __init__(self, records):
        self.records = records
        self.transform = transforms.Compose(
            [
                transforms.RandomResizedCrop(224),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize((0.5, 0.5, 0.5), (0.25, 0.25, 0.25)),
            ]
        )

    def __len__(self):
        return EPOCH_SAMPLES

    def __getitem__(self, index):
        path, label = self.records[index % len(self.records)]
        with Image.open(path) as file:
            photo = file.convert("RGB")  # at fault
        return self.transform(photo), label  # at fault


def train(loader, seconds):
    samples = 0
    start = time.perf_counter()
    while True:
        for _photos, labels in loader:
            time.sleep(STEP_SECONDS)
            samples += len(labels)
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        loader = DataLoader(
            Parts(make_photos(Path(folder))),
            batch_size=BATCH_SIZE,
            shuffle=True,
            num_workers=2 if args.cured else 1,  # at fault
            prefetch_factor=4 if args.cured else 2,
            persistent_workers=True,
        )
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
