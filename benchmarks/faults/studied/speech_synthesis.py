"""Each utterance's alignment prior is built with one frozen scipy distribution per spectrogram frame.

Cure: compute the whole beta-binomial matrix at once with torch.lgamma.
Report: NVIDIA-NeMo/Speech 4718.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import betabinom
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 4
STEP_SECONDS = 0.04


def write_corpus(folder):
    rng = np.random.default_rng(0)
    manifest = []
    for number in range(600):
        frames = int(rng.integers(50, 80))
        path = folder / f"utterance_{number}.npy"
        np.save(path, rng.standard_normal((frames, 80), dtype=np.float32))
        manifest.append((path, rng.integers(1, 70, frames // 4)))
    return manifest


def alignment_prior(phonemes, frames):
    rows = []
    for frame in range(1, frames + 1):
        distribution = betabinom(phonemes - 1, frame, frames + 1 - frame)  # at fault
        rows.append(distribution.pmf(np.arange(phonemes)))  # at fault
    return torch.from_numpy(np.stack(rows)).float()


def log_beta(a, b):
    return torch.lgamma(a) + torch.lgamma(b) - torch.lgamma(a + b)


def alignment_matrix(phonemes, frames):
    k = torch.arange(phonemes, dtype=torch.float64)
    rest = phonemes - 1 - k
    a = torch.arange(1, frames + 1, dtype=torch.float64)[:, None]
    b = frames + 1 - a
    return (log_beta(k + a, rest + b) - log_beta(a, b) - log_beta(k + 1, rest + 1)).exp().div(phonemes).float()


class Utterances(Dataset):
    def __init__(self, manifest, prior):
        self.manifest = manifest
        self.prior = prior

    def __len__(self):
        return len(self.manifest)

    def __getitem__(self, index):
        path, phonemes = self.manifest[index]
        mel = torch.from_numpy(np.load(path))
        return torch.tensor(phonemes), mel, self.prior(len(phonemes), len(mel))


def collate(items):
    phonemes, mels, priors = zip(*items, strict=True)
    phonemes, mels = pad_sequence(phonemes, batch_first=True), pad_sequence(mels, batch_first=True)
    padded = torch.zeros(len(items), mels.shape[1], phonemes.shape[1])
    for row, prior in zip(padded, priors, strict=True):
        row[: prior.shape[0], : prior.shape[1]] = prior
    return phonemes, mels, padded


def make_loader(folder, cured):
    dataset = Utterances(write_corpus(folder), alignment_matrix if cured else alignment_prior)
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
