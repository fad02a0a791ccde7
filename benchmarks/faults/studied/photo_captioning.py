"""One worker reads all the images from one HDF5 file on a slow disk (a sleep stands for the seek).

Cure: read image files directly, with more workers.
Report: sgrvinod/a-PyTorch-Tutorial-to-Image-Captioning 53.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

IMAGES = 200


class Captions(Dataset):
    def __init__(self, root, cured):
        self.root, self.cured, self.store = root, cured, None
        self.captions = np.load(root / "captions.npy")

    def __len__(self):
        return len(self.captions)

    def read_image(self, number):
        time.sleep(0.011)  # at fault
        if self.cured:
            return np.array(Image.open(self.root / f"{number}.bmp"))
        if self.store is None:
            self.store = h5py.File(self.root / "images.h5")
        return self.store["images"][number]

    def __getitem__(self, index):
        return torch.from_numpy(self.read_image(index % IMAGES)), torch.from_numpy(self.captions[index])


def train(loader, args):
    samples, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(0.052)  # the GPU step
            samples += len(batch[0])
            elapsed = time.perf_counter() - start
            if elapsed >= args.seconds:
                return samples / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        images = rng.integers(256, size=(IMAGES, 96, 96, 3), dtype=np.uint8)
        np.save(root / "captions.npy", rng.integers(9000, size=(4000, 20)))
        with h5py.File(root / "images.h5", "w") as store:
            store["images"] = images
        for number, image in enumerate(images):
            Image.fromarray(image).save(root / f"{number}.bmp")
        workers = 2 if args.cured else 1  # at fault
        dataset = Captions(root, args.cured)
        loader = DataLoader(dataset, batch_size=8, shuffle=True, num_workers=workers, persistent_workers=True)
        rate = train(loader, args)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
