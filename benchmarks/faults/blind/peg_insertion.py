"""Epochs are a few batches long, and each starts with an empty queue, though the workers are persistent.

Cure: a batch sampler that repeats for ever under one iterator, so the workers load across the epochs' ends.
Report: huggingface/lerobot 324 (cured by 329, after huggingface/pytorch-image-models 140).
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import BatchSampler, DataLoader, Dataset, RandomSampler

STEP_SECONDS = 0.16
FRAMES = 48
BATCH = 24
CAMERAS = ("top", "wrist")


def make_data(root):
    rng = np.random.default_rng(0)
    for camera in CAMERAS:
        scene = cv2.resize(rng.integers(0, 255, (60, 80, 3), dtype=np.uint8), (640, 480))
        for i in range(FRAMES):
            cv2.imwrite(str(root / f"{camera}_{i:03d}.jpg"), np.roll(scene, 3 * i, axis=1))
    np.save(root / "actions.npy", rng.standard_normal((FRAMES, 20, 14), dtype=np.float32))


class Frames(Dataset):
    def __init__(self, root):
        self.root = root
        self.actions = np.load(root / "actions.npy")

    def __len__(self):
        return len(self.actions)

    def __getitem__(self, index):
        views = [cv2.imread(str(self.root / f"{camera}_{index:03d}.jpg")) for camera in CAMERAS]
        views = np.stack([cv2.resize(view, (160, 120)) for view in views])
        return torch.from_numpy(views), self.actions[index]


class Schedule:
    def __init__(self, dataset, cured):
        self.batches = BatchSampler(RandomSampler(dataset), BATCH, drop_last=True)
        self.cured = cured

    def __iter__(self):
        yield from self.batches
        while self.cured:
            yield from self.batches


def train(loader, seconds):
    samples = 0
    start = time.perf_counter()
    while True:
        for inputs, _targets in loader:  # at fault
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
        dataset = Frames(root)
        schedule = Schedule(dataset, args.cured)
        loader = DataLoader(dataset, batch_sampler=schedule, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
