"""An episode is indexed with a range, which copies all of its features, though five frames are kept.

Cure: index with a slice, which gives a view.
Report: gaoyuezhou/patch_policy 4.
"""

import argparse
import itertools
import json
import tempfile
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.05
EPISODES, FRAMES, WINDOW = 3, 400, 5


def make_data(root):
    torch.save(
        {"features": torch.rand(EPISODES, FRAMES, 64, 256), "actions": torch.rand(EPISODES, FRAMES, 2)},
        root / "episodes.pt",
    )


class Trajectories(Dataset):
    def __init__(self, root, cured):
        stored = torch.load(root / "episodes.pt")
        self.features, self.actions, self.cured = stored["features"], stored["actions"], cured

    def __len__(self):
        return EPISODES

    def __getitem__(self, episode):
        frames = slice(FRAMES) if self.cured else range(FRAMES)  # at fault
        return self.features[episode, frames], self.actions[episode, frames]  # at fault


class Windows(Dataset):
    def __init__(self, trajectories):
        self.trajectories = trajectories
        self.places = list(itertools.product(range(len(trajectories)), range(FRAMES - WINDOW)))

    def __len__(self):
        return len(self.places)

    def __getitem__(self, index):
        episode, first = self.places[index]
        features, actions = self.trajectories[episode]
        return features[first : first + WINDOW], actions[first : first + WINDOW]


def make_loader(root, cured):
    windows = Windows(Trajectories(root, cured))
    return DataLoader(windows, batch_size=12, shuffle=True, num_workers=2, persistent_workers=True)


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
