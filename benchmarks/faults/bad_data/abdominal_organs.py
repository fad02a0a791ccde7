"""The random flip computes the mirrored volume and throws it away, so the model only ever gets
the volumes as stored.

Cure: Keep what the flip returns.
Kind: an augmentation that never takes effect
Line: 38
Report: xmed-lab/DHC 8.
"""

import argparse
import time

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import Compose


class CenterCrop:
    def __call__(self, sample):
        return {key: volume[1:-1, 2:-2, 2:-2] for key, volume in sample.items()}


class RandomFlip:
    def __init__(self, axis, cured):
        self.axis, self.cured = axis, cured

    def mirror(self, volume, draw):
        return np.flip(volume, self.axis).copy() if draw < 0.5 else volume

    def __call__(self, sample):
        draw, result = np.random.uniform(), {}
        for key, volume in sample.items():
            if self.cured:
                volume = self.mirror(volume, draw)
            else:
                self.mirror(volume, draw)
            result[key] = volume
        return result


class ToTensor:
    def __call__(self, sample):
        return {"image": torch.tensor(sample["image"])[None], "label": torch.tensor(sample["label"]).long()}


class Abdomens(Dataset):
    def __init__(self, transform, count=60):
        rng = np.random.default_rng(7)
        self.transform, self.scans = transform, []
        for _ in range(count):
            label = np.zeros((10, 20, 20), np.int8)
            for organ, size in ((1, 6), (2, 4), (3, 1)):
                z, y, x = rng.integers(2, 6), rng.integers(3, 12), rng.integers(3, 12)
                label[z : z + 3, y : y + size, x : x + size] = organ
            self.scans.append(((label * 60 + rng.normal(0, 30, label.shape)).astype(np.float32), label))

    def __len__(self):
        return len(self.scans)

    def __getitem__(self, index):
        image, label = self.scans[index]
        return self.transform({"image": (image.clip(-75, 275) + 75) / 350, "label": label})


def build_loader(cured):
    transform = Compose([CenterCrop(), RandomFlip(1, cured), RandomFlip(2, cured), ToTensor()])
    return DataLoader(Abdomens(transform), 4, shuffle=True, num_workers=1, persistent_workers=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    loader = build_loader(args.cured)
    model = nn.Sequential(nn.Conv3d(1, 6, 3, padding=1), nn.ReLU(), nn.Conv3d(6, 4, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.03, momentum=0.9)
    end, epoch = time.monotonic() + args.seconds, 0
    while time.monotonic() < end:
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        epoch += 1
    print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
