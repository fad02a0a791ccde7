"""To fetch interval number i, each sample reads the BED file from its first line up to line i.

Cure: fetch the line through linecache, which reads the file once.
Report: kipoi/kipoi 220; kipoi/models 67.
"""

import argparse
import json
import linecache
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.03
INTERVALS = 60_000
GENOME = 2_000_000
WIDTH = 500


def make_data(folder, rng):
    np.save(folder / "chr1.npy", rng.integers(0, 4, GENOME, dtype=np.uint8))
    starts = np.sort(rng.integers(0, GENOME - WIDTH, INTERVALS))
    lines = [f"chr1\t{start}\t{start + WIDTH}\tpeak{n}\t{rng.random():.3f}\n" for n, start in enumerate(starts)]
    (folder / "peaks.bed").write_text("".join(lines))


class Peaks:
    def __init__(self, path, cured):
        self.path = str(path)
        self.cured = cured

    def __getitem__(self, index):
        if self.cured:
            return linecache.getline(self.path, index + 1).split()
        with open(self.path) as file:
            for number, line in enumerate(file):  # at fault
                if number == index:  # at fault
                    return line.split()
        raise IndexError(index)


class Enhancers(Dataset):
    def __init__(self, folder, cured):
        self.peaks = Peaks(folder / "peaks.bed", cured)
        self.genome = {"chr1": np.load(folder / "chr1.npy")}
        self.letters = np.eye(4, dtype=np.float32)

    def __len__(self):
        return INTERVALS

    def __getitem__(self, index):
        chromosome, start, end, _, score = self.peaks[index]
        return self.letters[self.genome[chromosome][int(start) : int(end)]], float(score)


def train(loader, seconds):
    samples = 0
    start = time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_SECONDS)
            samples += len(batch[0])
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
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_data(folder, np.random.default_rng(0))
        dataset = Enhancers(folder, args.cured)
        loader = DataLoader(dataset, batch_size=64, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
