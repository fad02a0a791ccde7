"""Contrast, brightness, hue and saturation are each applied by turning the whole picture into floats and back.

Cure: compute each adjustment for the 256 byte values alone, and apply it with cv2.LUT.
Report: lacmus-foundation/lacmus 73 (there a Keras generator; here a DataLoader).
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.12
PHOTOS = 48
LEVELS = np.arange(256, dtype=np.uint8).reshape(256, 1, 1).repeat(3, axis=2)


def make_data(root):
    rng = np.random.default_rng(0)
    for i in range(PHOTOS):
        ground = rng.integers(30, 200, (24, 32, 3), dtype=np.uint8)
        cv2.imwrite(str(root / f"{i:03d}.jpg"), cv2.resize(ground, (1024, 768)))
    np.save(root / "boxes.npy", rng.random((PHOTOS, 4), dtype=np.float32))


def adjust(image, gain, offset):
    values = image.astype(np.float32) * np.asarray(gain) + np.asarray(offset)  # at fault
    return np.clip(values, 0, 255).astype(np.uint8)  # at fault


def turn(image, angle):
    result = image.copy()
    result[..., 0] = np.mod(image[..., 0].astype(np.float32) + angle, 180).astype(np.uint8)  # at fault
    return result


class DronePhotos(Dataset):
    def __init__(self, root, cured):
        self.paths = sorted(root.glob("*.jpg"))
        self.boxes = np.load(root / "boxes.npy")
        self.cured = cured

    def __len__(self):
        return 4000

    def apply(self, effect, image, *settings):
        if self.cured:
            return cv2.LUT(image, effect(LEVELS, *settings))
        return effect(image, *settings)

    def __getitem__(self, index):
        index %= len(self.paths)
        image = cv2.imread(str(self.paths[index]))
        contrast, saturation = random.uniform(0.9, 1.1), random.uniform(0.9, 1.1)
        image = self.apply(adjust, image, contrast, np.array(cv2.mean(image)[:3]) * (1 - contrast))
        image = self.apply(adjust, image, 1.0, random.uniform(-25, 25))
        image = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
        image = self.apply(turn, image, random.uniform(-9, 9))
        image = self.apply(adjust, image, (1.0, saturation, 1.0), 0.0)
        image = cv2.resize(cv2.cvtColor(image, cv2.COLOR_HSV2RGB), (512, 384))
        return torch.from_numpy(image), self.boxes[index]


def train(loader, seconds):
    samples = 0
    start = time.perf_counter()
    while True:
        for inputs, _targets in loader:
            time.sleep(STEP_SECONDS)
            samples += len(inputs)
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root)
        dataset = DronePhotos(root, args.cured)
        loader = DataLoader(dataset, batch_size=4, shuffle=True, num_workers=1, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
