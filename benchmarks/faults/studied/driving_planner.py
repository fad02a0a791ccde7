"""The vehicle's state history is fetched through an accessor that also decodes a frame for each row.

Cure: read the states straight from the table, and decode only the current frame.
Report: autowarefoundation/auto_e2e 30.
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

STEP_SECONDS = 0.08
FRAMES, HISTORY = 400, 20
cv2.setNumThreads(0)


def write_video(path, count):
    scene = cv2.resize(np.random.default_rng(0).integers(0, 255, (24, 64, 3), dtype=np.uint8), (640, 240))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), 30, (320, 240))
    for number in range(count):
        writer.write(np.ascontiguousarray(scene[:, number % 320 : number % 320 + 320]))
    writer.release()


def open_video(path):
    return cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])


class Drive:
    def __init__(self, root):
        self.path = root / "front.mp4"
        self.states = np.load(root / "states.npy")

    def __getitem__(self, row):
        video = open_video(self.path)
        video.set(cv2.CAP_PROP_POS_FRAMES, row)  # at fault
        image = video.read()[1]
        video.release()
        return {"image": image, "state": self.states[row]}


class Scenes(Dataset):
    def __init__(self, drive, cured):
        self.drive, self.cured = drive, cured

    def __len__(self):
        return FRAMES - HISTORY

    def __getitem__(self, index):
        now = index + HISTORY
        if self.cured:
            history = self.drive.states[index:now]
        else:
            history = np.stack([self.drive[row]["state"] for row in range(index, now)])  # at fault
        return torch.from_numpy(self.drive[now]["image"]), torch.from_numpy(history)


def build_dataset(root, cured):
    write_video(root / "front.mp4", FRAMES)
    np.save(root / "states.npy", np.random.default_rng(0).random((FRAMES, 8), dtype=np.float32))
    return Scenes(Drive(root), cured)


def train(loader, seconds):
    samples, start = 0, None
    while True:
        for inputs, _ in loader:
            if start is None:
                start = time.perf_counter()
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
        dataset = build_dataset(Path(folder), args.cured)
        loader = DataLoader(dataset, batch_size=4, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
