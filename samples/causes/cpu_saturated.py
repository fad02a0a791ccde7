"""Every core is busy with one costly transform."""

import os

from PIL import Image, ImageFilter
from torch.utils.data import DataLoader, Dataset

import dltui


class Blurred(Dataset):
    def __init__(self, size):
        self.image = Image.effect_noise((size, size), 50)

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        with dltui.span("blur"):
            return self.image.filter(ImageFilter.GaussianBlur(4)).getpixel((0, 0))


def loader(size=512):
    """Cure: lower size, as resizing before the blur would. More workers change nothing."""
    cores = len(os.sched_getaffinity(0))
    return DataLoader(Blurred(size), batch_size=16, num_workers=min(cores, 256))
