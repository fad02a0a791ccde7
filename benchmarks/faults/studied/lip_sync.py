"""The file list names folders that do not exist, so the dataset's draw-again loop never returns a sample.

Cure: correct the paths in the file list.
Report: Rudrabha/Wav2Lip 173.
"""

import argparse
import contextlib
import json
import math
import multiprocessing
import random
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.05
WINDOW = 5


def make_data(root, cured):
    rng = np.random.default_rng(0)
    names = [f"speaker{i:02d}" for i in range(24)]
    for name in names:
        clip = root / "faces" / name
        clip.mkdir(parents=True)
        for frame in range(20):
            Image.fromarray(rng.integers(0, 255, (48, 48, 3), dtype=np.uint8)).save(clip / f"{frame:03d}.jpg")
        np.save(clip / "mel.npy", rng.random((80, 80), dtype=np.float32))
    prefix = "" if cured else "main/"  # at fault
    (root / "train.txt").write_text("\n".join(prefix + name for name in names))


class TalkingFaces(Dataset):
    def __init__(self, root):
        self.clips = [root / "faces" / line for line in (root / "train.txt").read_text().split()]

    def __len__(self):
        return 20_000

    def __getitem__(self, index):
        while True:  # at fault
            clip = random.choice(self.clips)  # at fault
            frames = sorted(clip.glob("*.jpg"))  # at fault
            if len(frames) < 3 * WINDOW:  # at fault
                continue  # at fault
            first = random.randrange(len(frames) - WINDOW)
            faces = np.stack([np.asarray(Image.open(path)) for path in frames[first : first + WINDOW]])
            return faces, np.load(clip / "mel.npy")[:, 3 * first : 3 * first + 16]


def make_loader(root):
    return DataLoader(TalkingFaces(root), batch_size=4, num_workers=2)


def finish(signum, frame):
    for child in multiprocessing.active_children():
        child.terminate()
    raise TimeoutError


def train(loader, seconds):
    signal.signal(signal.SIGALRM, finish)
    signal.alarm(math.ceil(seconds) + 2)
    seen, start = 0, time.perf_counter()
    with contextlib.suppress(TimeoutError):
        for faces, _mels in loader:
            time.sleep(STEP_S)
            seen += len(faces)
            if time.perf_counter() - start >= seconds:
                signal.alarm(0)
                break
    return seen / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root, args.cured)
        rate = train(make_loader(root), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
