"""Masks share the photos' preprocessing, which divides by 255 whatever exceeds 1, so the cast to
integers turns every class into 0.

Cure: Scale only the photos.
Kind: labels all one class
Line: 46
Report: milesial/Pytorch-UNet 228 (there the cast was in the training loop).
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset


def write_frames(folder):
    rng = np.random.default_rng(4)
    for number in range(120):
        mask = np.zeros((32, 64), np.uint8)
        for _ in range(2):
            top, left = rng.integers(0, 20), rng.integers(0, 48)
            mask[top : top + 10, left : left + 12] = rng.integers(2, 7)
        photo = rng.integers(0, 70, (32, 64, 3)) + 28 * mask[..., None]
        Image.fromarray(photo.astype(np.uint8)).save(folder / f"{number}.jpg")
        Image.fromarray(mask).save(folder / f"{number}.png")


class Frames(Dataset):
    def __init__(self, folder, cured):
        self.photos, self.cured = sorted(folder.glob("*.jpg")), cured

    def __len__(self):
        return len(self.photos)

    @staticmethod
    def preprocess(path, scale=True):
        with Image.open(path) as picture:
            array = np.atleast_3d(np.array(picture.resize((32, 16), Image.NEAREST)))
        if scale and array.max() > 1:
            array = array / 255
        return torch.from_numpy(array).permute(2, 0, 1)

    def __getitem__(self, index):
        photo = self.preprocess(self.photos[index])
        mask = self.preprocess(self.photos[index].with_suffix(".png"), scale=not self.cured)
        return {"image": photo.float(), "mask": mask[0].long()}


def build_loader(cured, folder):
    write_frames(folder)
    return DataLoader(Frames(folder, cured), 8, shuffle=True, num_workers=2)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 7, 1))
    optimizer = torch.optim.RMSprop(model.parameters(), 1e-3)
    with tempfile.TemporaryDirectory() as folder:
        loader = build_loader(args.cured, Path(folder))
        end, epoch = time.monotonic() + args.seconds, 0
        while time.monotonic() < end:
            for batch in loader:
                loss = nn.functional.cross_entropy(model(batch["image"]), batch["mask"])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            epoch += 1
        print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
