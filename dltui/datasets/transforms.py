"""The standard ImageNet transforms on Pillow and torch, named and called as torchvision's are."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

_BILINEAR = Image.Resampling.BILINEAR


@dataclass
class Compose:
    transforms: list[Callable[[Any], Any]]

    def __call__(self, image: Any) -> Any:
        for transform in self.transforms:
            image = transform(image)
        return image


@dataclass
class RandomResizedCrop:
    """8% to 100% of the area, at an aspect ratio from 3:4 to 4:3."""

    size: int
    interpolation: Image.Resampling = _BILINEAR

    def __call__(self, image: Image.Image) -> Image.Image:
        return image.crop(self._box(*image.size)).resize((self.size, self.size), self.interpolation)

    @staticmethod
    def _box(width: int, height: int) -> tuple[int, int, int, int]:
        for _ in range(10):
            area = width * height * random.uniform(0.08, 1)
            aspect = (4 / 3) ** random.uniform(-1, 1)
            across = round(math.sqrt(area * aspect))
            down = round(math.sqrt(area / aspect))
            if 0 < across <= width and 0 < down <= height:
                left = random.randint(0, width - across)
                top = random.randint(0, height - down)
                return left, top, left + across, top + down
        return _centred(width, height, min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3)))


def _centred(width: int, height: int, across: int, down: int) -> tuple[int, int, int, int]:
    left = round((width - across) / 2)
    top = round((height - down) / 2)
    return left, top, left + across, top + down


class RandomHorizontalFlip:
    def __call__(self, image: Image.Image) -> Image.Image:
        if random.random() < 0.5:
            return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return image


@dataclass
class Resize:
    """Scales the shorter side to `size`."""

    size: int
    interpolation: Image.Resampling = _BILINEAR

    def __call__(self, image: Image.Image) -> Image.Image:
        shorter = min(image.size)
        return image.resize(
            (image.width * self.size // shorter, image.height * self.size // shorter), self.interpolation
        )


@dataclass
class CenterCrop:
    size: int

    def __call__(self, image: Image.Image) -> Image.Image:
        return image.crop(_centred(*image.size, self.size, self.size))


class PILToTensor:
    def __call__(self, image: Image.Image) -> Any:
        return torch.from_numpy(np.array(image)).permute(2, 0, 1)


class ToTensor:
    def __call__(self, image: Image.Image) -> Any:
        return PILToTensor()(image).contiguous().float().div_(255)


class Normalize:
    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        self.mean, self.std = (torch.tensor(values).view(-1, 1, 1) for values in (mean, std))

    def __call__(self, image: Any) -> Any:
        return (image - self.mean).div_(self.std)
