"""The masks are resized with OpenCV's default linear interpolation, so the borders between
garments get the ids of classes that are not in the picture.

Cure: Resize masks with INTER_NEAREST.
Kind: classes that a transform invents
Line: 57
Report: ykamikawa/tf-keras-PSPNet 2 (there a Keras generator; here a DataLoader).
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

SIZE = (28, 28)
CLASSES = 12


class Example(NamedTuple):
    image: torch.Tensor
    parsing: torch.Tensor


def write_people(folder):
    rng = np.random.default_rng(10)
    for number in range(120):
        mask = np.zeros((60, 44), np.uint8)
        left, waist = int(rng.integers(6, 16)), int(rng.integers(28, 38))
        cv2.circle(mask, (left + 10, 9), 6, 2, -1)
        cv2.rectangle(mask, (left, 16), (left + 20, waist), int(rng.choice([5, 7])), -1)
        cv2.rectangle(mask, (left + 3, waist), (left + 17, 56), int(rng.choice([9, 11])), -1)
        photo = rng.integers(0, 60, (60, 44, 3)) + 17 * mask[..., None]
        cv2.imwrite(str(folder / f"{number}.jpg"), photo.astype(np.uint8))
        cv2.imwrite(str(folder / f"{number}.png"), mask)


class People(Dataset):
    def __init__(self, folder, cured):
        self.names, self.cured = [str(path)[:-4] for path in sorted(folder.glob("*.jpg"))], cured

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        photo = cv2.resize(cv2.imread(self.names[index] + ".jpg"), SIZE)
        mask = cv2.imread(self.names[index] + ".png", cv2.IMREAD_GRAYSCALE)
        if self.cured:
            mask = cv2.resize(mask, SIZE, interpolation=cv2.INTER_NEAREST)
            return self.pack(photo, mask)
        mask = cv2.resize(mask, SIZE)
        return self.pack(photo, mask)

    @staticmethod
    def pack(photo, mask):
        return Example(torch.from_numpy(photo).permute(2, 0, 1) / 255, torch.from_numpy(mask).long())


def build_loader(cured, folder):
    write_people(folder)
    return DataLoader(People(folder, cured), batch_size=8, shuffle=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Conv2d(3, 10, 3, padding=2, dilation=2), nn.ReLU(), nn.Conv2d(10, CLASSES, 1))
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    with tempfile.TemporaryDirectory() as folder:
        loader = build_loader(args.cured, Path(folder))
        end, epoch = time.monotonic() + args.seconds, 0
        while time.monotonic() < end:
            for batch in loader:
                loss = nn.functional.cross_entropy(model(batch.image), batch.parsing)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            epoch += 1
        print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
