"""The images are normalised in place, so each epoch normalises them once more."""

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __init__(self, copies):
        self.images = 255 * np.random.default_rng(0).random((256, 3, 16, 16), dtype="float32")
        self.copies = copies

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        image = torch.from_numpy(self.images[index])
        if self.copies:
            image = image.clone()
        image /= 255
        return image


def loader(copies=False, step_ms=30.0):
    """Cure: copies=true."""
    return DataLoader(Images(copies), batch_size=32, shuffle=True)
