"""The instance ids of every video frame's mask are renumbered one pixel at a time in a Python loop.

Cure: renumber the whole mask at once with np.unique and a lookup table.
Report: zpbao/Discovery_Obj_Move 4.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

VIDEOS, FRAMES, CLIP = 12, 24, 3
HEIGHT, WIDTH = 128, 320
MIN_AREA = 50
BATCH_SIZE = 4
STEP_SECONDS = 0.04


def make_data(root):
    rng = np.random.default_rng(0)
    for video in range(VIDEOS):
        folder = root / f"drive_{video:02d}"
        folder.mkdir()
        street = Image.fromarray(rng.integers(0, 255, (8, 20, 3), dtype=np.uint8)).resize((WIDTH, HEIGHT))
        objects = np.zeros((HEIGHT, WIDTH), np.uint8)
        for number in rng.choice(np.arange(1, 250), 10, replace=False):
            top, left, size = rng.integers(HEIGHT - 40), rng.integers(WIDTH - 40), rng.integers(4, 40)
            objects[top : top + size, left : left + size] = number
        for frame in range(FRAMES):
            street.save(folder / f"{frame:03d}.jpg")
            Image.fromarray(np.roll(objects, 2 * frame, axis=1)).save(folder / f"{frame:03d}.png")


def assign_slots(mask):
    slots = {0: 0}
    result = np.zeros_like(mask)
    for row in range(mask.shape[0]):
        for column in range(mask.shape[1]):  # at fault
            number = mask[row, column]  # at fault
            if number not in slots:  # at fault
                slots[number] = max(slots.values()) + 1 if (mask == number).sum() > MIN_AREA else 0
            result[row, column] = slots[number]  # at fault
    return result


def lookup_slots(mask):
    numbers, areas = np.unique(mask, return_counts=True)
    kept = numbers[(areas > MIN_AREA) & (numbers > 0)]
    table = np.zeros(256, np.uint8)
    table[kept] = np.arange(1, len(kept) + 1)
    return table[mask]


class DrivingClips(Dataset):
    def __init__(self, root, to_slots):
        self.clips = [(folder, first) for folder in sorted(root.iterdir()) for first in range(FRAMES - CLIP + 1)] * 20
        self.to_slots = to_slots

    def __len__(self):
        return len(self.clips)

    def __getitem__(self, index):
        folder, first = self.clips[index]
        frames, masks = [], []
        for frame in range(first, first + CLIP):
            frames.append(np.array(Image.open(folder / f"{frame:03d}.jpg")))
            masks.append(self.to_slots(np.array(Image.open(folder / f"{frame:03d}.png"))))
        return torch.from_numpy(np.stack(frames)), torch.from_numpy(np.stack(masks))


def make_loader(root, cured):
    clips = DrivingClips(root, lookup_slots if cured else assign_slots)
    return DataLoader(clips, batch_size=BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True)


def train(loader, seconds):
    samples, start = 0, time.perf_counter()
    while True:
        for clips, _ in loader:
            time.sleep(STEP_SECONDS)
            samples += len(clips)
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root)
        rate = train(make_loader(root, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
