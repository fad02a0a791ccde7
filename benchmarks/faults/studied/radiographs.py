"""Full-resolution radiographs are decoded and shrunk to 224 pixels on every visit.

Cure: cache downsized copies once and train from those.
Report: MLforHealth/ClinicalDG 2.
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

STEP_SECONDS = 0.08


class Radiographs(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return 4000

    def __getitem__(self, index):
        with Image.open(self.paths[index % len(self.paths)]) as image:
            pixels = np.array(image.resize((224, 224), Image.BILINEAR))  # at fault
        return torch.from_numpy(pixels)[None], index % 2


def build_dataset(root, cured):
    rng = np.random.default_rng(0)
    paths = [root / f"study{number}.jpg" for number in range(6)]
    for path in paths:
        film = Image.fromarray(rng.integers(0, 255, (640, 520), dtype=np.uint8)).resize((2500, 3050), Image.BILINEAR)
        film.save(path, quality=95)
        if cured:
            film.resize((224, 224), Image.BILINEAR).save(path.with_suffix(".png"))
    return Radiographs([path.with_suffix(".png") for path in paths] if cured else paths)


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
        loader = DataLoader(dataset, batch_size=6, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
