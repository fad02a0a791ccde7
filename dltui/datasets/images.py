"""A folder of images as a torch dataset that outlives its broken files."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image, UnidentifiedImageError
from torch.utils.data import Dataset, default_collate

from dltui.datasets.listing import PathList
from dltui.probe.measure.spans import note_failure, sampled_span

_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"BM", b"II*\0", b"MM\0*", b"P5\n", b"P6\n")


def class_of(name: str) -> str:
    """A file's class is its top folder; files outside any share one class."""
    if os.sep not in name:
        return ""
    return name.partition(os.sep)[0]


def is_image(data: bytes) -> bool:
    return data.startswith(_SIGNATURES) or data[8:12] in (b"WEBP", b"avif")


def decode_image(data: bytes) -> Image.Image:
    """In RGB."""
    with sampled_span("decode"):
        try:
            image: Image.Image = Image.open(io.BytesIO(data))
        except UnidentifiedImageError:
            raise OSError("not an image that Pillow can read") from None
        image.load()
        if image.mode == "P":  # by way of RGBA, which a palette with transparency needs
            image = image.convert("RGBA")
        if image.mode == "RGB":
            return image
        return image.convert("RGB")


def load_image(path: str, index: int | None = None) -> Image.Image | None:
    """The image, or None after noting why not."""
    stage = "read"
    try:
        with sampled_span("read"), open(path, "rb", buffering=0) as file:
            data = file.read()
        stage = "decode"
        return decode_image(data)
    except Exception as error:  # Pillow's decoders raise many types
        note_failure(stage, error, index, path)
    return None


class ImageFiles(Dataset):
    def __init__(self, root: str, names: Sequence[str], transform: Callable[[Any], Any]) -> None:
        self.paths = PathList(root, names)
        self.classes = sorted(set(map(class_of, names)))
        numbers = {name: number for number, name in enumerate(self.classes)}
        self.labels = np.array([numbers[class_of(name)] for name in names], dtype=np.int64)
        self.transform = transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, int] | None:
        image = load_image(self.paths[index], index)
        if image is None:
            return None
        return self.transform(image), int(self.labels[index])


def collate_loaded(samples: list[tuple[Any, int] | None]) -> tuple[Any, Any]:
    """Images and labels, without the failures. Images of different sizes stay a list."""
    loaded = [sample for sample in samples if sample is not None]
    images = [image for image, _ in loaded]
    labels = torch.tensor([label for _, label in loaded], dtype=torch.int64)
    if len({image.shape for image in images}) == 1:
        return default_collate(images), labels
    return images, labels
