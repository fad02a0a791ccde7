"""Each sample finds its image and its mask by matching a pattern against two large folders.

Cure: list the folders once at the start and look the names up.
Report: milesial/Pytorch-UNet 449.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.04
CARS = 8000


def make_data(root):
    rng = np.random.default_rng(0)
    Image.fromarray(rng.integers(0, 255, (64, 96, 3), dtype=np.uint8)).save(root / "car.jpg")
    Image.fromarray(rng.integers(0, 2, (64, 96), dtype=np.uint8)).save(root / "car.png")
    for folder, suffix in (("images", "jpg"), ("masks", "png")):
        (root / folder).mkdir()
        for number in range(CARS):
            (root / folder / f"car{number:05d}.{suffix}").hardlink_to(root / f"car.{suffix}")


class Cars(Dataset):
    def __init__(self, root, cured):
        self.root = root
        self.names = sorted(path.stem for path in (root / "images").iterdir())
        self.paths = {(path.parent.name, path.stem): path for path in root.glob("*/*")} if cured else None

    def __len__(self):
        return len(self.names)

    def picture(self, folder, name):
        if self.paths:
            path = self.paths[folder, name]
        else:
            (path,) = (self.root / folder).glob(f"{name}.*")  # at fault
        return np.array(Image.open(path))

    def __getitem__(self, index):
        name = self.names[index]
        return self.picture("images", name).astype(np.float32) / 255, self.picture("masks", name)


def make_loader(root, cured):
    return DataLoader(Cars(root, cured), batch_size=8, shuffle=True, num_workers=2)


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
