"""A LeRobot dataset by index."""

from __future__ import annotations

import operator
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from torch.utils.data import Dataset

from dltui.datasets.lerobot.items import Item, Items, Sample
from dltui.datasets.lerobot.opening import downloaded, open_catalog
from dltui.model.errors import UsageError


class LeRobotReader(Dataset):
    """A map-style dataset whose items equal those of lerobot's `LeRobotDataset`.

    `source` is a folder, or `hf://OWNER/NAME[@REVISION]`, which is downloaded; `download=True` allows more than 1 GiB
    without asking. Cameras decode on `threads`: by default one each, and at most 8. `window_read="per_sample"` reads a
    batch's samples one by one, for comparison.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        delta_timestamps: Mapping[str, Sequence[float]] | None = None,
        episodes: Iterable[int] | None = None,
        return_uint8: bool = False,
        image_transforms: Callable[[Any], Any] | None = None,
        threads: int | None = None,
        window_read: str = "batched",
        download: bool = False,
    ) -> None:
        if window_read not in ("batched", "per_sample"):
            raise UsageError(f"window_read must be batched or per_sample, not {window_read!r}")
        catalog = downloaded(open_catalog(source, episodes), download)
        self.fps = catalog.fps
        self.features = catalog.features
        self._items = Items(catalog, delta_timestamps, return_uint8, image_transforms, threads)
        self._batched = window_read == "batched"
        self._starts = list(accumulate((episode.length for episode in catalog.episodes), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Item:
        return self._items.build([self._sample(index)])[0]

    def __getitems__(self, indices: Iterable[int]) -> list[Item]:
        if not self._batched:
            return [self[index] for index in indices]
        return self._items.build([self._sample(index) for index in indices])

    def _sample(self, index: int) -> Sample:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for {len(self):,} frames")
        position = operator.index(index) % len(self)
        at = bisect_right(self._starts, position) - 1
        return self._items.sample(self._items.catalog.episodes[at], position - self._starts[at])
