"""The loader has no workers, so the training process itself decodes and shrinks each large photograph between steps.

Cure: give the DataLoader workers.
Report: YijinHuang/pytorch-DR 1.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.16
EYES = 30


def make_data(root):
    rng = np.random.default_rng(0)
    for i in range(EYES):
        fundus = Image.fromarray(rng.integers(20, 220, (24, 32, 3), dtype=np.uint8))
        fundus.resize((1536, 1152), Image.Resampling.BILINEAR).save(root / f"{i % 5}_{i:03d}.jpg", quality=90)


class FundusPhotos(Dataset):
    def __init__(self, root):
        self.paths = sorted(root.glob("*.jpg"))

    def __len__(self):
        return 4000

    def __getitem__(self, index):
        path = self.paths[index % len(self.paths)]
        with Image.open(path) as file:
            image = file.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)  # at fault
        if random.random() < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255, int(path.name[0])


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
        loader = DataLoader(FundusPhotos(root), batch_size=6, shuffle=True, num_workers=2 if args.cured else 0)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
