"""What a dataset says about itself. `catalog` checks it against the files."""

from __future__ import annotations

import contextlib
import difflib
import json
import math
import re
import string
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot_names import INFO, V1_INFO
from dltui.datasets.stores import LFS_MARK, LocalStore, Store
from dltui.model.errors import UsageError
from dltui.model.nesting import values_at_depth
from dltui.model.text import decode_text

MAX_METADATA_BYTES = 256 << 20
_MAX_OBJECT_BYTES = 16 << 20
"""Of a JSON file, or of one line of JSON Lines. Parsed, it may take thirty times as much."""
_MAX_DEPTH = 32
_SHOWN_CHARACTERS = 20
STATISTICS = "meta/stats.json"
TASKS = "meta/tasks.parquet"
NUMBER_DTYPES = (
    *("bool", "float", "double", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)
DTYPES = (*NUMBER_DTYPES, "video", "image", "string", "large_string", "binary", "large_binary")
_DEPTH_NUMBERS = ("video.depth_min", "video.depth_max", "video.shift")
_DEPTH_SWITCHES = ("is_depth_map", "video.is_depth_map", "video.use_log")
_VERSIONS = ("v2.0", "v2.1", "v3.0")
_EPISODE_LINES = "meta/episodes.jsonl"
_TASK_LINES = "meta/tasks.jsonl"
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


class Mistake(DatasetError):
    """A metadata file is whole, but was written or saved wrongly."""


def _number(text: str) -> float:
    """A table library writes 47 as 47.0."""
    number = float(text)
    if number.is_integer() and abs(number) < 2**53:
        return int(number)
    return number


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A camera that was pasted and not renamed would replace the first."""
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if value != found[key]:
                raise Mistake(f'"{key}" is given twice, with different values')
    return found


_DECODER = json.JSONDecoder(parse_float=_number, object_pairs_hook=_without_repeats)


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


def read_text(store: Store, path: str) -> str:
    limit = MAX_METADATA_BYTES if path.endswith(".jsonl") else _MAX_OBJECT_BYTES
    if (size := store.size(path)) > limit:
        raise DatasetError(f"{store.locate(path)} is larger than the limit of {limit >> 20} MiB")
    if (data := store.read(path, 0, size)).startswith(LFS_MARK):
        store.refuse_pointer(path)
    try:
        return decode_text(data, store.locate(path))
    except UsageError as error:
        raise Mistake(str(error)) from None


def _line_at(text: str, position: int) -> int:
    ends = text.count("\n", 0, position) + text.count("\r", 0, position) - text.count("\r\n", 0, position)
    return ends + 1


def _parse(text: str, where: str, start: int = 0, end: int | None = None, **types: type) -> dict[str, Any]:
    """The object in that part of the text. It must have the fields that `types` names."""

    def mistake(reason: object, offset: int = 0) -> Mistake:
        return Mistake(f"{where}, line {_line_at(text, start + offset)}: {reason}")

    if end is not None and end - start > _MAX_OBJECT_BYTES:
        raise mistake(f"it is longer than the limit of {_MAX_OBJECT_BYTES >> 20} MiB")
    try:
        parsed = _DECODER.decode(text[start:end])
    except json.JSONDecodeError as error:
        shown = error.doc[error.pos : error.pos + _SHOWN_CHARACTERS].partition("\n")[0].rstrip()
        place = f"at {shown!r}" if shown else "at its end"
        raise mistake(f"not valid JSON {place} ({error.msg})", error.pos) from None
    except RecursionError:
        raise mistake("it is nested too deep") from None
    except Mistake as error:
        raise Mistake(f"{where}: {error}") from None
    except ValueError:
        raise mistake("a number has too many digits") from None
    if not isinstance(parsed, dict):
        raise mistake("expected a JSON object")
    for name, kind in types.items():
        if type(parsed.get(name)) is not kind:
            wanted = {str: "text", int: "a whole number", dict: "an object"}[kind]
            raise mistake(f"'{name}' must be {wanted}")
    return parsed


def _objects(store: Store, path: str, **types: type) -> Iterator[dict[str, Any]]:
    """Those of a JSON Lines file. Files that were joined have a byte-order mark at each joint."""
    text, where = read_text(store, path), store.locate(path)
    for line in re.finditer(r"[^\s\ufeff][^\r\n]*", text):
        yield _parse(text, where, line.start(), line.end(), **types)


def _json_lines(store: Store, path: str, **types: type) -> Iterator[Any]:
    return ([record[name] for name in types] for record in _objects(store, path, **types))


def _is_too_deep(value: Any) -> bool:
    """What is kept of info.json is pickled for workers, which takes more of the stack than parsing does."""
    return any(isinstance(each, (dict, list)) for each in values_at_depth(value, _MAX_DEPTH))


def pandas_index(schema: Any) -> str | None:
    """The column of text that pandas reads as the table's index."""
    for name in (schema.pandas_metadata or {}).get("index_columns", ()):
        if name in schema.names and "string" in str(schema.field(name).type):
            return str(name)
    return None


def _first_empty(columns: dict[str, list[Any]]) -> str:
    for name, values in columns.items():
        for row, value in enumerate(values):
            if value is None or (isinstance(value, float) and not math.isfinite(value)):
                return f"{name} is {'empty' if value is None else value} in row {row}"
    return "a value is no number"


class Metadata:
    def __init__(self, store: Store) -> None:
        self._store = store
        if INFO not in store.files and V1_INFO in store.files:
            version = _parse(read_text(store, V1_INFO), store.locate(V1_INFO)).get("codebase_version", "v1")
            raise DatasetError(
                f"{store.name} is in LeRobot's format {version}, and this dltui reads {', '.join(_VERSIONS)}; "
                "lerobot 0.3's convert_dataset_v1_to_v2 converts it"
            )
        self._source = read_text(store, INFO)
        info = self.info = _parse(self._source, store.locate(INFO))
        if _is_too_deep(info):
            raise Mistake(f"{store.locate(INFO)} is nested more than {_MAX_DEPTH} deep")
        stated = info.get("codebase_version", "absent")
        version = self.version = "v" + str(stated).strip().lower().removeprefix("v")
        if version not in _VERSIONS:
            raise self._mistake("codebase_version", f"is {stated}; this dltui reads {', '.join(_VERSIONS)}")
        self.packed = version.startswith("v3")
        """Whether a file holds many episodes."""
        self.episode_list = "meta/episodes" if self.packed else _EPISODE_LINES
        own, other = (TASKS, _TASK_LINES) if self.packed else (_TASK_LINES, TASKS)
        if other in store.files and own not in store.files:
            raise self._mistake("codebase_version", f"is {stated}, but {other} belongs to another format")
        fps: Any = info.get("fps")
        features = info.get("features")
        if not (type(fps) in (int, float) and 0 < fps < sys.float_info.max):
            raise self._mistake("fps", f"must be a number above 0, and is {json.dumps(fps):.{_SHOWN_CHARACTERS}}")
        if not (isinstance(features, dict) and all(isinstance(each, dict) for each in features.values())):
            raise self._mistake("features", "must hold an object for each feature")
        self.fps: float = fps
        self.features: dict[str, dict[str, Any]] = features
        for key, feature in features.items():
            self._check_feature(key, feature)
        self.cameras = [key for key, feature in features.items() if feature.get("dtype") == "video"]

    def _mistake(self, key: str, reason: str) -> Mistake:
        line = _line_at(self._source, max(0, self._source.find(f'"{key}"')))
        return Mistake(f"{self._store.locate(INFO)}, line {line}: {key} {reason}")

    def _check_feature(self, key: str, feature: dict[str, Any]) -> None:
        dtype, shape = feature.get("dtype"), feature.get("shape")
        if not (shape is None or (isinstance(shape, list) and all(type(size) is int for size in shape))):
            raise self._mistake(key, "must have a list of whole numbers as its shape")
        # Other tools have their own words for columns of numbers, which are read as they are stored.
        if dtype not in DTYPES and (len(shape or ()) == 3 or "image" in key or not isinstance(dtype, str | None)):
            alike = difflib.get_close_matches(str(dtype).lower(), DTYPES, 1) or ["video", "image"]
            found = "has no dtype" if dtype is None else f"has the unknown dtype {json.dumps(dtype)}"
            raise self._mistake(key, f"{found}; it may be meant as {' or '.join(alike)}")
        may_be_filmed = dtype not in ("video", "image") and len(shape or ()) == 3
        if may_be_filmed and any(f"/{key}/" in path for path in self._store.files):
            raise self._mistake(key, f"has videos, so its dtype must be video, and not {dtype}")
        details = feature.get("info") or feature.get("video_info") or {}
        if not isinstance(details, dict):
            raise self._mistake(key, "must have an object as its info")
        for name, value in details.items():
            if name in _DEPTH_NUMBERS and type(value) not in (int, float):
                raise self._mistake(key, f"must have a number as its {name}")
            if name in _DEPTH_SWITCHES and value not in (True, False, None):
                raise self._mistake(key, f"must have true or false as its {name}, without quotes")

    def _template(self, key: str) -> Callable[..., str]:
        template = str(self.info.get(key) or _TEMPLATES[self.packed][key == "video_path"])
        if not self.packed:  # other tools spell the chunk in other ways
            template = re.sub(r"\{\w*chunk\w*(?=[:}])", "{episode_chunk", template)
        known = {"video_key", "episode_chunk", "episode_index"}
        if self.packed:
            known = {"video_key", "chunk_index", "file_index"}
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
        data = self._template("data_path")
        video = self._template("video_path")
        if self.packed:
            return [episode for path in self.episode_tables() for episode in self._packed_episodes(path, data, video)]
        chunk, episodes = self.info.get("chunks_size") or 1000, []
        if not (isinstance(chunk, int) and chunk > 0):
            raise self._mistake("chunks_size", "must be a whole number above 0")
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
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"it lacks the column {error}" if isinstance(error, KeyError) else _first_empty(columns)
            raise Mistake(f"{self._store.locate(path)} cannot be used: {cause}") from None
        return episodes

    def episode_rows(self) -> dict[int, dict[str, Any]]:
        """Each episode's entry as it is stored, without its statistics."""
        store, rows = self._store, list[dict[str, Any]]()
        for path in self.episode_tables() if self.packed else ():
            with parquet_file(store, path) as file:
                rows += file.read(
                    [name for name in file.schema_arrow.names if not name.startswith("stats")]
                ).to_pylist()
        return {int(row["episode_index"]): row for row in (rows if self.packed else _objects(store, _EPISODE_LINES))}

    def episode_tables(self) -> list[str]:
        files = sorted(path for path in self._store.files if re.fullmatch(r"meta/episodes/.*\.parquet", path))
        return files or ["meta/episodes/chunk-000/file-000.parquet"]

    def statistics(self) -> tuple[str, Iterator[Any]]:
        """Their file, and the whole dataset's or else each episode's."""
        store = self._store
        whole = STATISTICS
        each = "meta/episodes_stats.jsonl"
        if each in store.files and self.version == "v2.1":
            return each, (record["stats"] for record in _objects(store, each, stats=dict))
        return whole, iter([_parse(read_text(store, whole), store.locate(whole))])

    def tasks(self) -> list[tuple[int, str]]:
        if not self.packed:
            return list(_json_lines(self._store, _TASK_LINES, task_index=int, task=str))
        with parquet_file(self._store, TASKS) as file:
            columns = file.read(use_threads=False).to_pydict()
            index = pandas_index(file.schema_arrow)
        texts = list(map(str, columns.get(index) or columns.get("task") or columns.get("__index_level_0__", ())))
        numbers = columns.get("task_index", ())
        are_usable = len(numbers) == len(texts) and all(isinstance(each, int) for each in numbers)
        if not are_usable:
            return list(enumerate(texts))
        return list(zip(numbers, texts, strict=True))
