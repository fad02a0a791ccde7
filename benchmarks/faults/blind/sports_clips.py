"""The OpenCV reader seeks for each frame of a clip, and every seek decodes again from an earlier key frame.

Cure: a reader that seeks once and decodes forward (the report switches to decord, which is not installed here).
Report: open-mmlab/mmaction 41 (and dmlc/gluon-cv 971).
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

STEP_SECONDS = 0.06
VIDEOS = 6
LENGTH = 150
CLIP = 16
STRIDE = 2


def make_data(root):
    rng = np.random.default_rng(0)
    for i in range(VIDEOS):
        scene = cv2.resize(rng.integers(0, 255, (12, 40, 3), dtype=np.uint8), (640, 192))
        writer = cv2.VideoWriter(str(root / f"{i}.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 30, (256, 192))
        for step in range(LENGTH):
            writer.write(np.ascontiguousarray(scene[:, 2 * step : 2 * step + 256]))
        writer.release()


class Clips(Dataset):
    def __init__(self, root, cured):
        self.paths = sorted(root.glob("*.mp4"))
        self.cured = cured

    def __len__(self):
        return 4000

    def frame(self, video, number):
        position = int(video.get(cv2.CAP_PROP_POS_FRAMES))
        if self.cured and 0 <= number - position < STRIDE:
            for _ in range(number - position):
                video.grab()
        elif number != position:
            video.set(cv2.CAP_PROP_POS_FRAMES, number)  # at fault
        found, frame = video.read()
        if not found:
            raise OSError(f"no frame {number}")
        return frame

    def __getitem__(self, index):
        label = index % len(self.paths)
        video = cv2.VideoCapture(str(self.paths[label]), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        first = random.randrange(LENGTH - CLIP * STRIDE)
        frames = [self.frame(video, first + i * STRIDE)[40:152, 72:184] for i in range(CLIP)]
        video.release()
        return torch.from_numpy(np.stack(frames)), label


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
        dataset = Clips(root, args.cured)
        loader = DataLoader(dataset, batch_size=8, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
