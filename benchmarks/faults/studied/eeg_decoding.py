"""Each window's label and position are looked up through pandas row indexing, which outweighs the signal.

Cure: copy those columns to NumPy arrays when the dataset is built.
Report: braindecode/braindecode 89.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.03
WINDOWS = 6000


def make_data(root):
    rng = np.random.default_rng(0)
    np.save(root / "signals.npy", rng.standard_normal((WINDOWS, 8, 64), dtype=np.float32))
    number = np.arange(WINDOWS)
    table = {"subject": [f"S{i % 9}" for i in number], "target": rng.integers(0, 4, WINDOWS), "number": number % 4}
    table |= {"start": number % 4 * 64, "stop": number % 4 * 64 + 64}
    pd.DataFrame(table).to_csv(root / "events.csv", index=False)


class Trials(Dataset):
    def __init__(self, root, cured):
        self.signals = np.load(root / "signals.npy")
        self.events = pd.read_csv(root / "events.csv")
        self.cured = cured
        if cured:
            self.targets = self.events["target"].to_numpy()
            self.places = self.events[["number", "start", "stop"]].to_numpy().copy()

    def __len__(self):
        return len(self.signals)

    def __getitem__(self, index):
        if self.cured:
            target, place = self.targets[index], self.places[index]
        else:
            target = self.events.iloc[index]["target"]  # at fault
            place = self.events.iloc[index][["number", "start", "stop"]].to_numpy(dtype=np.int64)  # at fault
        return self.signals[index], target, place


def make_loader(root, cured):
    return DataLoader(Trials(root, cured), batch_size=128, shuffle=True)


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
