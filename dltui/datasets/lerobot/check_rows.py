"""The faults of a dataset's data files and of their rows."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot.catalog import Catalog, Placed
from dltui.datasets.lerobot.check_metadata import LANGUAGE_COLUMNS
from dltui.datasets.lerobot.metadata import NUMBER_DTYPES, TASKS, parquet_file
from dltui.datasets.lerobot.problems import Listener, Problem
from dltui.datasets.lerobot.rows import Columns, Rows
from dltui.datasets.stores import LocalStore, Store

Fault = tuple[str, str]
"""A kind of problem, and its message."""


def is_normalised(key: str) -> bool:
    """Whether lerobot gives this feature to a policy."""
    return key == "action" or key.startswith("observation")


def tables_in(store: Store, folder: str) -> list[str]:
    """The files that lerobot joins into one table, in its order. It takes hidden ones too, which a store omits."""
    if isinstance(store, LocalStore):
        paths = [PurePosixPath(each.relative_to(store.name)) for each in Path(store.name, folder).glob("*/*.parquet")]
    else:
        listed = (PurePosixPath(path) for path in store.files if path.endswith(".parquet"))
        paths = [each for each in listed if str(each.parent.parent) == folder]
    return [str(each) for each in sorted(paths)]


def faults_of_picture(catalog: Catalog, key: str, where: str, true: tuple[int, int, int]) -> Iterator[Fault]:
    """`true` is the channels, height and width of a picture that is stored."""
    shape = list(catalog.features[key].get("shape") or ())
    names = catalog.features[key].get("names")
    if len(shape) != 3:
        return
    channels_last = (*true[1:], true[0])
    if tuple(shape) not in (true, channels_last):
        yield "feature", f"{key} is declared with the shape {shape}, and {where} has {list(channels_last)}."
    elif catalog.packed and isinstance(names, list) and len(names) >= 3:
        taken = (shape[2], *shape[:2]) if names[2] in ("channel", "channels") else tuple(shape)
        if taken != true:
            yield "feature", f"By the names {names} of {key}, lerobot builds a policy for {taken[0]} channels."


class RowCheck:
    def __init__(self, catalog: Catalog, stated: dict[int, dict[str, Any]], note: Listener) -> None:
        self._catalog = catalog
        self._stated = stated
        self._note = note
        self._rows = Rows(catalog)
        self._tasks_by_place = dict(enumerate(text for _, text in catalog.metadata.tasks()))
        self._task_words = set(catalog.tasks.values())
        self._first_rows: dict[str, int] = {}
        """Where each data file starts in lerobot's table. It is empty unless all of the files are there."""

    def files(self, is_whole: bool) -> None:
        """lerobot joins a v3 dataset's data files by their names, whatever the episodes table says."""
        store = self._catalog.store
        total = 0
        first_rows = {}
        used = {episode.data for episode in self._catalog.episodes}
        joined = tables_in(store, "data")
        for path in sorted(used - set(joined)):
            message = "lerobot finds data files only as data/FOLDER/NAME.parquet."
            self._note(Problem("templates", message, path, fix="In a copy, put them there, and correct data_path."))
        for path in joined:
            if path not in store.files:
                continue
            try:
                with parquet_file(store, path) as file:
                    schema, length = file.schema_arrow, file.metadata.num_rows
            except DatasetError:  # The catalog has named it.
                continue
            for kind, message in self._faults_of_schema(schema):
                self._note(Problem(kind, message, path))
            if path in used:
                first_rows[path] = total
                total += length
        if is_whole:
            self._first_rows = first_rows

    def _faults_of_schema(self, schema: Any) -> Iterator[Fault]:
        features = self._catalog.metadata.features
        for field in schema:
            if (feature := features.get(field.name)) is None or feature.get("dtype") == "video":
                yield "feature", f"The column {field.name} is not among the features that are stored in rows."
            elif (
                feature.get("shape") == [1] and feature.get("dtype") in NUMBER_DTYPES and pa.types.is_nested(field.type)
            ):
                yield "feature", f"{field.name} holds lists, and lerobot wants plain numbers for the shape [1]."
        for key in ("frame_index", *self._rows.image_keys):
            if key in features and key not in schema.names:
                yield "feature", f"The feature {key} is declared but has no column."

    def episode(self, episode: Placed) -> Columns:
        """Notes its faults, and returns its columns."""
        columns = self._rows.columns(episode)
        faults = [*self._faults_of_numbering(episode, columns), *self._faults_of_images(episode)]
        for key, column in columns.items():
            if key not in LANGUAGE_COLUMNS:
                faults += self._faults_of_values(key, column)
        for kind, message in faults:
            self._note(Problem(kind, message, episode.data, [episode.number]))
        self._tasks(episode, columns)
        return columns

    def _faults_of_values(self, key: str, column: Any) -> Iterator[Fault]:
        feature = self._catalog.features.get(key, {})
        dtype, shape = feature.get("dtype"), feature.get("shape")
        if column.dtype == object:
            if dtype in NUMBER_DTYPES:
                yield "bad_values", f"{key} has empty values, text, or rows of different lengths."
            elif any(value is None for value in column):
                yield "bad_values", f"{key} has empty values."
            return
        is_finite = np.isfinite(column)
        if not is_finite.all():
            is_read = is_normalised(key) or key == "next.reward" or (key == "timestamp" and self._catalog.cameras)
            yield "bad_values" if is_read else "other_values", f"{key} holds NaN or infinity."
        if shape and shape != (true_shape := list(column.shape[1:]) or [1]):
            yield "feature", f"{key} is declared with the shape {shape}, and has {true_shape}."
        if self._catalog.packed and dtype and not _keeps_its_values(column[is_finite], dtype):
            yield "feature", f"{key} is declared as {dtype}, which does not hold its values."

    def _faults_of_numbering(self, episode: Placed, columns: Columns) -> Iterator[Fault]:
        counted = np.arange(episode.length)
        if "episode_index" in columns and (columns["episode_index"] != episode.number).any():
            yield "index", "episode_index is not the episode's number."
        if not np.array_equal(columns["frame_index"], counted):
            yield "frame_index", "frame_index does not count the episode's rows from 0."
        index = columns.get("index")
        is_numbered = index is not None and index.dtype != object
        if is_numbered and (np.diff(columns["index"].ravel()) != 1).any():
            yield "index", "index does not rise by 1 from row to row."
        if episode.data not in self._first_rows:
            return
        first = self._first_rows[episode.data] + episode.first_row
        stated = self._stated[episode.number]
        if is_numbered and columns["index"].min() != first:
            yield "index", "index is not the row's place in the whole dataset, so windows come from other rows."
        if (stated.get("dataset_from_index"), stated.get("dataset_to_index")) != (first, first + episode.length):
            yield "bounds", "dataset_from_index and dataset_to_index are not where the episode's rows stand."

    def _faults_of_images(self, episode: Placed) -> Iterator[Fault]:
        """Reads the headers of embedded images. On the Hub, reading all of them would download the dataset."""
        if self._catalog.store.remote and episode is not self._catalog.episodes[0]:
            return
        for key in self._rows.image_keys:
            shapes = set()
            try:
                for row in range(episode.length):
                    with Image.open(io.BytesIO(self._rows.image(episode, key, row))) as image:
                        shapes.add((len(image.getbands()), image.height, image.width))
            except (DatasetError, OSError, Image.DecompressionBombError):
                yield "bad_values", f"Some rows hold no image for {key}."
            for shape in sorted(shapes):
                yield from faults_of_picture(self._catalog, key, "an image", shape)

    def _tasks(self, episode: Placed, columns: Columns) -> None:
        def note(kind: str, message: str, path: str = episode.data) -> None:
            self._note(Problem(kind, message, path, [episode.number]))

        if "task_index" not in columns or columns["task_index"].dtype == object:
            return
        tasks = self._catalog.tasks
        numbers = set(columns["task_index"].ravel().tolist())
        if not numbers <= tasks.keys():
            note("tasks", "Rows name a task_index that the tasks table lacks.")
            return
        if self._catalog.packed and any(self._tasks_by_place.get(number) != tasks[number] for number in numbers):
            note("task_order", "Tasks do not stand at the places of their task_index, which lerobot goes by.", TASKS)
        listed = self._stated[episode.number].get("tasks")
        if not (isinstance(listed, list) and listed) or all(tasks[number] in listed for number in numbers):
            return
        if set(map(str, listed)) <= self._task_words:
            note("tasks", "Rows name a task that is not among their episode's.")
        else:
            note("task_names", "The list of episodes words a task otherwise than the tasks table does.")


def _keeps_its_values(values: Any, dtype: str) -> bool:
    """lerobot casts each column to its declared type."""
    if dtype not in NUMBER_DTYPES:
        return dtype not in ("string", "large_string")
    with np.errstate(invalid="ignore", over="ignore"):
        return bool((values.astype(dtype) == values).all())
