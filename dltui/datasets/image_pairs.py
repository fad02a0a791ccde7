"""Samples of several pictures, such as an image and its mask, all under the same random crop and flip."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset, default_collate

from dltui.datasets.images import load_image
from dltui.datasets.listing import PathList
from dltui.probe.measure.spans import note_failure, sampled_span


class ImagePairs(Dataset):
    """A sample has one file of each list in `images`, and then its mask if there are any."""

    def __init__(
        self,
        root: str,
        images: Sequence[Sequence[str]],
        masks: Sequence[str],
        transform: Callable[[Any], Any],
        framing: Sequence[Any],
    ) -> None:
        self._images = [PathList(root, names) for names in images]
        self._masks = PathList(root, masks)
        self.paths = self._images[0]
        self.transform = transform
        self._framing = framing

    def __len__(self) -> int:
        return len(self.paths)

    def _mask(self, index: int) -> Any:
        with sampled_span("mask"), Image.open(self._masks[index]) as opened:
            mask: Image.Image = opened.convert("I") if opened.mode.startswith("I;") else opened
            for step in self._framing:
                mask = step(mask)
            return torch.from_numpy(np.array(mask))

    def __getitem__(self, index: int) -> tuple[Any, ...] | None:
        # dltui's transforms draw from Python's generator, and torchvision's from torch's.
        pythons, torchs = random.getstate(), torch.get_rng_state()

        def rewind() -> None:
            random.setstate(pythons)
            torch.set_rng_state(torchs)

        framed = []
        for paths in self._images:
            if (image := load_image(paths[index], index)) is None:
                return None
            rewind()
            framed.append(self.transform(image))
        if not self._masks:
            return tuple(framed)
        rewind()
        try:
            return *framed, self._mask(index)
        except Exception as error:  # Pillow's decoders raise many types
            note_failure("decode", error, index, self._masks[index])
            return None


def _stacked_if_alike(tensors: list[Any]) -> Any:
    if len({(each.shape, each.dtype) for each in tensors}) == 1:
        return default_collate(tensors)
    return tensors


def collate_pairs(samples: list[tuple[Any, ...] | None]) -> tuple[Any, ...]:
    loaded = [sample for sample in samples if sample is not None]
    return tuple(_stacked_if_alike(list(part)) for part in zip(*loaded, strict=True)) or ([], [])
