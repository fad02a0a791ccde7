"""WeightedRandomSampler gets one weight for each class and not for each clip, so it only ever
draws the first two clips.

Cure: Give each clip the weight of its class.
Kind: an epoch that covers only part of the dataset
Line: 44
Report: deep-voice/soundbay 49.
"""

import argparse
import time

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler


class Hydrophone(Dataset):
    def __init__(self, count=240):
        rng = np.random.default_rng(12)
        self.metadata = pd.DataFrame(
            {"begin": np.arange(count) * 1200, "label": (np.arange(count) % 5 == 1).astype(int)}
        )
        tone = np.sin(np.arange(count * 1200) * 0.6) * np.repeat(self.metadata["label"].to_numpy(), 1200)
        self.audio = torch.from_numpy(tone + rng.normal(0, 1, len(tone))).float()
        self.window = torch.hann_window(64)

    def __len__(self):
        return len(self.metadata)

    def __getitem__(self, index):
        row = self.metadata.iloc[index]
        begin = row["begin"] + np.random.randint(176)
        spectrum = torch.stft(self.audio[begin : begin + 1024], 64, 32, window=self.window, return_complex=True)
        return spectrum.abs().log1p()[None], int(row["label"])


def build_loader(cured):
    clips = Hydrophone()
    labels = clips.metadata["label"].to_numpy()
    by_class = 1 / np.bincount(labels)
    weights = by_class[labels] if cured else by_class
    return DataLoader(clips, batch_size=16, sampler=WeightedRandomSampler(weights, len(clips)))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    loader = build_loader(args.cured)
    model = nn.Sequential(nn.Conv2d(1, 6, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(1536, 2))
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    end, epoch = time.monotonic() + args.seconds, 0
    while time.monotonic() < end:
        for spectra, labels in loader:
            loss = nn.functional.cross_entropy(model(spectra), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        epoch += 1
    print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
