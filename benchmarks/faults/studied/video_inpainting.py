"""Each sample decodes a whole video and then keeps a clip of eight frames.

Cure: choose the frame numbers first and decode only those.
Report: Netflix/void-model 12.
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
FRAMES, CLIP = 300, 8
cv2.setNumThreads(0)


def write_video(path, count):
    scene = cv2.resize(np.random.default_rng(0).integers(0, 255, (24, 64, 3), dtype=np.uint8), (640, 240))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), 30, (320, 240))
    for number in range(count):
        writer.write(np.ascontiguousarray(scene[:, number % 320 : number % 320 + 320]))
    writer.release()


def open_video(path):
    return cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])


class Clips(Dataset):
    def __init__(self, paths, cured):
        self.paths, self.cured = paths, cured

    def __len__(self):
        return 2000

    def __getitem__(self, index):
        first = int(torch.randint(FRAMES - CLIP, ()))
        video = open_video(self.paths[index % len(self.paths)])
        if self.cured:
            video.set(cv2.CAP_PROP_POS_FRAMES, first)
            frames = [video.read()[1] for _ in range(CLIP)]
        else:
            frames = [video.read()[1] for _ in range(FRAMES)]  # at fault
            frames = frames[first : first + CLIP]
        video.release()
        clip = torch.from_numpy(np.stack([cv2.resize(frame, (128, 96)) for frame in frames]))
        masked = clip.clone()
        masked[:, 32:64, 48:80] = 0
        return masked, clip


def build_dataset(root, cured):
    paths = [root / f"scene{number}.mp4" for number in range(2)]
    for path in paths:
        write_video(path, FRAMES)
    return Clips(paths, cured)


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
        loader = DataLoader(dataset, batch_size=2, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
