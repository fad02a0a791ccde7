"""Random rescaling multiplies a view of the stored character boxes, so the factors pile up over
the epochs and the heat maps leave the characters.

Cure: Copy the boxes before scaling them.
Kind: samples that change on each visit because something works in place
Line: 41
Report: backtime92/CRAFT-Reimplementation 101.
"""

import argparse
import random
import time

import cv2
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

SIDE = 48


class SynthWords(Dataset):
    def __init__(self, cured, count=128):
        rng = np.random.default_rng(1)
        self.cured, self.images, self.charbox = cured, [], []
        for _ in range(count):
            image = rng.integers(0, 60, (SIDE, SIDE), dtype=np.uint8)
            left, top = rng.integers(2, 8), rng.integers(2, 22)
            boxes = [(left + 7 * n, top, left + 7 * n + 5, top + 8) for n in range(rng.integers(2, 5))]
            for x0, y0, x1, y1 in boxes:
                image[y0:y1, x0:x1] = rng.integers(150, 255)
            self.images.append(image)
            self.charbox.append(np.array(boxes, np.float64).T)

    def __len__(self):
        return len(self.images)

    def rescale(self, image, boxes):
        factor = random.uniform(1.0, 1.3)
        boxes *= factor
        return cv2.resize(image, None, fx=factor, fy=factor)[:SIDE, :SIDE]

    def __getitem__(self, index):
        boxes = self.charbox[index].transpose(1, 0)
        if self.cured:
            boxes = boxes.copy()
        image = self.rescale(self.images[index], boxes)
        region = np.zeros((SIDE, SIDE), np.float32)
        for x0, y0, x1, y1 in boxes.clip(0, SIDE).astype(int):
            region[y0:y1, x0:x1] = 1
        region = cv2.GaussianBlur(region, (5, 5), 0)
        return torch.from_numpy(image / 255).float()[None], torch.from_numpy(region), torch.ones(SIDE, SIDE)


def build_loader(cured):
    return DataLoader(SynthWords(cured), batch_size=8, shuffle=True, drop_last=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    loader = build_loader(args.cured)
    model = nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.ReLU(), nn.Conv2d(6, 1, 3, padding=1))
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    end, epoch = time.monotonic() + args.seconds, 0
    while time.monotonic() < end:
        for image, region, confidence in loader:
            loss = ((model(image)[:, 0] - region).square() * confidence).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        epoch += 1
    print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
