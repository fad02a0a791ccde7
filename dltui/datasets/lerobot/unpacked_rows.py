"""A large dataset's rows as plain records in a cached file, where reading one costs the same at any size.

An episode is one array of records. A value that is not numbers of one shape, such as a text or an image, stands apart,
and its record says where.
"""

from __future__ import annotations

import contextlib
import functools
import marshal
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dltui.datasets.disk_cache import MARSHAL_VERSION, CachedFile, Progress, Recipe, Writer
from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot.catalog import Catalog, Placed
from dltui.datasets.lerobot.problems import Problem
from dltui.datasets.lerobot.rows import Columns, Rows, RowsInOrder, fit_in_memory, weight

_FORMAT = 1
"""It must go up with each change to the file, or to what `Rows` makes of a column."""
_PLACE = np.dtype([("start", "<i8"), ("length", "<i8")])
_APART = "apart"
_PROGRESS_EVERY_S = 0.5

_Layout = tuple[tuple[str, str, tuple[int, ...]], ...]
"""Each column's name, its type or `_APART`, and the shape of one row."""


def _record_type(layout: _Layout) -> Any:
    return np.dtype([(key, _PLACE if kind == _APART else kind, shape) for key, kind, shape in layout], align=True)


class _Values:
    """A column whose values stand apart. It reads like an array of objects."""

    dtype = np.dtype(object)

    def __init__(self, file: CachedFile, places: Any) -> None:
        self._file = file
        self._places = places

    def item(self, row: int) -> Any:
        return marshal.loads(self._file.read(*self._places.item(row)))

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, np.ndarray):
            return np.fromiter(map(self.item, rows.tolist()), object, len(rows))
        return self.item(rows)


class _UnpackedRows(Rows):
    def __init__(self, catalog: Catalog, file: CachedFile, has_images: bool) -> None:
        super().__init__(catalog)
        self._file = file
        self._has_images = has_images
        start, count = file.contents["episodes"]
        table = memoryview(file.memory)[start : start + 3 * 8 * count].cast("q")
        self._episodes = table[:count]
        self._offsets = table[count : 2 * count]
        self._layout_of = table[2 * count :]
        self._layouts = [(layout, _record_type(layout)) for layout in file.contents["layouts"]]

    def _records(self, episode: Placed) -> tuple[_Layout, Any]:
        at = bisect_left(self._episodes, episode.number)
        layout, record_type = self._layouts[self._layout_of[at]]
        return layout, np.ndarray(episode.length, record_type, self._file.memory, self._offsets[at])

    def columns(self, episode: Placed) -> Columns:
        layout, records = self._records(episode)
        columns = {}
        for key, kind, _ in layout:
            if kind != _APART:
                columns[key] = records[key]
            elif key not in self.image_keys:
                columns[key] = _Values(self._file, records[key])
        return columns

    def image(self, episode: Placed, key: str, row: int) -> bytes:
        if not self._has_images:
            return super().image(episode, key, row)
        return self._file.read(*self._records(episode)[1][key].item(row))


def _add_apart(writer: Writer, values: Iterable[bytes]) -> Any:
    return np.array([(writer.add(value), len(value)) for value in values], _PLACE)


def _add_episode(writer: Writer, columns: Columns, where: str) -> tuple[int, _Layout]:
    layout, fields = [], {}
    for key, column in columns.items():
        fields[key] = column
        if column.dtype == object:
            try:
                values = [marshal.dumps(value, MARSHAL_VERSION) for value in column]
            except ValueError:
                raise DatasetError(f"{where}: {key} holds values that are no numbers, text or lists") from None
            fields[key] = _add_apart(writer, values)
        kind = _APART if fields[key].dtype == _PLACE else column.dtype.str
        layout.append((key, kind, fields[key].shape[1:]))
    records = np.zeros(len(columns["frame_index"]), _record_type(tuple(layout)))
    for key, field in fields.items():
        records[key] = field
    return writer.add(records.view(np.uint8)), tuple(layout)


def _write(catalog: Catalog, image_keys: list[str], writer: Writer) -> dict[str, Any]:
    problems: dict[str, Problem] = {}

    def note(problem: Problem) -> None:
        problems.setdefault(problem.message, problem)

    rows = RowsInOrder(catalog, note)
    episodes = sorted((each for each in catalog.episodes if each.length), key=lambda each: (each.data, each.first_row))
    layouts: dict[_Layout, int] = {}
    table, said_at = [], time.monotonic()
    for done, episode in enumerate(episodes):
        columns = dict(rows.columns(episode))
        for key in image_keys:
            columns[key] = _add_apart(writer, (rows.image(episode, key, row) for row in range(episode.length)))
        start, layout = _add_episode(writer, columns, catalog.store.locate(episode.data))
        table.append((episode.number, start, layouts.setdefault(layout, len(layouts))))
        if time.monotonic() - said_at > _PROGRESS_EVERY_S:
            writer.progress(f"Unpacking rows, once: {done:,} of {len(episodes):,} episodes")
            said_at = time.monotonic()
    return {
        "episodes": (writer.add(np.array(sorted(table), np.int64).T.tobytes()), len(table)),
        "layouts": list(layouts),
        "problems": [(each.kind, each.message, each.path, list(each.episodes)) for each in problems.values()],
    }


def _bytes_to_unpack(catalog: Catalog, image_keys: list[str]) -> int:
    """An estimate from the first episode. It is 0 if the rows fit in each process's own caches."""
    first = next((each for each in catalog.episodes if each.length), None)
    if first is None:
        return 0
    rows = RowsInOrder(catalog, lambda _: None)
    columns = rows.columns(first)
    frames = sum(each.length for each in catalog.episodes)
    image_bytes = frames * sum(len(rows.image(first, key, first.length // 2)) for key in image_keys)
    file_bytes = 0
    if image_keys:
        file_bytes = sum(map(catalog.store.size, {each.data for each in catalog.episodes}))
    if fit_in_memory(catalog, weight(columns) / first.length, max(image_bytes, file_bytes)):
        return 0
    return image_bytes + frames * sum(column.nbytes for column in columns.values()) // first.length


def unpacked_rows(catalog: Catalog, progress: Progress, with_images: bool) -> Callable[[], Rows]:
    """What makes each process's `Rows`. A small dataset is read from its own files."""
    image_keys = Rows(catalog).image_keys if with_images else []
    expected_bytes = 0
    with contextlib.suppress(DatasetError):  # That fault is raised when the episode is read.
        expected_bytes = _bytes_to_unpack(catalog, image_keys)
    if not expected_bytes:
        return functools.partial(Rows, catalog)
    places = [(each.data, each.first_row, each.length) for each in catalog.episodes]
    features = {key: each for key, each in catalog.features.items() if key not in catalog.cameras}
    recipe = Recipe(
        what="rows",
        root=catalog.store.name,
        sources=sorted(map(catalog.store.locate, {each.data for each in catalog.episodes})),
        choice=([each.number for each in catalog.episodes], image_keys),
        details=(_FORMAT, catalog.packed, features, places),
        expected_bytes=expected_bytes,
        write=functools.partial(_write, catalog, image_keys),
    )
    file = CachedFile(recipe, progress)
    for problem in file.contents["problems"]:
        catalog.note(Problem(*problem))
    return functools.partial(_UnpackedRows, catalog, file, with_images)
