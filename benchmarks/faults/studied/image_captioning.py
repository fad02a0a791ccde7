"""A wrapper runs the garbage collector after every batch, walking every object the worker inherited.

Cure: freeze the inherited objects when the worker starts, so that collections skip them.
Report: NVIDIA/Megatron-Energon 40.
"""

import argparse
import gc
import json
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, default_collate

STEP_S = 0.03
BATCH = 8


def make_data(root):
    rng = np.random.default_rng(0)
    for number in range(64):
        Image.fromarray(rng.integers(0, 255, (64, 64, 3), dtype=np.uint8)).save(root / f"{number}.jpg")
    rows = rng.integers(0, 250, (80_000, 12)).tolist()
    records = [{"image": f"{i % 64}.jpg", "tokens": row} for i, row in enumerate(rows)]
    (root / "captions.json").write_text(json.dumps(records))


class Captions(IterableDataset):
    def __init__(self, root):
        self.root = root
        self.records = json.loads((root / "captions.json").read_text())

    def sample(self):
        record = random.choice(self.records)
        return np.array(Image.open(self.root / record["image"])), np.array(record["tokens"])

    def __iter__(self):
        while True:
            yield default_collate([self.sample() for _ in range(BATCH)])


class Pipeline(IterableDataset):
    def __init__(self, source, cured):
        self.source, self.cured = source, cured

    def __iter__(self):
        if self.cured:
            gc.freeze()
        for batch in self.source:
            yield batch
            gc.collect()  # at fault


def make_loader(root, cured):
    return DataLoader(Pipeline(Captions(root), cured), batch_size=None, num_workers=2)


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
