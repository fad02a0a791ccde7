"""The manual's starved job. A sleep stands for the GPU's step, so it runs on any machine."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

IMAGES = sorted((Path(__file__).parents[2] / "samples" / "images").glob("*/*.jpg"))


class Photos(Dataset):
    def __init__(self, count):
        self.labels = pd.DataFrame({"name": [f"{n}.jpg" for n in range(count)], "label": np.arange(count) % 8})

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        name = f"{index}.jpg"
        row = self.labels[self.labels.name == name]
        image = Image.open(IMAGES[index % len(IMAGES)]).resize((64, 64), Image.NEAREST)
        return torch.from_numpy(np.array(image)), row.label.item()


if __name__ == "__main__":
    train_loader = DataLoader(Photos(400_000), batch_size=32, shuffle=True, num_workers=1)
    for _images, _labels in train_loader:
        time.sleep(0.065)
