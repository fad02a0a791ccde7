"""The chain of transformations is lazy, so the calendar features of a whole series are worked out again each time that
one short window is cut from it.

Cure: make a list of the transformed series before the windows are drawn.
Report: time-series-foundation-models/lag-llama 51.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, IterableDataset

STEP_SECONDS = 0.03
METERS = 60
HOURS = 20_000
CONTEXT = 96
HORIZON = 24


def make_data(folder, rng):
    day = np.sin(np.arange(HOURS) * 2 * np.pi / 24)
    load = (3 + day + rng.normal(0, 0.3, (METERS, HOURS))).astype(np.float32)
    load[rng.random(load.shape) < 0.01] = np.nan
    np.save(folder / "load.npy", load)


def add_observed(entry):
    return {**entry, "observed": ~np.isnan(entry["target"]), "target": np.nan_to_num(entry["target"])}


def add_calendar(entry):
    hours = pd.period_range(entry["start"], periods=len(entry["target"]), freq="h")  # at fault
    parts = [hours.hour / 23, hours.day_of_week / 6, hours.day / 31, hours.day_of_year / 366]  # at fault
    return {**entry, "calendar": np.stack(parts, axis=1, dtype=np.float32)}


class Pipeline:
    def __init__(self, entries, steps):
        self.entries = entries
        self.steps = steps

    def __iter__(self):
        for entry in self.entries:
            for step in self.steps:
                entry = step(entry)
            yield entry


class Windows(IterableDataset):
    def __init__(self, series):
        self.series = series
        self.rng = np.random.default_rng(1)

    def __iter__(self):
        while True:
            for entry in self.series:
                now = self.rng.integers(CONTEXT, len(entry["target"]) - HORIZON)
                span = slice(now - CONTEXT, now + HORIZON)
                yield entry["target"][span], entry["observed"][span], entry["calendar"][span]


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
        meters = [
            {"start": f"{2010 + n % 8}-01-01", "target": row} for n, row in enumerate(np.load(folder / "load.npy"))
        ]
        series = Pipeline(meters, [add_observed, add_calendar])
        if args.cured:
            series = list(series)
        loader = DataLoader(Windows(series), batch_size=32)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
