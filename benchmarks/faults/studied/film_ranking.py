"""Negative items are drawn once, before training, so every epoch repeats the same negatives and the model overfits.

Cure: draw fresh negatives at the start of each epoch. The speed is the same in both modes.
Report: guoyang9/NCF 4.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from torch.utils.data import DataLoader, Dataset

USERS = 150
FILMS = 3000
FILMS_PER_USER = 20
NEGATIVES = 4
BATCH_SIZE = 256
STEP_S = 0.035


def write_ratings(folder):
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(USERS), FILMS_PER_USER)
    films = np.concatenate([rng.choice(FILMS, FILMS_PER_USER, replace=False) for _ in range(USERS)])
    np.save(Path(folder) / "ratings.npy", np.stack([users, films]))


class Interactions(Dataset):
    def __init__(self, folder):
        users, self.liked = np.load(Path(folder) / "ratings.npy")
        self.watched = np.zeros((USERS, FILMS), dtype=bool)
        self.watched[users, self.liked] = True
        self.users = np.tile(users, 1 + NEGATIVES)
        self.rng = np.random.default_rng(1)
        self.films = None

    def draw_negatives(self):
        users = self.users[len(self.liked) :]
        films = self.rng.integers(0, FILMS, len(users))
        while (clash := self.watched[users, films]).any():
            films[clash] = self.rng.integers(0, FILMS, clash.sum())
        self.films = np.concatenate([self.liked, films])

    def __len__(self):
        return len(self.users)

    def __getitem__(self, index):
        return self.users.item(index), self.films.item(index), float(index < len(self.liked))


def make_loader(folder):
    dataset = Interactions(folder)
    dataset.draw_negatives()  # at fault
    return DataLoader(dataset, batch_size=BATCH_SIZE, shuffle=True)


def train(loader, seconds, cured):
    samples = 0
    start = time.perf_counter()
    while True:
        if cured:
            loader.dataset.draw_negatives()
        for users, _films, _labels in loader:  # at fault
            time.sleep(STEP_S)
            samples += len(users)
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_ratings(folder)
        rate = train(make_loader(folder), args.seconds, args.cured)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
