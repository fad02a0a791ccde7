"""Each X-ray is shrunk in scikit-image's way, a float64 Gaussian filter and a spline zoom, far slower than OpenCV's.

Cure: resize with cv2.resize.
Report: mlmed/torchxrayvision 11 (scikit-image is not installed, so its two scipy calls stand for it).
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy import ndimage
from torch.utils.data import DataLoader, Dataset

STEP_SECONDS = 0.14
STUDIES = 48
SIDE = 224


def make_data(root):
    rng = np.random.default_rng(0)
    for i in range(STUDIES):
        tissue = rng.integers(0, 255, (16, 16), dtype=np.uint8)
        cv2.imwrite(str(root / f"{i:03d}.jpg"), cv2.resize(tissue, (1024, 1024), interpolation=cv2.INTER_CUBIC))
    np.save(root / "findings.npy", rng.integers(0, 2, (STUDIES, 14)).astype(np.float32))


class ToInput:
    def __init__(self, cured):
        self.cured = cured

    def __call__(self, image):
        if self.cured:
            return cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        ratio = image.shape[0] / SIDE
        smooth = ndimage.gaussian_filter(image.astype(np.float64), (ratio - 1) / 2, mode="mirror")  # at fault
        return ndimage.zoom(smooth, 1 / ratio, order=1, mode="mirror", grid_mode=True)  # at fault


class Radiographs(Dataset):
    def __init__(self, root, transform):
        self.paths = sorted(root.glob("*.jpg"))
        self.findings = np.load(root / "findings.npy")
        self.transform = transform

    def __len__(self):
        return 8000

    def __getitem__(self, index):
        index %= len(self.paths)
        image = self.transform(cv2.imread(str(self.paths[index]), cv2.IMREAD_GRAYSCALE))
        image = (image.astype(np.float32) / 127.5 - 1) * 1024
        return torch.from_numpy(image)[None], self.findings[index]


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
        dataset = Radiographs(root, ToInput(args.cured))
        loader = DataLoader(dataset, batch_size=12, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
