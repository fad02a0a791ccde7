"""The step that makes boxes relative to the page divides the stored annotations themselves, so
they shrink again at each visit.

Cure: Return a deep copy of the target when a sample is read.
Kind: samples that change on each visit because something works in place
Line: 40, 41
Report: mindee/doctr 840 (cured by 848).
"""

import argparse
import copy
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision.io import decode_image


def write_receipts(folder):
    rng = np.random.default_rng(9)
    records = []
    for number in range(100):
        page = Image.fromarray(rng.integers(225, 256, (48, 32), dtype=np.uint8))
        boxes = []
        for row in range(rng.integers(2, 6)):
            box = [int(rng.integers(1, 8)), 3 + 8 * row, int(rng.integers(14, 31)), 7 + 8 * row]
            ImageDraw.Draw(page).rectangle(box, fill=int(rng.integers(60)))
            boxes.append(box)
        page.save(folder / f"{number}.png")
        records.append((folder / f"{number}.png", {"boxes": np.array(boxes, np.float32)}))
    return records


def to_relative(image, target):
    target["boxes"][:, 0::2] /= image.shape[-1]
    target["boxes"][:, 1::2] /= image.shape[-2]
    return image, target


class Receipts(Dataset):
    def __init__(self, records, pre_transform, cured):
        self.records, self.pre_transform, self.cured = records, pre_transform, cured

    def __len__(self):
        return len(self.records)

    def read(self, index):
        path, target = self.records[index]
        return decode_image(str(path)) / 255, copy.deepcopy(target) if self.cured else target

    def __getitem__(self, index):
        return self.pre_transform(*self.read(index))

    @staticmethod
    def collate(samples):
        images, targets = zip(*samples, strict=True)
        return torch.stack(images), list(targets)


def layout_loss(logits, targets):
    wanted = torch.zeros_like(logits)
    for plane, target in zip(wanted, targets, strict=True):
        for x0, y0, x1, y1 in (target["boxes"] * [32, 48, 32, 48]).astype(int):
            plane[0, y0:y1, x0:x1] = 1
    return nn.functional.binary_cross_entropy_with_logits(logits, wanted)


def build_loader(cured, folder):
    receipts = Receipts(write_receipts(folder), to_relative, cured)
    return DataLoader(receipts, 10, shuffle=True, collate_fn=receipts.collate)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.ReLU(), nn.Conv2d(6, 1, 1))
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    with tempfile.TemporaryDirectory() as folder:
        loader = build_loader(args.cured, Path(folder))
        end, epoch = time.monotonic() + args.seconds, 0
        while time.monotonic() < end:
            for images, targets in loader:
                loss = layout_loss(model(images), targets)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            epoch += 1
        print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
