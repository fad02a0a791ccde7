"""A pitch tracker runs on every recording each time that it is drawn, and finds the same contour in every epoch.

Cure: keep each recording's contour on disk and read it back (here the cache is filled before training).
Report: facebookresearch/speech-resynthesis 4.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 8
STEP_SECONDS = 0.04
RATE = 16000
WINDOW, HOP = 320, 160
LAGS = np.arange(40, 240)


def write_recordings(folder):
    rng = np.random.default_rng(0)
    paths = [folder / f"recording_{number}.wav" for number in range(80)]
    for path in paths:
        pitch = np.linspace(*rng.uniform(90, 260, 2), RATE)
        audio = 0.4 * np.sin(2 * np.pi * np.cumsum(pitch) / RATE) + rng.normal(0, 0.02, RATE)
        soundfile.write(path, audio, RATE)
    return paths


def track_pitch(audio):
    """Score every period in every frame by normalized correlation, then follow the best smooth path."""
    jump = np.abs(np.log(LAGS[:, None] / LAGS))
    cost, links = np.zeros(len(LAGS)), []
    for frame in sliding_window_view(audio, WINDOW + LAGS[-1])[::HOP]:
        head, shifted = frame[:WINDOW], sliding_window_view(frame, WINDOW)[LAGS[0] :]
        energy = np.einsum("ij,ij->i", shifted, shifted) * np.square(head).sum()
        score = np.einsum("ij,j->i", shifted, head) / np.sqrt(energy + 1e-9)
        routes = cost + jump
        links.append(routes.argmin(axis=1))
        cost = routes.min(axis=1) - score + LAGS / 4000
    path = [cost.argmin()]
    for link in links[:0:-1]:
        path.append(link[path[-1]])
    return (RATE / LAGS[path[::-1]]).astype(np.float32)


class PitchContours(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        path = self.paths[index]
        if path.suffix == ".npy":
            contour = np.load(path)
        else:
            audio, _ = soundfile.read(path)
            contour = track_pitch(audio)  # at fault
        return torch.from_numpy(contour).log(), index % 10


def make_loader(folder, cured):
    paths = write_recordings(folder)
    if cured:
        for path in paths:
            np.save(path.with_suffix(".npy"), track_pitch(soundfile.read(path)[0]))
        paths = [path.with_suffix(".npy") for path in paths]
    return DataLoader(PitchContours(paths), BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True)


def train(loader, seconds):
    samples, start = 0, time.perf_counter()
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
    with tempfile.TemporaryDirectory() as folder:
        rate = train(make_loader(Path(folder), args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
