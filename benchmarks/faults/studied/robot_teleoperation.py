"""To find its timestep, each sample searches a list of all frames for the start of its episode.

Cure: work out each episode's start once and look it up.
Report: NeuracoreAI/neuracore 889.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.04
EPISODES, LENGTH, HORIZON = 2000, 400, 16


def make_data(root):
    rng = np.random.default_rng(0)
    np.save(root / "joints.npy", rng.random((EPISODES, LENGTH + HORIZON, 7), dtype=np.float32))


class Demonstrations(Dataset):
    def __init__(self, root, cured):
        self.joints = np.load(root / "joints.npy")
        self.owners = [episode for episode in range(EPISODES) for _ in range(LENGTH)]
        self.starts = {episode: episode * LENGTH for episode in range(EPISODES)} if cured else None

    def __len__(self):
        return len(self.owners)

    def __getitem__(self, index):
        episode = self.owners[index]
        if self.starts:
            step = index - self.starts[episode]
        else:
            step = index - self.owners.index(episode)  # at fault
        recording = self.joints[episode]
        return recording[step], recording[step + 1 : step + 1 + HORIZON] - recording[step]


def make_loader(root, cured):
    return DataLoader(Demonstrations(root, cured), batch_size=64, shuffle=True, num_workers=2)


def train(loader, seconds):
    seen, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_S)
            seen += len(batch[0])
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return seen / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root)
        rate = train(make_loader(root, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
