"""A resumed run gets back to its place by loading and throwing away every batch it has already seen.

Cure: advance the sampler's indices instead, before the loader starts.
Report: VBTI-development/onedl-mmengine 33.
"""

import argparse
import itertools
import json
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.08
SCENES, BATCH = 64, 4


def make_data(root):
    rng = np.random.default_rng(0)
    for number in range(SCENES):
        scene = Image.fromarray(rng.integers(0, 255, (32, 64, 3), dtype=np.uint8))
        scene.resize((640, 320)).save(root / f"{number}.jpg")
        scene.convert("L").resize((96, 96), Image.NEAREST).save(root / f"{number}.png")
    (root / "state.json").write_text(json.dumps({"iteration": 400}))


class Scenes(Dataset):
    def __init__(self, root):
        self.root = root

    def __len__(self):
        return SCENES

    def __getitem__(self, index):
        image = Image.open(self.root / f"{index}.jpg").resize((96, 96), Image.BILINEAR)
        return np.array(image), np.array(Image.open(self.root / f"{index}.png"))


def order():
    rng = random.Random(0)
    while True:
        yield from rng.sample(range(SCENES), SCENES)


def make_loader(root, cured):
    done = json.loads((root / "state.json").read_text())["iteration"]
    sampler = itertools.islice(order(), done * BATCH if cured else 0, None)
    batches = iter(DataLoader(Scenes(root), batch_size=BATCH, sampler=sampler, num_workers=2))
    if not cured:
        for _ in range(done):  # at fault
            next(batches)  # at fault
    yield from batches


def train(loader, seconds):
    seen, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_S)
            seen += len(batch[0])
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
