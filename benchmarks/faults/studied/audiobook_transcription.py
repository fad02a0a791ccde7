"""Tempo and gain are changed by an outside program, started once per utterance (sox in the report, ffmpeg here).

Cure: do the augmentation with numpy in the worker.
Report: SeanNaren/deepspeech.pytorch 383.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 2
STEP_SECONDS = 0.04
RATE = 16000


def write_corpus(folder):
    rng = np.random.default_rng(0)
    manifest = []
    for number in range(400):
        path = folder / f"sentence_{number}.wav"
        soundfile.write(path, rng.integers(-3000, 3000, rng.integers(2 * RATE, 3 * RATE), dtype=np.int16), RATE)
        manifest.append((path, rng.integers(1, 29, 40)))
    return manifest


def load_with_effects(path, tempo, gain):
    with tempfile.NamedTemporaryFile(suffix=".wav", dir=path.parent) as output:
        effects = f"atempo={tempo:.3f},volume={gain:.2f}dB"
        command = ["ffmpeg", "-nostdin", "-v", "error", "-y", "-i", path, "-af", effects, output.name]
        subprocess.run(command, check=True)  # at fault
        return soundfile.read(output.name, dtype="float32")[0]


def load_perturbed(path, tempo, gain):
    audio = soundfile.read(path, dtype="float32")[0]
    stretched = np.interp(np.arange(0, len(audio), tempo), np.arange(len(audio)), audio)
    return (stretched * 10 ** (gain / 20)).astype(np.float32)


class Sentences(Dataset):
    def __init__(self, manifest, load):
        self.manifest = manifest
        self.load = load
        self.window = torch.hamming_window(320)

    def __len__(self):
        return len(self.manifest)

    def __getitem__(self, index):
        path, transcript = self.manifest[index]
        audio = self.load(path, tempo=random.uniform(0.85, 1.15), gain=random.uniform(-6, 8))
        spectrum = torch.stft(torch.from_numpy(audio), 320, 160, window=self.window, return_complex=True)
        return spectrum.abs().log1p().T, torch.tensor(transcript)


def collate(items):
    return [pad_sequence(field, batch_first=True) for field in zip(*items, strict=True)]


def make_loader(folder, cured):
    dataset = Sentences(write_corpus(folder), load_perturbed if cured else load_with_effects)
    return DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=2, collate_fn=collate, persistent_workers=True)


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
