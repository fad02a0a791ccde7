"""torchvision's ImageFolder, over the same files as the built-in dataset."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from torchvision.datasets import ImageFolder

from dltui.datasets.images import class_of, load_image


class _Unreadable(Exception):
    pass


class TorchvisionFolder(ImageFolder):
    """Its own listing would refuse flat folders and empty classes, and take `._x.jpg` for an image."""

    def __init__(self, root: str, names: Sequence[str], transform: Callable[[Any], Any]) -> None:
        self._names = names
        self._index = 0
        super().__init__(root, transform, loader=self._load)

    def find_classes(self, directory: str) -> tuple[list[str], dict[str, int]]:
        classes = sorted(set(map(class_of, self._names)))
        return classes, {name: number for number, name in enumerate(classes)}

    def make_dataset(self, directory: str, class_to_idx: dict[str, int], *_: Any, **__: Any) -> list[tuple[str, int]]:
        return [(os.path.join(directory, name), class_to_idx[class_of(name)]) for name in self._names]

    def _load(self, path: str) -> Any:
        if (image := load_image(path, self._index)) is None:
            raise _Unreadable
        return image

    def __getitem__(self, index: int) -> Any:
        self._index = index
        try:
            return super().__getitem__(index)
        except _Unreadable:
            return None
