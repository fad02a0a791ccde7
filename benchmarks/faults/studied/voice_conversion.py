"""Clips are cropped before the voice augmentation, which spins for a long time on a crop with no voice in it.

Cure: augment the whole utterance, then crop. (The report's Praat call hangs; a bounded search stands for it here.)
Report: dhchoi99/NANSY 5.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch.utils.data import DataLoader, Dataset

RATE, CROP, FRAME = 16000, 8000, 512


def find_period(wave):
    for _ in range(3000):  # at fault
        start = random.randrange(len(wave) - FRAME)
        frame = wave[start : start + FRAME]
        match = np.fft.irfft(np.abs(np.fft.rfft(frame, 2 * FRAME)) ** 2)  # at fault
        period = 40 + int(match[40:200].argmax())
        if match[period] > 0.5 * match[0]:
            return period
    return 100


def change_voice(wave):
    return wave + random.uniform(-0.5, 0.5) * np.roll(wave, find_period(wave) // 2)


def crop(wave):
    start = random.randrange(len(wave) - CROP)
    return wave[start : start + CROP]


class Voices(Dataset):
    def __init__(self, paths, cured):
        self.paths, self.cured = paths, cured

    def __len__(self):
        return 100 * len(self.paths)

    def __getitem__(self, index):
        wave, _ = soundfile.read(self.paths[index % len(self.paths)], dtype="float32")
        if self.cured:
            return torch.tensor(crop(change_voice(wave)))
        return torch.tensor(change_voice(crop(wave)))  # at fault


def train(loader, args):
    samples, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(0.02)  # the GPU step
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
        paths = [root / f"{number}.wav" for number in range(60)]
        for path in paths:
            wave = 0.3 * np.sin(2 * np.pi * rng.uniform(100, 250) * np.arange(3 * RATE) / RATE)
            wave[18000:29500] = 0  # a pause between phrases
            soundfile.write(path, wave + rng.normal(0, 0.005, len(wave)), RATE)
        dataset = Voices(paths, args.cured)
        loader = DataLoader(dataset, batch_size=8, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
