"""The Gaussian score map of each image is rendered anew, character by character, on every visit.

Cure: render the maps once before training, save them as .npy files and load those.
Report: brooklyn1900/CRAFT_pytorch 10.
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
SIDE, IMAGES, CHARACTERS = 320, 24, 450
cv2.setNumThreads(0)


def region_scores(boxes):
    axis = np.linspace(-2.5, 2.5, 64, dtype=np.float32)
    bump = np.exp(-(axis[:, None] ** 2 + axis**2) / 2)
    square = np.float32([[0, 0], [63, 0], [63, 63], [0, 63]])
    scores = np.zeros((SIDE, SIDE), np.float32)
    for box in boxes:
        matrix = cv2.getPerspectiveTransform(square, box)
        scores = np.maximum(scores, cv2.warpPerspective(bump, matrix, (SIDE, SIDE)))  # at fault
    return scores


class Signs(Dataset):
    def __init__(self, root, boxes, cured):
        self.root, self.boxes, self.cured = root, boxes, cured

    def __len__(self):
        return IMAGES * 100

    def __getitem__(self, index):
        number = index % IMAGES
        image = cv2.imread(str(self.root / f"{number}.jpg"))
        if self.cured:
            scores = np.load(self.root / f"{number}.npy")
        else:
            scores = region_scores(self.boxes[number])  # at fault
        return torch.from_numpy(image), torch.from_numpy(scores)


def build_dataset(root, cured):
    rng = np.random.default_rng(0)
    outline = np.array([[0, 0], [12, 1], [12, 17], [0, 16]])
    boxes = (rng.uniform(0, SIDE - 20, (IMAGES, CHARACTERS, 1, 2)) + outline).astype(np.float32)
    for number in range(IMAGES):
        image = cv2.resize(rng.integers(0, 255, (32, 32, 3), dtype=np.uint8), (SIDE, SIDE))
        cv2.imwrite(str(root / f"{number}.jpg"), image)
        if cured:
            np.save(root / f"{number}.npy", region_scores(boxes[number]))
    return Signs(root, boxes, cured)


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
        loader = DataLoader(dataset, batch_size=10, shuffle=True, num_workers=2, persistent_workers=True)
        rate = train(loader, args.seconds)
        del loader
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
