"""The reverberation augmentation simulates a new room, and so computes a new impulse response, for every sample.

Cure: keep a pool of simulated rooms and play new signals through their impulse responses.
Report: LCAV/pyroomacoustics 152.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy import signal
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.04
RATE = 16_000
CHUNKS = 8_000
TAIL = 4_000
ORDER = 12


def make_data(folder, rng):
    np.save(folder / "meeting.npy", rng.standard_normal(120 * RATE, dtype=np.float32) * 0.1)


def room(rng):
    size = rng.uniform([3, 3, 2.4], [8, 6, 3.5])
    speaker, microphone = rng.uniform(0.1, 0.9, (2, 3)) * size
    images = np.mgrid[-ORDER : ORDER + 1, -ORDER : ORDER + 1, -ORDER : ORDER + 1].reshape(3, -1).T  # at fault
    places = images * size + np.where(images % 2, size - speaker, speaker)  # at fault
    metres = np.linalg.norm(places - microphone, axis=1)  # at fault
    gains = rng.uniform(0.7, 0.9) ** np.abs(images).sum(axis=1) / metres  # at fault
    delays = metres[:, None] / 343 * RATE + 8
    taps = delays.astype(int) + np.arange(-8, 9)  # at fault
    weights = gains[:, None] * np.sinc(taps - delays)  # at fault
    response = np.bincount(taps.ravel(), weights.ravel(), TAIL)[:TAIL]  # at fault
    return (response / np.abs(response).max()).astype(np.float32)


class Chunks(Dataset):
    def __init__(self, folder, cured):
        self.meeting = np.load(folder / "meeting.npy")
        self.rooms = [room(np.random.default_rng(seed)) for seed in range(32)] if cured else None

    def __len__(self):
        return CHUNKS

    def __getitem__(self, index):
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        start = rng.integers(len(self.meeting) - RATE)
        response = self.rooms[rng.integers(len(self.rooms))] if self.rooms else room(rng)  # at fault
        return signal.fftconvolve(self.meeting[start : start + RATE], response)[:RATE], index % 2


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
        dataset = Chunks(folder, args.cured)
        loader = DataLoader(dataset, batch_size=16, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
