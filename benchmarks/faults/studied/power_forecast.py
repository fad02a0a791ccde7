"""Only the training loader has workers; validation prepares its batches in the main process while the GPU waits.

Cure: give the validation loader workers too.
Report: awslabs/gluonts 1928.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler

METERS = 960
HOURS = 2000
CONTEXT = 168
HORIZON = 24
LAGS = (1, 2, 24, 48, 168)
BATCH_SIZE = 32
BATCHES_PER_EPOCH = 12
STEP_S = 0.06
EVAL_STEP_S = 0.035


def write_readings(folder):
    rng = np.random.default_rng(0)
    daily = 2 + np.sin(np.arange(HOURS, dtype=np.float32) * np.float32(2 * np.pi / 24))
    readings = daily + rng.random((METERS, HOURS), dtype=np.float32)
    readings[rng.random(readings.shape, dtype=np.float32) < 0.02] = np.nan
    np.save(Path(folder) / "readings.npy", readings)


class Windows(Dataset):
    def __init__(self, folder, training):
        self.readings = np.load(Path(folder) / "readings.npy")
        self.first_hour = pd.Timestamp("2022-01-01")
        self.training = training

    def __len__(self):
        return len(self.readings)

    def __getitem__(self, meter):
        length = max(LAGS) + CONTEXT + HORIZON
        begin = int(torch.randint(HOURS - HORIZON - length, ())) if self.training else HOURS - length
        hours = pd.date_range(self.first_hour + pd.Timedelta(hours=begin), periods=length, freq="h")
        load = pd.Series(self.readings[meter, begin : begin + length], index=hours)
        observed = load.notna()
        load = load.ffill().fillna(0)
        load = load / load.iloc[:-HORIZON].mean()
        columns = [load.shift(lag) for lag in LAGS]
        columns += [observed, hours.hour / 23, hours.day_of_week / 6, hours.day_of_year / 365]
        features = np.stack([np.asarray(column, dtype=np.float32) for column in columns], axis=1)
        return {"features": torch.from_numpy(features[max(LAGS) :]), "target": torch.tensor(load.to_numpy()[-HORIZON:])}


def make_loaders(folder, cured):
    history = Windows(folder, training=True)
    sampler = RandomSampler(history, num_samples=BATCHES_PER_EPOCH * BATCH_SIZE)
    training = DataLoader(history, batch_size=BATCH_SIZE, sampler=sampler, num_workers=2, persistent_workers=True)
    options = {"num_workers": 2, "persistent_workers": True} if cured else {}  # at fault
    validation = DataLoader(Windows(folder, training=False), batch_size=BATCH_SIZE, **options)  # at fault
    return training, validation


def fit(training, validation, seconds):
    samples = 0
    start = time.perf_counter()
    while True:
        for loader, step_s in ((training, STEP_S), (validation, EVAL_STEP_S)):
            for batch in loader:
                time.sleep(step_s)
                samples += len(batch["target"])
                elapsed = time.perf_counter() - start
                if elapsed >= seconds:
                    return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_readings(folder)
        rate = fit(*make_loaders(folder, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
