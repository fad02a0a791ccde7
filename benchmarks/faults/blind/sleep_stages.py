"""To read one EEG window, each sample selects it from the recording's container, which first deep-copies itself with
the notes on all its windows.

Cure: ask the container for the one window's data directly, with no selection and no copy.
Report: braindecode/braindecode 62.
"""

import argparse
import copy
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.03
WINDOWS = 1_500
CHANNELS = 4
LENGTH = 1_000


def make_data(folder, rng):
    rng.standard_normal((WINDOWS, CHANNELS, LENGTH), dtype=np.float32).tofile(folder / "night.dat")
    np.save(folder / "stages.npy", rng.integers(0, 5, WINDOWS))


class Recording:
    def __init__(self, path):
        self.path = str(path)
        self.channels = [{"name": f"EEG{number}", "place": np.zeros(12), "gain": 1.0} for number in range(CHANNELS)]
        self.onsets = np.arange(WINDOWS)
        self.notes = [[] for _ in range(WINDOWS)]

    def __getitem__(self, index):
        part = copy.deepcopy(self)  # at fault
        part.onsets = part.onsets[[index]]
        return part

    def read(self, item=0):
        size = CHANNELS * LENGTH
        values = np.fromfile(self.path, np.float32, size, offset=4 * size * int(self.onsets[item]))
        return values.reshape(CHANNELS, LENGTH)


class Night(Dataset):
    def __init__(self, folder, cured):
        self.recording = Recording(folder / "night.dat")
        self.stages = np.load(folder / "stages.npy")
        self.cured = cured

    def __len__(self):
        return WINDOWS

    def __getitem__(self, index):
        if self.cured:
            return self.recording.read(index), self.stages[index]
        return self.recording[index].read(), self.stages[index]  # at fault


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
        dataset = Night(folder, args.cured)
        loader = DataLoader(dataset, batch_size=60, shuffle=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
