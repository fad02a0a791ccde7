"""Fetching an action chunk reads whole rows, so every camera frame in the chunk is decoded and thrown away.

Cure: fetch the chunk from a view of the table that holds only the action column.
Report: huggingface/lerobot 4392.
"""

import argparse
import io
import json
import os
import tempfile
import time

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import datasets

EPISODES = 12
EPISODE_FRAMES = 150
HORIZON = 24
CAMERAS = ("top", "wrist")
BATCH_SIZE = 6
STEP_S = 0.03


def record_episodes(folder):
    rng = np.random.default_rng(0)
    pictures = []
    for _ in range(40):
        coarse = Image.fromarray(rng.integers(0, 256, (9, 16, 3), dtype=np.uint8))
        buffer = io.BytesIO()
        coarse.resize((256, 144), Image.BICUBIC).save(buffer, "JPEG", quality=85)
        pictures.append({"bytes": buffer.getvalue(), "path": None})
    rows = EPISODES * EPISODE_FRAMES
    columns = {camera: [pictures[i] for i in rng.integers(0, len(pictures), rows)] for camera in CAMERAS}
    columns["state"] = rng.normal(size=(rows, 7)).tolist()
    columns["action"] = rng.normal(size=(rows, 7)).tolist()
    joints = datasets.Sequence(datasets.Value("float32"), length=7)
    features = datasets.Features(
        {**{camera: datasets.Image() for camera in CAMERAS}, "state": joints, "action": joints}
    )
    datasets.disable_progress_bars()
    datasets.Dataset.from_dict(columns, features=features).save_to_disk(folder)


def to_tensors(rows):
    converted = {}
    for name, values in rows.items():
        if name in CAMERAS:
            converted[name] = [torch.from_numpy(np.array(picture)).permute(2, 0, 1) for picture in values]
        else:
            converted[name] = [torch.tensor(value) for value in values]
    return converted


class Demonstrations(Dataset):
    def __init__(self, folder, cured):
        self.frames = datasets.load_from_disk(folder).with_transform(to_tensors)
        self.timeline = self.frames.select_columns("action") if cured else self.frames  # at fault

    def __len__(self):
        return len(self.frames)

    def __getitem__(self, index):
        sample = self.frames[index]
        last = (index // EPISODE_FRAMES + 1) * EPISODE_FRAMES - 1
        future = [min(index + offset, last) for offset in range(HORIZON)]
        sample["action"] = torch.stack(self.timeline[future]["action"])  # at fault
        return sample


def make_loader(folder, cured):
    dataset = Demonstrations(folder, cured)
    return DataLoader(dataset, batch_size=BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True)


def train(loader, seconds):
    samples = 0
    start = time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_S)
            samples += len(batch["action"])
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        record_episodes(folder)
        rate = train(make_loader(folder, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
