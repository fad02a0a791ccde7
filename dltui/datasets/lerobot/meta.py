"""What lerobot's policies and samplers ask of a dataset's `meta`."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dltui.datasets.errors import MissingFile
from dltui.datasets.lerobot.catalog import Catalog
from dltui.datasets.lerobot.depth import is_depth, to_unit
from dltui.datasets.lerobot.statistics import pooled_statistics

_LANGUAGE_COLUMNS = ("language_persistent", "language_events")


class EpisodeTable:
    """`table[number]` is an episode's row, and `table[name]` a column."""

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        self._rows = rows
        self.column_names = list(dict.fromkeys(name for row in rows[:1] for name in row))

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._rows)

    def __getitem__(self, key: int | str) -> Any:
        if isinstance(key, str):
            return [row[key] for row in self._rows]
        return self._rows[key]


class RowIndices(Mapping[int, int]):
    """From a row's place in the whole dataset to its index among the chosen episodes. It holds nothing for each row."""

    def __init__(self, catalog: Catalog) -> None:
        chosen = {episode.number for episode in catalog.episodes}
        self._places: list[int] = []
        self._indices = [0]
        place = 0
        for number, length in catalog.lengths.items():
            if number in chosen:
                self._places.append(place)
                self._indices.append(self._indices[-1] + length)
            place += length

    def __len__(self) -> int:
        return self._indices[-1]

    def __iter__(self) -> Iterator[int]:
        for at, place in enumerate(self._places):
            yield from range(place, place + self._indices[at + 1] - self._indices[at])

    def __getitem__(self, place: int) -> int:
        at = bisect_right(self._places, place) - 1
        index = self._indices[at] + int(place) - self._places[at]
        if at < 0 or index >= self._indices[at + 1]:
            raise KeyError(place)
        return index


class Meta:
    """It describes the whole dataset, whichever episodes are read. Lengths and bounds are those of the files."""

    def __init__(self, catalog: Catalog, depth_output_unit: str) -> None:
        self._catalog = catalog
        self._depth_unit = depth_output_unit
        self.info = catalog.metadata.info
        self.fps = catalog.fps
        self.root = Path(catalog.store.name)
        self.robot_type = self.info.get("robot_type")
        self.repo_id = catalog.repo_id
        self.features = {
            key: {**each, "shape": tuple(each.get("shape") or ())} for key, each in catalog.features.items()
        }
        self.total_episodes = len(catalog.lengths)
        self.total_frames = sum(catalog.lengths.values())
        self.total_tasks = len(catalog.tasks)

    def _keys(self, *types: str) -> list[str]:
        return [key for key, each in self.features.items() if each.get("dtype") in types]

    @property
    def camera_keys(self) -> list[str]:
        return self._keys("video", "image")

    @property
    def video_keys(self) -> list[str]:
        return self._keys("video")

    @property
    def image_keys(self) -> list[str]:
        return self._keys("image")

    @property
    def depth_keys(self) -> list[str]:
        return [key for key, each in self.features.items() if is_depth(each)]

    @property
    def names(self) -> dict[str, Any]:
        return {key: each.get("names") for key, each in self.features.items()}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {key: each["shape"] for key, each in self.features.items()}

    @property
    def has_language_columns(self) -> bool:
        return any(name in self.features for name in _LANGUAGE_COLUMNS)

    @cached_property
    def episodes(self) -> EpisodeTable:
        stated = self._catalog.metadata.episode_rows()
        rows = []
        first = 0
        for number, length in self._catalog.lengths.items():
            rows.append(
                stated[number] | {"length": length, "dataset_from_index": first, "dataset_to_index": first + length}
            )
            first += length
        return EpisodeTable(rows)

    @cached_property
    def tasks(self) -> Any:
        import pandas

        numbers = sorted(self._catalog.tasks)
        return pandas.DataFrame(
            {"task_index": numbers}, pandas.Index(map(self._catalog.tasks.get, numbers), name="task")
        )

    def get_task_index(self, task: str) -> int | None:
        return next((number for number, text in self._catalog.tasks.items() if text == task), None)

    @cached_property
    def stats(self) -> dict[str, dict[str, Any]] | None:
        try:
            stats = pooled_statistics(self._catalog.metadata.statistics()[1])
        except MissingFile:
            return None
        for key in stats.keys() & self.depth_keys:
            for name in stats[key].keys() - {"count"}:
                stats[key][name] = to_unit(np.asarray(stats[key][name]), self.features[key], self._depth_unit)
        return stats
