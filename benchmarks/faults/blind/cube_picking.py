"""The camera frames lie in compressed HDF5 chunks of 24, so reading one frame inflates all 24.

Cure: write the file with one frame in each chunk.
Report: mani-skill/ManiSkill 1040.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.07
EPISODES = 32
LENGTH = 48
HORIZON = 8


def make_data(root, cured):
    rng = np.random.default_rng(0)
    table = rng.integers(0, 255, (32, 32, 3), dtype=np.uint8).repeat(4, axis=0).repeat(4, axis=1)
    layout = (1 if cured else 24, 128, 128, 3)
    with h5py.File(root / "demos.h5", "w") as file:
        for episode in range(EPISODES):
            frames = np.stack([np.roll(table, episode + step, axis=1) for step in range(LENGTH)])
            group = file.create_group(f"episode_{episode}")
            group.create_dataset("rgb", data=frames, chunks=layout, compression="gzip", compression_opts=1)
            group["actions"] = rng.standard_normal((LENGTH, 7), dtype=np.float32)


class Demonstrations(Dataset):
    def __init__(self, path):
        self.path = path
        self.file = None
        self.steps = [(episode, step) for episode in range(EPISODES) for step in range(LENGTH - HORIZON)]

    def __len__(self):
        return len(self.steps) * 20

    def __getitem__(self, index):
        if self.file is None:
            self.file = h5py.File(self.path, "r")
        episode, step = self.steps[index % len(self.steps)]
        group = self.file[f"episode_{episode}"]
        frame = group["rgb"][step]  # at fault
        actions = group["actions"][step : step + HORIZON]
        return torch.from_numpy(frame).permute(2, 0, 1), torch.from_numpy(actions)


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
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root, args.cured)
        dataset = Demonstrations(root / "demos.h5")
        loader = DataLoader(dataset, batch_size=48, shuffle=True, num_workers=1, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
