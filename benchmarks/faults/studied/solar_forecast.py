"""Each sample interpolates the whole weather map to five-minute steps and then keeps one small patch.

Cure: interpolate once, when the block of forecasts is loaded.
Report: openclimatefix-archives/predict_pv_yield 24.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader, IterableDataset

STEP_S = 0.04
HOURS, SIDE, PATCH = 4, 256, 8


def make_data(root):
    rng = np.random.default_rng(0)
    np.save(root / "weather.npy", rng.random((HOURS, 4, SIDE, SIDE), dtype=np.float32))


def align(field, moments):
    hour = moments // 12
    share = (moments % 12 / 12).astype(np.float32)[:, None, None, None]
    return field[hour] * (1 - share) + field[hour + 1] * share  # at fault


class Sites(IterableDataset):
    def __init__(self, root, cured):
        self.root, self.cured = root, cured

    def __iter__(self):
        field = np.load(self.root / "weather.npy")
        moments = np.arange((HOURS - 1) * 12)
        if self.cured:
            field = align(field, moments)
        while True:
            first = random.randrange(len(moments) - 18)
            if self.cured:
                maps = field[first : first + 18]
            else:
                maps = align(field, moments[first : first + 18])  # at fault
            y, x = random.randrange(SIDE - PATCH), random.randrange(SIDE - PATCH)
            yield maps[:, :, y : y + PATCH, x : x + PATCH].copy(), np.float32(random.random())


def make_loader(root, cured):
    return DataLoader(Sites(root, cured), batch_size=16, num_workers=2)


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
