"""The recordings are stored at 48 kHz and the model wants 22.05 kHz, so every clip is resampled each time that it is
loaded.

Cure: resample the files once, before the training.
Report: mozilla/TTS 405.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy import signal
from scipy.io import wavfile
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.04
CLIPS = 16
UTTERANCES = 8_000
RATE = 22_050
SEGMENT = 8_192
FILTER = signal.firwin(20_481, 1 / 320, window=("kaiser", 14.0)).astype(np.float32)


def make_data(folder, rng):
    moments = np.arange(8 * 48_000, dtype=np.float32) / 48_000
    for number in range(CLIPS):
        voice = 6_000 * np.sin(2 * np.pi * float(rng.uniform(90, 260)) * moments)
        voice += rng.integers(-300, 300, len(voice), dtype=np.int16)
        wavfile.write(folder / f"{number}.wav", 48_000, voice.astype(np.int16))


def load_clip(path):
    rate, sound = wavfile.read(path)
    sound = sound.astype(np.float32) / 32_768
    if rate != RATE:
        sound = signal.resample_poly(sound, RATE, rate, window=FILTER)  # at fault
    return sound


class Utterances(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return UTTERANCES

    def __getitem__(self, index):
        sound = load_clip(self.paths[index % CLIPS])
        start = int(torch.randint(len(sound) - SEGMENT, ()))
        return sound[start : start + SEGMENT], index % CLIPS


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
        paths = sorted(folder.glob("*.wav"))
        if args.cured:
            for path in paths:
                wavfile.write(path, RATE, (load_clip(path) * 32_768).astype(np.int16))
        dataset = Utterances(paths)
        loader = DataLoader(dataset, batch_size=16, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
