"""The loader has no workers, so large images are read and resized between steps while the GPU waits.

Cure: give the loader worker processes.
Report: huggingface/diffusers 714.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.18


def make_data(root):
    rng = np.random.default_rng(0)
    for number in range(16):
        pitch = Image.fromarray(rng.integers(0, 255, (90, 120, 3), dtype=np.uint8))
        pitch.resize((1200, 900)).save(root / f"{number}.jpg", quality=90)


class Pitches(Dataset):
    def __init__(self, root):
        self.paths = sorted(root.iterdir())

    def __len__(self):
        return 20_000

    def __getitem__(self, index):
        image = Image.open(self.paths[index % len(self.paths)]).convert("RGB").resize((64, 64), Image.BILINEAR)
        if random.random() < 0.5:
            image = image.transpose(Image.FLIP_LEFT_RIGHT)
        return np.asarray(image, dtype=np.float32) / 127.5 - 1


def make_loader(root, cured):
    return DataLoader(Pitches(root), batch_size=8, shuffle=True, num_workers=2 if cured else 0)  # at fault


def train(loader, seconds):
    seen, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_S)
            seen += len(batch)
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return seen / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root)
        rate = train(make_loader(root, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
