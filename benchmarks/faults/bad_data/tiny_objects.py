"""Colour normalisation writes into a slice of the loaded array, so with no workers each image is
normalised once more in every epoch.

Cure: Copy the image when it is selected.
Kind: samples that change on each visit because something works in place
Line: 23
Report: facebookresearch/pycls 21.
"""

import argparse
import time

import numpy as np
import torch
from torch import nn

MEAN = (125.0, 123.0, 114.0)
SPREAD = (63.0, 62.0, 67.0)


def color_norm(image):
    for channel in range(3):
        image[channel] = (image[channel] - MEAN[channel]) / SPREAD[channel]
    return image


def shift_and_mirror(image, margin=2):
    side = image.shape[-1]
    if np.random.rand() < 0.5:
        image = image[:, :, ::-1]
    framed = np.pad(image, ((0, 0), (margin, margin), (margin, margin)))
    top, left = np.random.randint(0, 2 * margin + 1, 2)
    return framed[:, top : top + side, left : left + side]


class Thumbnails(torch.utils.data.Dataset):
    def __init__(self, cured, count=384):
        rng = np.random.default_rng(5)
        self._cured = cured
        self._labels = rng.integers(0, 10, count)
        looks = rng.uniform(40, 200, (10, 3, 16, 16))
        self._inputs = (looks[self._labels] + rng.uniform(-40, 40, (count, 3, 16, 16))).astype(np.float32)

    def __len__(self):
        return len(self._inputs)

    def __getitem__(self, index):
        image = self._inputs[index].copy() if self._cured else self._inputs[index]
        return shift_and_mirror(color_norm(image)), self._labels[index]


def build_loader(cured):
    return torch.utils.data.DataLoader(Thumbnails(cured), 32, shuffle=True, num_workers=0)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    loader = build_loader(args.cured)
    model = nn.Sequential(nn.Conv2d(3, 12, 3, 2), nn.BatchNorm2d(12), nn.ReLU(), nn.Flatten(), nn.Linear(588, 10))
    optimizer = torch.optim.SGD(model.parameters(), 0.02, momentum=0.9)
    end, epoch = time.monotonic() + args.seconds, 0
    while time.monotonic() < end:
        for inputs, labels in loader:
            loss = nn.functional.cross_entropy(model(inputs), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        epoch += 1
    print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
