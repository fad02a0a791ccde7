"""Speed perturbation uses rates with a tiny common divisor, so it designs a huge resampling filter per clip.

Cure: draw whole percentages (90, 100, 110), which keep the filter small, and cache the filters.
Report: gfdb/wav2aug 5.
"""

import argparse
import functools
import json
import math
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
from scipy import signal
from torch.utils.data import DataLoader, Dataset

RATE = 16000


def lowpass(up, down):
    widest = max(up, down)
    return signal.firwin(20 * widest + 1, 1 / widest, window=("kaiser", 5.0))  # at fault


class Commands(Dataset):
    def __init__(self, paths, cured):
        self.paths, self.cured = paths, cured
        self.design = functools.lru_cache(lowpass) if cured else lowpass

    def __len__(self):
        return 100 * len(self.paths)

    def change_speed(self, wave):
        if self.cured:
            target = RATE * random.choice([90, 100, 110]) // 100
        else:
            target = int(RATE / random.choice([0.9, 1.0, 1.1]))  # at fault
        if target == RATE:
            return wave
        common = math.gcd(target, RATE)
        up, down = target // common, RATE // common
        return signal.resample_poly(wave, up, down, window=self.design(up, down))  # at fault

    def __getitem__(self, index):
        wave, _ = soundfile.read(self.paths[index % len(self.paths)])
        return torch.from_numpy(self.change_speed(wave)[:RATE].astype(np.float32))


def train(loader, args):
    samples, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(0.018)  # the GPU step
            samples += len(batch)
            elapsed = time.perf_counter() - start
            if elapsed >= args.seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        paths = [root / f"{number}.wav" for number in range(100)]
        for path in paths:
            soundfile.write(path, rng.normal(0, 0.1, 18000), RATE)
        dataset = Commands(paths, args.cured)
        loader = DataLoader(dataset, batch_size=4, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
