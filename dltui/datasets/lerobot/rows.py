"""An episode's columns, from a bounded cache of parquet row groups."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from dltui.datasets.caching import Lru
from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot.catalog import Catalog, Placed
from dltui.datasets.lerobot.metadata import parquet_file
from dltui.datasets.lerobot.problems import Listener, Problem
from dltui.probe.measure.spans import count

_NUMBER_BYTES = 128 << 20
_IMAGE_BYTES = 256 << 20
_FOOTER_CHUNKS = 50_000
_CHUNKS_A_FOOTER = 20
_ARRAY_OVERHEAD = 200
_PIECE_BYTES = 16 << 20
_PIECE_IMAGES = 64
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
    array = getattr(column, "storage", column)
    numbers = _as_numbers(array)
    if numbers is not None:
        if numbers.shape[1:] == (1,) and feature.get("shape") == [1]:
            return numbers[:, 0]
        return numbers
    values = np.empty(len(array), object)
    for row, value in enumerate(array.to_pylist()):
        values[row] = value.get("bytes") if feature.get("dtype") == "image" and isinstance(value, dict) else value
    return values


def weight(columns: Columns) -> int:
    def of(column: Any) -> int:
        held = 0
        if column.dtype == object:
            held = sum(len(each) if isinstance(each, (bytes, str)) else 500 for each in column)
        return column.nbytes + held + _ARRAY_OVERHEAD

    return sum(map(of, columns.values()))


def fit_in_memory(catalog: Catalog, bytes_a_row: float, image_bytes: int) -> bool:
    """Whether `Rows` can keep all that it would read. Row groups also hold episodes that were not asked for."""
    lengths = list(catalog.lengths.values()) if catalog.packed else [each.length for each in catalog.episodes]
    files = len({each.data for each in catalog.episodes})
    chunks = _CHUNKS_A_FOOTER * files + len(lengths) * len(catalog.features)
    return bytes_a_row * sum(lengths) <= _NUMBER_BYTES and image_bytes <= _IMAGE_BYTES and chunks <= _FOOTER_CHUNKS


class Rows:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        features = catalog.features
        self.image_keys = [key for key, feature in features.items() if feature.get("dtype") == "image"]
        self._keys = list(
            dict.fromkeys([*(key for key in features if key not in catalog.cameras + self.image_keys), *_NEEDED])
        )
        self._footers: Lru[tuple[Any, list[int]]] = Lru(
            _FOOTER_CHUNKS, lambda each: _CHUNKS_A_FOOTER + len(each[1]) * each[0].num_columns
        )
        self._numbers: Lru[Columns] = Lru(_NUMBER_BYTES, weight)
        self._latest: Lru[Columns] = Lru(1)
        self._images: Lru[Columns] = Lru(_IMAGE_BYTES, weight)

    def columns(self, episode: Placed) -> Columns:
        """All but the cameras. They may be views of the cache."""
        return self._latest.get((episode.data, episode.number), lambda: self._columns(episode))

    def _columns(self, episode: Placed) -> Columns:
        path, (_, starts) = episode.data, self._footer(episode.data)
        first = episode.first_row
        end = episode.first_row + episode.length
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
            self._note(Problem("frame_index", message, episode.data, [episode.number]))
            columns["frame_index"] = np.arange(episode.length)
        return columns

    def image(self, episode: Placed, key: str, row: int) -> bytes:
        starts = self._footer(episode.data)[1]
        row += episode.first_row
        group = bisect_right(starts, row) - 1
        column = self._group(self._images, episode.data, group, [key]).get(key)
        if column is None or not isinstance(data := column[row - starts[group]], bytes):
            raise DatasetError(f"{self._catalog.store.locate(episode.data)} holds no image for {key} in row {row}")
        return data

    def _note(self, problem: Problem) -> None:
        self._catalog.note(problem)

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
            return footer, self._starts(footer)

        return self._footers.get(path, load)

    def _starts(self, footer: Any) -> list[int]:
        return list(accumulate((footer.row_group(at).num_rows for at in range(footer.num_row_groups)), initial=0))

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
            return self._as_columns({key: table[key].combine_chunks() for key in keys if key in present}, keys)

        return cache.get((path, group, keys[0]), load)

    def _as_columns(self, arrays: dict[str, Any], keys: list[str]) -> Columns:
        features = self._catalog.features
        for key in (features.keys() & keys) - arrays.keys() - {"frame_index"}:
            self._note(Problem("feature", f"The feature {key} is declared but has no column; it is left out."))
        return {key: _converted(array, features.get(key, {})) for key, array in arrays.items()}


class RowsInOrder(Rows):
    """For one thread that reads each file forwards. It takes row groups in small pieces, so they may have any size."""

    def __init__(self, catalog: Catalog, note: Listener) -> None:
        super().__init__(catalog)
        self._listener = note
        self._reading: dict[str, tuple[str, int, Columns, Iterator[tuple[int, Columns]]]] = {}
        """For each set of columns: its file, the number and content of its latest piece, and the pieces after that."""

    def _note(self, problem: Problem) -> None:
        self._listener(problem)

    def _piece_rows(self, group: Any) -> int:
        if self.image_keys:
            return _PIECE_IMAGES
        values = sum(group.column(at).num_values for at in range(group.num_columns))
        return max(1, group.num_rows * _PIECE_BYTES // max(1, 8 * values, group.total_byte_size))

    def _starts(self, footer: Any) -> list[int]:
        starts, end = list[int](), 0
        for group in map(footer.row_group, range(footer.num_row_groups)):
            starts += range(end, end + group.num_rows, self._piece_rows(group))
            end += group.num_rows
        return [*starts, end]

    def _group(self, cache: Lru[Columns], path: str, group: int, keys: list[str]) -> Columns:
        if keys[0] in self._reading and self._reading[keys[0]][0] == path:
            _, number, columns, pieces = self._reading[keys[0]]
        else:
            pieces = self._pieces(path, group, keys)
            number, columns = next(pieces)
        while number < group:
            number, columns = next(pieces)
        self._reading[keys[0]] = path, number, columns, pieces
        return columns

    def _pieces(self, path: str, first: int, keys: list[str]) -> Iterator[tuple[int, Columns]]:
        """Each piece from the `first` on, with its number."""
        footer, starts = self._footer(path)
        with parquet_file(self._catalog.store, path, footer) as file:
            present = [key for key in keys if key in file.schema_arrow.names]
            number = 0
            for at in range(footer.num_row_groups):
                group = footer.row_group(at)
                size = self._piece_rows(group)
                after = number + len(range(0, group.num_rows, size))
                if after > first:
                    for batch in file.iter_batches(size, [at], present, use_threads=False):
                        if present and len(batch) != starts[number + 1] - starts[number]:
                            raise DatasetError(f"{self._catalog.store.locate(path)} has rows too large to read")
                        if number >= first:
                            yield number, self._as_columns({key: batch[key] for key in present}, keys)
                        number += 1
                number = after
        raise DatasetError(f"{self._catalog.store.locate(path)} has fewer rows than its footer says")


def _joined(parts: list[Any]) -> Any:
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    return np.fromiter((row for part in parts for row in part.tolist()), object)
