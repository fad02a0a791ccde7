"""What a dataset says about itself. `catalog` checks it against the files."""

from __future__ import annotations

import contextlib
import json
import math
import re
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot_names import INFO, V1_INFO
from dltui.datasets.stores import LFS_MARK, LocalStore, Store
from dltui.model.text import decode_text

MAX_METADATA_BYTES = 256 << 20
_VERSIONS = ("v2.0", "v2.1", "v3.0")
_EPISODE_LINES = "meta/episodes.jsonl"
_TEMPLATES = {
    False: (
        "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    ),
    True: (
        "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    ),
}


def _number(text: str) -> float:
    """A table library writes 47 as 47.0."""
    return int(float(text)) if float(text).is_integer() else float(text)


_DECODER = json.JSONDecoder(parse_float=_number)


@dataclass
class Episode:
    number: int
    length: int
    data: str
    offset: int | None = None
    """Its first row's global index, where v3 states one."""
    videos: dict[str, tuple[str, float, float]] = field(default_factory=dict)
    """Each camera's file, and the seconds at which the episode starts and ends in it."""


@contextlib.contextmanager
def parquet_file(store: Store, path: str, footer: Any = None) -> Iterator[Any]:
    store.size(path)
    source = store.locate(path) if isinstance(store, LocalStore) else store.open(path)
    try:
        with pq.ParquetFile(source, metadata=footer, pre_buffer=store.remote) as file:
            yield file
    except DatasetError:
        raise
    except (pa.ArrowException, OSError) as error:
        store.refuse_pointer(path)
        cause = "its footer is missing, as when a recording is cut off" if "magic bytes" in str(error) else error
        raise DatasetError(f"{store.locate(path)} cannot be read as parquet: {cause}".splitlines()[0]) from None


def _text(store: Store, path: str) -> str:
    if (size := store.size(path)) > MAX_METADATA_BYTES:
        raise DatasetError(f"{store.locate(path)} is larger than the limit of {MAX_METADATA_BYTES >> 20} MiB")
    if (data := store.read(path, 0, size)).startswith(LFS_MARK):
        store.refuse_pointer(path)
    return decode_text(data, store.locate(path))


def _parse(text: str, where: str, first_line: int = 1) -> dict[str, Any]:
    try:
        parsed = _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise DatasetError(
            f"{where}, line {line}: not valid JSON ({getattr(error, 'msg', 'nested too deep')})"
        ) from None
    if not isinstance(parsed, dict):
        raise DatasetError(f"{where}, line {first_line}: expected a JSON object")
    return parsed


def _numbered_objects(store: Store, path: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(_text(store, path).split("\n"), 1):
        if line := line.strip().lstrip("\ufeff"):
            yield number, _parse(line, store.locate(path), number)


def _objects(store: Store, path: str) -> Iterator[dict[str, Any]]:
    return (record for _, record in _numbered_objects(store, path))


def _json_lines(store: Store, path: str, **types: type) -> Iterator[Any]:
    for number, record in _numbered_objects(store, path):
        for name, kind in types.items():
            if not isinstance(record.get(name), kind):
                wanted = "text" if kind is str else "a whole number"
                raise DatasetError(f"{store.locate(path)}, line {number}: '{name}' must be {wanted}")
        yield [record[name] for name in types]


def _first_empty(columns: dict[str, list[Any]]) -> str:
    empty = (f"{name} is empty in row {values.index(None)}" for name, values in columns.items() if None in values)
    return next(empty, "a value is no number")


class Metadata:
    def __init__(self, store: Store) -> None:
        self._store = store
        if INFO not in store.files and V1_INFO in store.files:
            version = _parse(_text(store, V1_INFO), store.locate(V1_INFO)).get("codebase_version", "v1")
            raise DatasetError(
                f"{store.name} is in LeRobot's format {version}, and this dltui reads {', '.join(_VERSIONS)}; "
                "lerobot 0.3's convert_dataset_v1_to_v2 converts it"
            )
        self._source = _text(store, INFO)
        info = self.info = _parse(self._source, store.locate(INFO))
        version = str(info.get("codebase_version"))
        if version not in _VERSIONS:
            raise self._mistake("codebase_version", f"is {version}; this dltui reads {', '.join(_VERSIONS)}")
        self.packed = version.startswith("v3")
        """Whether a file holds many episodes."""
        fps, features = info.get("fps"), info.get("features")
        if not (isinstance(fps, (int, float)) and 0 < fps < math.inf):
            raise self._mistake("fps", "must be a number above 0")
        if not (isinstance(features, dict) and all(isinstance(each, dict) for each in features.values())):
            raise self._mistake("features", "must hold an object for each feature")
        self.fps: float = fps
        self.features: dict[str, dict[str, Any]] = features
        self.cameras = [key for key, feature in features.items() if feature.get("dtype") == "video"]

    def _mistake(self, key: str, reason: str) -> DatasetError:
        line = self._source.count("\n", 0, max(0, self._source.find(f'"{key}"'))) + 1
        return DatasetError(f"{self._store.locate(INFO)}, line {line}: {key} {reason}")

    def _template(self, key: str) -> Callable[..., str]:
        template = str(self.info.get(key) or _TEMPLATES[self.packed][key == "video_path"])
        if not self.packed:  # other tools spell the chunk in other ways
            template = re.sub(r"\{\w*chunk\w*(?=[:}])", "{episode_chunk", template)
        known = {"video_key", *(("chunk_index", "file_index") if self.packed else ("episode_chunk", "episode_index"))}
        try:
            fields = [part[1:3] for part in string.Formatter().parse(template) if part[1] is not None]
            if not all(name in known and re.fullmatch(r"(0?\d{1,2})?d?", spec or "") for name, spec in fields):
                raise ValueError(template)
            cameras = self.cameras if key == "video_path" else [""]
            paths = [template.format(**dict.fromkeys(known, 0) | {"video_key": camera}) for camera in cameras]
        except ValueError:
            raise self._mistake(key, f"may only hold {', '.join(sorted(known))}") from None
        if any(path.startswith(("/", "~")) or ".." in re.split(r"[/\\]", path) or "://" in path for path in paths):
            raise self._mistake(key, "leads outside the dataset's folder")
        return template.removeprefix("./").format

    def episodes(self) -> list[Episode]:
        data, video = self._template("data_path"), self._template("video_path")
        if self.packed:
            return [episode for path in self._episode_tables() for episode in self._packed_episodes(path, data, video)]
        chunk, episodes = self.info.get("chunks_size") or 1000, []
        if not isinstance(chunk, int):
            raise self._mistake("chunks_size", "must be a whole number")
        for number, length in _json_lines(self._store, _EPISODE_LINES, episode_index=int, length=int):
            names = {"episode_index": number, "episode_chunk": number // chunk}
            videos = {key: (video(video_key=key, **names), 0.0, math.inf) for key in self.cameras}
            episodes.append(Episode(number, length, data(video_key="", **names), videos=videos))
        return episodes

    def _packed_episodes(self, path: str, data: Callable[..., str], video: Callable[..., str]) -> list[Episode]:
        with parquet_file(self._store, path) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith(("stats", "tasks", "meta"))]
            columns = file.read(names, use_threads=False).to_pydict()

        def paths(prefix: str, template: Callable[..., str], key: str = "") -> list[str]:
            places = list(zip(columns[f"{prefix}/chunk_index"], columns[f"{prefix}/file_index"], strict=True))
            named = {
                place: template(chunk_index=int(place[0]), file_index=int(place[1]), video_key=key)
                for place in set(places)
            }
            return [named[place] for place in places]

        try:
            numbers, lengths = (map(int, columns[name]) for name in ("episode_index", "length"))
            episodes = list(map(Episode, numbers, lengths, paths("data", data), columns["dataset_from_index"]))
            for key in self.cameras:
                if f"videos/{key}/file_index" in columns:
                    times = (map(float, columns[f"videos/{key}/{end}_timestamp"]) for end in ("from", "to"))
                    for episode, *place in zip(episodes, paths(f"videos/{key}", video, key), *times, strict=True):
                        episode.videos[key] = tuple(place)
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it lacks the column {error}" if isinstance(error, KeyError) else _first_empty(columns)
            raise DatasetError(f"{self._store.locate(path)} cannot be used: {cause}") from None
        return episodes

    def episode_rows(self) -> dict[int, dict[str, Any]]:
        """As they are stored, without their statistics."""
        store, rows = self._store, list[dict[str, Any]]()
        for path in self._episode_tables() if self.packed else ():
            with parquet_file(store, path) as file:
                rows += file.read(
                    [name for name in file.schema_arrow.names if not name.startswith("stats")]
                ).to_pylist()
        return {int(row["episode_index"]): row for row in (rows if self.packed else _objects(store, _EPISODE_LINES))}

    def _episode_tables(self) -> list[str]:
        files = sorted(path for path in self._store.files if re.fullmatch(r"meta/episodes/.*\.parquet", path))
        return files or ["meta/episodes/chunk-000/file-000.parquet"]

    def statistics(self) -> tuple[str, Iterator[Any]]:
        """Their file, and the whole dataset's or else each episode's."""
        store, whole, each = self._store, "meta/stats.json", "meta/episodes_stats.jsonl"
        if each in store.files and self.info["codebase_version"] == "v2.1":
            return each, (record["stats"] for record in _objects(store, each))
        return whole, iter([_parse(_text(store, whole), store.locate(whole))])

    def tasks(self) -> list[tuple[int, str]]:
        if not self.packed:
            return list(_json_lines(self._store, "meta/tasks.jsonl", task_index=int, task=str))
        with parquet_file(self._store, "meta/tasks.parquet") as file:
            columns = file.read(use_threads=False).to_pydict()
        texts = list(map(str, columns.get("task") or columns.get("__index_level_0__", ())))
        numbers = columns.get("task_index", ())
        are_usable = len(numbers) == len(texts) and all(isinstance(each, int) for each in numbers)
        return list(zip(numbers if are_usable else range(len(texts)), texts, strict=False))
