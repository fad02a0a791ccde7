"""For every batch, the sampler scans the whole replay buffer to find where the trajectories begin and end.

Cure: find the boundaries once and keep them, as torchrl's cache_values does.
Report: pytorch/rl 2669 (the cure is the option measured in pytorch/rl 2031).
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Sampler

STEP_SECONDS = 0.02
TRANSITIONS = 40_000_000
SLICES = 256
HORIZON = 4


def make_data(root):
    rng = np.random.default_rng(0)
    np.save(root / "episode.npy", np.arange(TRANSITIONS // 500, dtype=np.int32).repeat(500))
    np.save(root / "steps.npy", rng.integers(-128, 128, (TRANSITIONS, 4), dtype=np.int8))


class Replay(Dataset):
    def __init__(self, root):
        self.steps = np.load(root / "steps.npy", mmap_mode="r")
        self.episode = torch.from_numpy(np.load(root / "episode.npy"))

    def __len__(self):
        return len(self.steps)

    def __getitem__(self, rows):
        steps = torch.from_numpy(self.steps[rows].astype(np.float32)) / 128
        return steps[..., :3], steps[..., 3]


class Slices(Sampler):
    def __init__(self, episode, cured):
        self.episode = episode
        self.bounds = self.trajectories() if cured else None

    def __len__(self):
        return 10000

    def trajectories(self):
        edges = (self.episode[1:] != self.episode[:-1]).nonzero().flatten() + 1  # at fault
        return torch.cat([torch.tensor([0]), edges]), torch.cat([edges, torch.tensor([len(self.episode)])])

    def __iter__(self):
        for _ in range(len(self)):
            starts, stops = self.bounds or self.trajectories()
            chosen = torch.randint(len(starts), (SLICES,))
            room = stops[chosen] - starts[chosen] - HORIZON
            first = starts[chosen] + (torch.rand(SLICES) * room).long()
            yield (first[:, None] + torch.arange(HORIZON)).numpy()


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
        make_data(root)
        dataset = Replay(root)
        loader = DataLoader(dataset, batch_size=None, sampler=Slices(dataset.episode, args.cured))
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
