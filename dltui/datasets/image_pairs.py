"""Images with their masks, both under the same random crop and flip."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset, default_collate

from dltui.datasets.images import load_image
from dltui.datasets.listing import PathList
from dltui.probe.measure.spans import note_failure, sampled_span


class ImagePairs(Dataset):
    def __init__(
        self, root: str, masks: Mapping[str, str], transform: Callable[[Any], Any], framing: Sequence[Any]
    ) -> None:
        self.paths, self._masks = PathList(root, list(masks)), PathList(root, list(masks.values()))
        self.transform, self._framing = transform, framing

    def __len__(self) -> int:
        return len(self.paths)

    def _mask(self, index: int) -> Any:
        with sampled_span("mask"), Image.open(self._masks[index]) as opened:
            mask: Image.Image = opened.convert("I") if opened.mode.startswith("I;") else opened
            for step in self._framing:
                mask = step(mask)
            return torch.from_numpy(np.array(mask))

    def __getitem__(self, index: int) -> tuple[Any, Any] | None:
        if (image := load_image(self.paths[index], index)) is None:
            return None
        # dltui's transforms draw from Python's generator, and torchvision's from torch's.
        pythons, torchs = random.getstate(), torch.get_rng_state()
        framed = self.transform(image)
        random.setstate(pythons)
        torch.set_rng_state(torchs)
        try:
            return framed, self._mask(index)
        except Exception as error:  # Pillow's decoders raise many types
            note_failure("decode", error, index, self._masks[index])
            return None


def _stacked_if_alike(tensors: list[Any]) -> Any:
    return default_collate(tensors) if len({(each.shape, each.dtype) for each in tensors}) == 1 else tensors


def collate_pairs(samples: list[tuple[Any, Any] | None]) -> tuple[Any, Any]:
    loaded = [sample for sample in samples if sample is not None]
    return _stacked_if_alike([image for image, _ in loaded]), _stacked_if_alike([mask for _, mask in loaded])
