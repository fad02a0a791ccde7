"""The slide is opened, and its tile directory parsed, again for every patch.

Cure: keep the opened slides in a cache in each worker.
Report: MedARC-AI/OpenMidnight 72.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
import torch
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.08
TILE, GRID = 32, 200


class Slide:
    def __init__(self, path):
        self.file = tifffile.TiffFile(path)
        self.page = self.file.pages[0]
        spans = zip(self.page.dataoffsets, self.page.databytecounts, strict=True)
        self.tiles = {divmod(number, GRID): span for number, span in enumerate(spans)}  # at fault

    def read_tile(self, row, column):
        offset, size = self.tiles[row, column]
        self.file.filehandle.seek(offset)
        return np.frombuffer(self.file.filehandle.read(size), np.uint8).reshape(TILE, TILE)

    def read_region(self, row, column):
        return np.block([[self.read_tile(row + y, column + x) for x in range(3)] for y in range(3)])


class Patches(Dataset):
    def __init__(self, path, cured):
        self.path, self.cured, self.slides = path, cured, {}

    def __len__(self):
        return (GRID - 2) ** 2

    def __getitem__(self, index):
        row, column = divmod(index, GRID - 2)
        if self.cured:
            if self.path not in self.slides:
                self.slides[self.path] = Slide(self.path)
            patch = self.slides[self.path].read_region(row, column)
        else:
            slide = Slide(self.path)  # at fault
            patch = slide.read_region(row, column)
            slide.file.close()
        view = torch.from_numpy(patch)
        return view, view.flip(1)


def build_dataset(root, cured):
    pixels = np.random.default_rng(0).integers(0, 255, (TILE * GRID, TILE * GRID), dtype=np.uint8)
    tifffile.imwrite(root / "slide.tif", pixels, tile=(TILE, TILE))
    return Patches(root / "slide.tif", cured)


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
        loader = DataLoader(dataset, batch_size=13, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
