"""An episode's columns, from a bounded cache of parquet row groups."""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from dltui.datasets.caching import Lru
from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot.catalog import Catalog, Placed
from dltui.datasets.lerobot.metadata import parquet_file
from dltui.datasets.lerobot.problems import Problem
from dltui.probe.measure.spans import count

_NUMBER_BYTES, _IMAGE_BYTES = 128 << 20, 256 << 20
_FOOTER_CHUNKS = 50_000
_ARRAY_OVERHEAD = 200
_NEEDED = ("timestamp", "episode_index", "task_index")

Columns = dict[str, Any]


def _is_list(array: Any) -> bool:
    return pa.types.is_list(array.type) or pa.types.is_large_list(array.type) or pa.types.is_fixed_size_list(array.type)


def _as_numbers(array: Any) -> Any:
    """With lerobot's types; None where the rows are not numbers of one shape."""
    shape = [len(array)]
    while _is_list(array) and not array.null_count:
        lengths = array.value_lengths().to_numpy()
        if not len(lengths) or lengths.min() != lengths.max():
            return None
        shape.append(int(lengths[0]))
        array = array.flatten()
    kinds = {pa.types.is_floating: np.float32, pa.types.is_integer: np.int64, pa.types.is_boolean: np.bool_}
    dtype = next((dtype for is_kind, dtype in kinds.items() if is_kind(array.type)), None)
    if dtype is None or array.null_count:
        return None
    return array.to_numpy(zero_copy_only=False).astype(dtype).reshape(shape)


def _converted(column: Any, feature: dict[str, Any]) -> Any:
    array = column.combine_chunks()
    array = getattr(array, "storage", array)
    numbers = _as_numbers(array)
    if numbers is not None:
        return numbers[:, 0] if numbers.shape[1:] == (1,) and feature.get("shape") == [1] else numbers
    values = np.empty(len(array), object)
    for row, value in enumerate(array.to_pylist()):
        values[row] = value.get("bytes") if feature.get("dtype") == "image" and isinstance(value, dict) else value
    return values


def _weight(columns: Columns) -> int:
    def of(column: Any) -> int:
        held = (
            sum(len(each) if isinstance(each, (bytes, str)) else 500 for each in column)
            if column.dtype == object
            else 0
        )
        return column.nbytes + held + _ARRAY_OVERHEAD

    return sum(map(of, columns.values()))


class Rows:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        features = catalog.features
        self.image_keys = [key for key, feature in features.items() if feature.get("dtype") == "image"]
        self._keys = list(
            dict.fromkeys([*(key for key in features if key not in catalog.cameras + self.image_keys), *_NEEDED])
        )
        self._footers: Lru[tuple[Any, list[int]]] = Lru(
            _FOOTER_CHUNKS, lambda each: 20 + len(each[1]) * each[0].num_columns
        )
        self._numbers: Lru[Columns] = Lru(_NUMBER_BYTES, _weight)
        self._latest: Lru[Columns] = Lru(1)
        self._images: Lru[Columns] = Lru(_IMAGE_BYTES, _weight)

    def columns(self, episode: Placed) -> Columns:
        """All but the cameras. They may be views of the cache."""
        return self._latest.get((episode.data, episode.number), lambda: self._columns(episode))

    def _columns(self, episode: Placed) -> Columns:
        path, (_, starts) = episode.data, self._footer(episode.data)
        first, end = episode.first_row, episode.first_row + episode.length
        if end > starts[-1] or (not self._catalog.packed and end != starts[-1]):
            raise self._contradiction(episode)
        parts = []
        for group in range(bisect_right(starts, first) - 1, bisect_right(starts, end - 1)):
            rows = slice(max(0, first - starts[group]), end - starts[group])
            parts.append(
                {key: column[rows] for key, column in self._group(self._numbers, path, group, self._keys).items()}
            )
        columns = parts[0] if len(parts) == 1 else {key: _joined([part[key] for part in parts]) for key in parts[0]}
        if self._catalog.packed and not columns["episode_index"][0] == columns["episode_index"][-1] == episode.number:
            raise self._contradiction(episode)
        if "frame_index" not in columns:
            message = "There is no frame_index column; rows are counted in its place."
            self._catalog.note(Problem("frame_index", message, episode.data, [episode.number]))
            columns["frame_index"] = np.arange(episode.length)
        return columns

    def image(self, episode: Placed, key: str, row: int) -> bytes:
        starts, row = self._footer(episode.data)[1], episode.first_row + row
        group = bisect_right(starts, row) - 1
        column = self._group(self._images, episode.data, group, [key]).get(key)
        if column is None or not isinstance(data := column[row - starts[group]], bytes):
            raise DatasetError(f"{self._catalog.store.locate(episode.data)} holds no image for {key} in row {row}")
        return data

    def _contradiction(self, episode: Placed) -> DatasetError:
        where = self._catalog.store.locate(episode.data)
        return DatasetError(
            f"{where} does not hold the {episode.length} rows that episode {episode.number} is said to have"
        )

    def _footer(self, path: str) -> tuple[Any, list[int]]:
        """The file's metadata, and the row at which each row group starts."""

        def load() -> tuple[Any, list[int]]:
            with parquet_file(self._catalog.store, path) as file:
                footer = file.metadata
            return footer, list(
                accumulate((footer.row_group(at).num_rows for at in range(footer.num_row_groups)), initial=0)
            )

        return self._footers.get(path, load)

    def _group(self, cache: Lru[Columns], path: str, group: int, keys: list[str]) -> Columns:
        def load() -> Columns:
            catalog, footer = self._catalog, self._footer(path)[0]
            with parquet_file(catalog.store, path, footer) as file:
                present = set(file.schema_arrow.names)
                table = file.read_row_group(group, [key for key in keys if key in present], use_threads=False)
            if not catalog.store.remote:
                chunks = (footer.row_group(group).column(at) for at in range(footer.num_columns))
                read = (chunk for chunk in chunks if chunk.path_in_schema.startswith(tuple(keys)))
                count("bytes_fetched", sum(chunk.total_compressed_size for chunk in read))
            for key in (catalog.features.keys() & keys) - present - {"frame_index"}:
                catalog.note(Problem("feature", f"The feature {key} is declared but has no column; it is left out."))
            return {key: _converted(table[key], catalog.features.get(key, {})) for key in keys if key in present}

        return cache.get((path, group, keys[0]), load)


def _joined(parts: list[Any]) -> Any:
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    return np.fromiter((row for part in parts for row in part.tolist()), object)
