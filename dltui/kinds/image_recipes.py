"""The usual transforms of an image, from dltui's classes or from torchvision's."""

from __future__ import annotations

from typing import Any

from PIL import Image

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


def _framing(library: Any, recipe: str, size: int, **options: Any) -> list[Any]:
    if recipe == "train":
        return [library.RandomResizedCrop(size, **options), library.RandomHorizontalFlip()]
    return [library.Resize(round(size * 256 / 224), **options), library.CenterCrop(size)]


def compose(library: Any, recipe: str, size: int) -> Any:
    if recipe == "none":
        return library.Compose([library.PILToTensor()])
    normalise = library.Normalize(_IMAGENET_MEAN, _IMAGENET_STD)
    return library.Compose([*_framing(library, recipe, size), library.ToTensor(), normalise])


def mask_framing(library: Any, recipe: str, size: int) -> list[Any]:
    """The same crop and flip for a mask, whose classes must not be blended."""
    if recipe == "none":
        return []
    return _framing(library, recipe, size, interpolation=Image.Resampling.NEAREST)
