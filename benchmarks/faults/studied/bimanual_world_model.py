"""Each sample loads all 33 frames of its horizon, and only afterwards is cut down to the 5 that the model sees.

Cure: pass the wanted frame indices to the reader, so that it loads only those.
Report: yuantianyuan01/FastWAM 67.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 4
STEP_SECONDS = 0.04
HORIZON = 33
VIDEO_STRIDE = 8
EPISODES, FRAMES = 8, 200


def record(root):
    rng = np.random.default_rng(0)
    for episode in range(EPISODES):
        scene = cv2.resize(rng.integers(0, 255, (30, 40, 3), dtype=np.uint8), (480, 360))
        encoded = cv2.imencode(".jpg", scene)[1].tobytes()
        for frame in range(FRAMES):
            (root / f"{episode}_{frame}.jpg").write_bytes(encoded)
    return rng.normal(size=(EPISODES, FRAMES, 14)).astype(np.float32)


class RobotClips(Dataset):
    def __init__(self, root, actions, cured):
        self.root, self.actions, self.cured = root, actions, cured

    def __len__(self):
        return EPISODES * (FRAMES - HORIZON)

    def observations(self, episode, steps):
        frames = [cv2.imread(str(self.root / f"{episode}_{step}.jpg")) for step in steps]  # at fault
        return np.stack([cv2.resize(frame, (128, 96)) for frame in frames])

    def __getitem__(self, index):
        episode, first = divmod(index, FRAMES - HORIZON)
        steps = range(first, first + HORIZON)
        if self.cured:
            video = self.observations(episode, steps[::VIDEO_STRIDE])
        else:
            video = self.observations(episode, steps)[::VIDEO_STRIDE]  # at fault
        return torch.from_numpy(video), torch.from_numpy(self.actions[episode, first : first + HORIZON])


def make_loader(root, cured):
    cv2.setNumThreads(0)
    dataset = RobotClips(root, record(root), cured)
    return DataLoader(dataset, batch_size=BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True)


def train(loader, seconds):
    samples, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        for inputs, _targets in loader:
            time.sleep(STEP_SECONDS)
            samples += len(inputs)
            if time.perf_counter() - start >= seconds:
                break
    return samples / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        rate = train(make_loader(Path(folder), args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
