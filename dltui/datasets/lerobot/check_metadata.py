"""What lerobot needs of a v3 dataset's metadata, beyond what dltui's own reader does."""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from dltui.datasets.lerobot.metadata import DTYPES, STATISTICS, TASKS, Metadata, pandas_index, parquet_file, read_text
from dltui.datasets.lerobot.problems import Problem
from dltui.datasets.lerobot_names import INFO
from dltui.datasets.stores import Store

LANGUAGE_COLUMNS = ("language_persistent", "language_events")
_SIZES = ("chunks_size", "data_files_size_in_mb", "video_files_size_in_mb")
_MOST_AXES = 5


def problems_of_metadata(store: Store, metadata: Metadata) -> Iterator[Problem]:
    for path in (INFO, STATISTICS):
        if path in store.files and store.read(path, 0, len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
            message = f"{path} starts with a byte-order mark, which lerobot cannot read."
            yield Problem("metadata", message, path, fix="Save it as UTF-8 without that mark (BOM).")
    # dltui's reader takes 6.0 for 6, and lerobot does not.
    info = json.loads(read_text(store, INFO))
    for message in _faults_of_info(info, metadata):
        yield Problem("metadata", f"In {INFO}, {message}.", INFO)
    yield from _problems_of_tasks(store)
    for path in metadata.episode_tables():
        yield from _problems_of_episodes(store, path, metadata.cameras)


def _is_positive(value: Any) -> bool:
    return isinstance(value, (int, float)) and value > 0


def _faults_of_info(info: dict[str, Any], metadata: Metadata) -> Iterator[str]:
    for name in ("total_episodes", "total_frames", "total_tasks"):
        if not _is_positive(info.get(name)):
            yield f"{name} must be a number above 0"
    if isinstance(info.get("total_episodes"), float):
        yield "total_episodes must be written without a decimal point"
    for name in _SIZES:
        if name in info and not _is_positive(info[name]):
            yield f"{name} must be a number above 0"
    if metadata.cameras and "video_path" in info and not info["video_path"]:
        yield "video_path is empty, though there are videos"
    for key, feature in info["features"].items():
        if key not in LANGUAGE_COLUMNS:
            yield from _faults_of_feature(key, feature)
    needed = ["index", "episode_index", "task_index", "action"]
    if metadata.cameras:
        needed.append("timestamp")
    for key in needed:
        if key not in info["features"]:
            yield f"features lacks {key}"


def _faults_of_feature(key: str, feature: dict[str, Any]) -> Iterator[str]:
    dtype = feature.get("dtype")
    shape = feature.get("shape")
    names = feature.get("names")
    if dtype not in DTYPES and not _is_arrow_type(dtype):
        yield f"the dtype of {key} is {json.dumps(dtype)}, which lerobot does not know"
    if not (shape and len(shape) <= _MOST_AXES):
        yield f"the shape of {key} must list 1 to {_MOST_AXES} sizes; that of a plain number is [1]"
    elif dtype in ("video", "image"):
        if len(shape) != 3:
            yield f"the shape of {key} must list its height, width and channels"
        elif not (isinstance(names, list) and len(names) >= 3):
            yield f'the names of {key} must name its three axes, as ["height", "width", "channels"] does'
    elif shape != [1] and any(isinstance(size, float) for size in shape):
        yield f"the shape of {key} must be written without decimal points"


def _is_arrow_type(dtype: Any) -> bool:
    return isinstance(dtype, str) and dtype.startswith(("timestamp[", "time32[", "time64[", "duration[", "date"))


def _problems_of_tasks(store: Store) -> Iterator[Problem]:
    with parquet_file(store, TASKS) as file:
        schema = file.schema_arrow
    if pandas_index(schema) is None:
        message = "The tasks' words are not the index of their table, so lerobot gives a task's number for its words."
        fix = f"In a copy, write {TASKS} with pandas, after `set_index('task')`."
        yield Problem("tasks", message, TASKS, fix=fix)


def _problems_of_episodes(store: Store, path: str, cameras: list[str]) -> Iterator[Problem]:
    with parquet_file(store, path) as file:
        schema = file.schema_arrow
    if "dataset_to_index" not in schema.names:
        yield Problem("metadata", "The episodes table lacks the column dataset_to_index.", path)
    for name in (f"videos/{key}/{part}_index" for key in cameras for part in ("chunk", "file")):
        if name not in schema.names:
            yield Problem("metadata", f"The episodes table lacks the column {name}.", path)
        elif not pa.types.is_integer(stored := schema.field(name).type):
            yield Problem("metadata", f"The episodes table holds {name} as {stored}, and not as whole numbers.", path)
