"""The joint heatmaps and limb fields are drawn in the training loop, between steps, while the workers sit idle.

Cure: draw the targets in the dataset, so that the workers prepare them during the step.
Report: donnyyou/torchcv 4.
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

PHOTOS, PEOPLE, JOINTS = 256, 5, 18
SIZE, STRIDE = 184, 4
LIMBS = [(joint, joint + 1) for joint in range(JOINTS - 1)]
ROWS, COLUMNS = np.mgrid[: SIZE // STRIDE, : SIZE // STRIDE].astype(np.float32)
BATCH_SIZE = 16
STEP_SECONDS = 0.08


def make_data(root):
    rng = np.random.default_rng(0)
    for index in range(PHOTOS):
        photo = Image.fromarray(rng.integers(0, 255, (12, 12, 3), dtype=np.uint8)).resize((SIZE, SIZE))
        photo.save(root / f"{index:04d}.jpg")
    np.save(root / "keypoints.npy", rng.uniform(0, SIZE, (PHOTOS, PEOPLE, JOINTS, 2)).astype(np.float32))


def draw_targets(people):
    maps = np.zeros((JOINTS + 2 * len(LIMBS), *ROWS.shape), np.float32)
    for person in people / STRIDE:
        for joint, (x, y) in enumerate(person):
            distance = np.minimum((COLUMNS - x) ** 2 + (ROWS - y) ** 2, 200)
            np.maximum(maps[joint], np.exp(-distance / 6), out=maps[joint])
        for limb, (head, tail) in enumerate(LIMBS):
            length = np.hypot(*(person[tail] - person[head])) + 1e-6
            dx, dy = (person[tail] - person[head]) / length
            right, down = COLUMNS - person[head, 0], ROWS - person[head, 1]
            along = right * dx + down * dy
            inside = (along >= 0) & (along <= length) & (np.abs(right * dy - down * dx) <= 1)
            maps[JOINTS + 2 * limb][inside] = dx
            maps[JOINTS + 2 * limb + 1][inside] = dy
    return torch.from_numpy(maps)


class CrowdPhotos(Dataset):
    def __init__(self, root, encode):
        self.root = root
        self.keypoints = np.load(root / "keypoints.npy")
        self.encode = encode

    def __len__(self):
        return 40 * PHOTOS

    def __getitem__(self, index):
        index %= PHOTOS
        photo = np.array(Image.open(self.root / f"{index:04d}.jpg"))
        return torch.from_numpy(photo), self.encode(self.keypoints[index])


def make_loader(root, cured):
    photos = CrowdPhotos(root, draw_targets if cured else torch.from_numpy)
    return DataLoader(photos, batch_size=BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True)


def train(loader, seconds, cured):
    samples, start = 0, time.perf_counter()
    while True:
        for _, targets in loader:
            if not cured:
                targets = torch.stack([draw_targets(people) for people in targets.numpy()])  # at fault
            time.sleep(STEP_SECONDS)
            samples += len(targets)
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
        rate = train(make_loader(root, args.cured), args.seconds, args.cured)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
