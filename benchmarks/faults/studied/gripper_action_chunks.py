"""Whole rows are fetched for the action horizon, so 50 camera images are decoded and dropped for each sample.

Cure: query the action column alone.
Report: huggingface/lerobot 2895.
"""

import argparse
import io
import json
import os
import tempfile
import time
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import datasets
import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 8
STEP_SECONDS = 0.03
HORIZON = 50
FRAMES = 4000


def record(root):
    rng = np.random.default_rng(0)
    views = []
    for _ in range(20):
        buffer = io.BytesIO()
        Image.fromarray(rng.integers(0, 255, (16, 16, 3), dtype=np.uint8)).resize((96, 96)).save(buffer, "PNG")
        views.append({"bytes": buffer.getvalue(), "path": None})
    features = datasets.Features({"camera": datasets.Image(), "action": datasets.Sequence(datasets.Value("float32"))})
    columns = {"camera": [views[i % 20] for i in range(FRAMES)], "action": rng.normal(size=(FRAMES, 7)).tolist()}
    datasets.disable_progress_bars()
    datasets.Dataset.from_dict(columns, features=features).save_to_disk(str(root / "frames"))
    return datasets.load_from_disk(str(root / "frames"))


class Demonstrations(Dataset):
    def __init__(self, frames, controls):
        self.frames, self.controls = frames, controls

    def __len__(self):
        return FRAMES - HORIZON

    def __getitem__(self, index):
        image = np.array(self.frames[index]["camera"])
        actions = self.controls[list(range(index, index + HORIZON))]["action"]  # at fault
        return torch.from_numpy(image), torch.tensor(actions)


def make_loader(root, cured):
    frames = record(root)
    dataset = Demonstrations(frames, frames.select_columns("action") if cured else frames)  # at fault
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
