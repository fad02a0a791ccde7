"""A LeRobot dataset by index."""

from __future__ import annotations

import operator
import os
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

from torch.utils.data import Dataset

from dltui.datasets.lerobot.items import TOLERANCE_S, Item, Items, Sample
from dltui.datasets.lerobot.meta import Meta, RowIndices
from dltui.datasets.lerobot.opening import EpisodeFilter, downloaded, open_catalog
from dltui.datasets.lerobot.problems import Refuses
from dltui.datasets.lerobot.unpacked import for_random_access
from dltui.model.errors import UsageError


class LeRobotReader(Dataset):
    """A map-style dataset whose items equal those of lerobot's `LeRobotDataset`.

    `source` is a folder, or `hf://OWNER/NAME[@REVISION]`, which is downloaded; `download=True` allows more than 1 GiB
    without asking. Cameras decode on `threads`: by default one each, as far as the cores go, and at most 8.
    `window_read="per_sample"` reads a batch's samples one by one, for comparison. It raises where a frame may be
    wrong or a camera is absent; `episodes` and `exclude_cameras` leave those out. `strict=True` also raises at faults
    that can be worked round.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        delta_timestamps: Mapping[str, Sequence[float]] | None = None,
        episodes: Iterable[int] | None = None,
        exclude_cameras: Collection[str] = (),
        return_uint8: bool = False,
        image_transforms: Callable[[Any], Any] | None = None,
        threads: int | None = None,
        window_read: str = "batched",
        download: bool = False,
        strict: bool = False,
        episode_filter: EpisodeFilter | None = None,
        revision: str | None = None,
        depth_output_unit: str = "mm",
        tolerance_s: float = TOLERANCE_S,
    ) -> None:
        if window_read not in ("batched", "per_sample"):
            raise UsageError(f"window_read must be batched or per_sample, not {window_read!r}")
        catalog = open_catalog(
            source,
            episodes,
            episode_filter=episode_filter,
            revision=revision,
            refuses=Refuses.in_training(strict),
            exclude_cameras=exclude_cameras,
        )
        catalog = downloaded(catalog, download)
        self.fps = catalog.fps
        self.features = catalog.features
        self._items = Items(
            catalog,
            delta_timestamps,
            return_uint8,
            image_transforms,
            threads,
            depth_output_unit,
            tolerance_s,
            for_random_access,
        )
        self.meta = Meta(catalog, depth_output_unit)
        self._batched = window_read == "batched"
        self._starts = list(accumulate((episode.length for episode in catalog.episodes), initial=0))
        numbers = [episode.number for episode in catalog.episodes]
        self.episodes = None if episodes is None and episode_filter is None else numbers
        self.num_frames = len(self)
        self.num_episodes = len(numbers)
        self.root = self.meta.root
        self.repo_id = self.meta.repo_id
        self.depth_output_unit = depth_output_unit

    @property
    def image_transforms(self) -> Callable[[Any], Any] | None:
        return self._items.transforms

    def set_image_transforms(self, image_transforms: Callable[[Any], Any] | None) -> None:
        self._items.transforms = image_transforms

    @cached_property
    def absolute_to_relative_idx(self) -> Mapping[int, int] | None:
        """From a row's place in the whole dataset to its index here. None if they are the same."""
        if self.episodes is None:
            return None
        return RowIndices(self._items.catalog)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Item:
        return self._items.build([self._sample(index)])[0]

    def __getitems__(self, indices: Iterable[int]) -> list[Item]:
        if not self._batched:
            return [self[index] for index in indices]
        return self._items.build([self._sample(index) for index in indices])

    def _decode_channels_last(self, cameras: set[str]) -> None:
        self._items.channels_last = cameras

    def _files_of(self, index: int) -> set[str]:
        episode = self._items.catalog.episodes[bisect_right(self._starts, index) - 1]
        return {episode.data, *(episode.videos[key][0] for key in self._items.catalog.cameras)}

    def _sample(self, index: int) -> Sample:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for {len(self):,} frames")
        position = operator.index(index) % len(self)
        at = bisect_right(self._starts, position) - 1
        return self._items.sample(self._items.catalog.episodes[at], position - self._starts[at])
