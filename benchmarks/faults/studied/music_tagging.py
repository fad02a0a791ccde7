"""The workers decode a whole MP3 track for every short excerpt that they take from it.

Cure: decode the tracks once, keep the raw audio as .npy files, and take the excerpts from those.
Report: MTG/mtg-jamendo-dataset 19.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 12
STEP_SECONDS = 0.04
RATE = 16000
EXCERPT = 2 * RATE
TRACKS = 120


def write_tracks(folder, suffix):
    """Record two pieces, and fill the catalogue with copies of them."""
    rng = np.random.default_rng(0)
    paths = [folder / f"track_{number}{suffix}" for number in range(TRACKS)]
    for path in paths[:2]:
        notes = np.repeat(220 * 2 ** (rng.integers(0, 24, 160) / 12), RATE // 4)
        audio = 0.4 * np.sin(2 * np.pi * np.cumsum(notes) / RATE) + rng.normal(0, 0.05, len(notes))
        soundfile.write(path.with_suffix(".mp3"), audio, RATE)
        if suffix == ".npy":
            np.save(path, soundfile.read(path.with_suffix(".mp3"), dtype="int16")[0])
    for number in range(2, TRACKS):
        shutil.copyfile(paths[number % 2], paths[number])
    return paths


class Excerpts(Dataset):
    def __init__(self, paths, per_track=20):
        self.paths = paths
        self.per_track = per_track
        self.tags = (torch.rand(len(paths), 50) < 0.1).float()

    def __len__(self):
        return len(self.paths) * self.per_track

    def read(self, path):
        if path.suffix == ".npy":
            return np.load(path, mmap_mode="r")
        return soundfile.read(path, dtype="int16")[0]  # at fault

    def __getitem__(self, index):
        track = index // self.per_track
        audio = self.read(self.paths[track])
        start = int(torch.randint(len(audio) - EXCERPT, ()))
        excerpt = np.array(audio[start : start + EXCERPT], dtype=np.float32) / 32768
        return torch.from_numpy(excerpt), self.tags[track]


def make_loader(folder, cured):
    dataset = Excerpts(write_tracks(folder, ".npy" if cured else ".mp3"))
    return DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True)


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
