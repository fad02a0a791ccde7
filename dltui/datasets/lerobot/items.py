"""Building items as lerobot returns them. The reader and the stream differ only in which rows they ask for."""

from __future__ import annotations

import copy
import functools
import io
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image

from dltui.datasets.caching import PerProcess
from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot.catalog import Catalog, Placed
from dltui.datasets.lerobot.depth import UNITS, depth_table, is_depth, to_unit
from dltui.datasets.lerobot.footage import Footage
from dltui.datasets.lerobot.problems import IN_DOUBT, InDoubt, Problem, RefusedAsStrict, how_to_leave_out
from dltui.datasets.lerobot.rows import Columns
from dltui.datasets.lerobot.unpacked import Unpacked
from dltui.datasets.video.clips import Clip, ClipReader
from dltui.datasets.video.pixels import copy_pixels
from dltui.model.errors import UsageError
from dltui.probe.measure.spans import count, span

_DEFAULT_THREADS_AT_MOST = 8
TOLERANCE_S = 1e-4
_FRAMES_HELD_BYTES = 64 << 20
# Up to this size, all episodes are matched with their frames on opening. Past it, each is as it is read.
_SURVEYED_FRAMES = 1_000_000
_SURVEYED_VIDEOS = 1000

Item = dict[str, Any]


def window_steps(
    delta_timestamps: Mapping[str, Sequence[float]], fps: float, tolerance_s: float
) -> dict[str, list[int]]:
    steps = {key: [round(float(offset) * fps) for offset in offsets] for key, offsets in delta_timestamps.items()}
    for key, offsets in delta_timestamps.items():
        if not steps[key] or any(
            abs(step / fps - at) > tolerance_s for step, at in zip(steps[key], offsets, strict=True)
        ):
            raise UsageError(f"delta_timestamps of {key} must be multiples of 1/{fps:g} s, not {list(offsets)}")
    return steps


def window_rows(row: int, steps: Any, length: int) -> tuple[Any, Any]:
    """The window's rows, clamped into the episode, and a mask of those that were clamped."""
    asked = steps + row
    rows = np.minimum(np.maximum(asked, 0), length - 1)
    return rows, rows != asked


def _clip_reader(threads: int | None, cameras: int, depth_tables: Mapping[str, Any]) -> ClipReader:
    """By default a thread for each camera, as far as this worker's share of the cores goes."""
    cores = len(os.sched_getaffinity(0))
    worker = torch.utils.data.get_worker_info()
    share = cores
    if worker:
        share = math.ceil(cores / worker.num_workers)
    return ClipReader(threads or max(1, min(cameras, _DEFAULT_THREADS_AT_MOST, share)), depth_tables)


@dataclass
class Sample:
    """An item whose pictures are still compressed."""

    where: str
    values: dict[str, Any] = field(default_factory=dict)
    images: dict[str, list[bytes]] = field(default_factory=dict)
    clips: list[Clip] = field(default_factory=list)


class Items:
    def __init__(
        self,
        catalog: Catalog,
        delta_timestamps: Mapping[str, Sequence[float]] | None,
        return_uint8: bool,
        image_transforms: Callable[[Any], Any] | None,
        threads: int | None,
        depth_unit: str,
        tolerance_s: float,
        unpack: Callable[[Catalog], Unpacked],
    ) -> None:
        if threads is not None and threads < 1:
            raise UsageError(f"threads must be at least 1, not {threads}")
        if depth_unit not in UNITS:
            raise UsageError(f"depth_output_unit must be mm or m, not {depth_unit!r}")
        self.catalog = catalog
        self._depth_unit = depth_unit
        self.steps = window_steps(delta_timestamps or {}, catalog.fps, tolerance_s)
        for key in self.steps.keys() - catalog.features.keys():
            raise UsageError.unknown("feature", key, catalog.features)
        self._step_arrays = {key: np.array(steps) for key, steps in self.steps.items()}
        self._dtype = np.uint8 if return_uint8 else np.float32
        self.transforms = image_transforms
        self.channels_last: set[str] = set()
        """The cameras to decode with each pixel's channels together in memory, if there are no transforms."""
        self._depth = {key for key, feature in catalog.features.items() if is_depth(feature)}
        tables = {key: depth_table(catalog.features[key], depth_unit) for key in self._depth}
        unpacked = unpack(catalog)
        self.rows = PerProcess(unpacked.rows)
        self._footage = PerProcess(functools.partial(Footage, catalog, tolerance_s, unpacked.indexes))
        self._clips = PerProcess(functools.partial(_clip_reader, threads, len(catalog.cameras), tables))
        self._survey()

    def _survey(self) -> None:
        """Refuses or warns now, and once, rather than in every worker and hours into a job."""
        doubts: list[InDoubt] = []
        for episode in self._surveyed_episodes():
            try:
                self._prove(episode)
            except InDoubt as doubt:
                doubts.append(doubt)
            except RefusedAsStrict:
                raise
            except DatasetError:  # A damaged file is named when it is read.
                continue
        if doubts:
            raise self._refusal(doubts)

    def _surveyed_episodes(self) -> Sequence[Placed]:
        episodes = self.catalog.episodes
        cameras = self.catalog.cameras
        if self.catalog.store.remote or not (cameras or self.catalog.ambiguous_tasks):
            return episodes[:1]
        if sum(each.length for each in episodes) * max(1, len(cameras)) > _SURVEYED_FRAMES:
            return episodes[:1]
        if len({each.videos[key][0] for each in episodes for key in cameras}) > _SURVEYED_VIDEOS:
            return episodes[:1]
        return episodes

    def _prove(self, episode: Placed) -> None:
        columns = self.rows().columns(episode)
        if self.catalog.ambiguous_tasks:
            for row in range(episode.length):
                self._task(columns, row, episode)
        for camera in self.catalog.cameras:
            self._footage().clip(episode, camera, [0], columns)

    def _refusal(self, doubts: list[InDoubt]) -> DatasetError:
        chosen = {episode.number for episode in self.catalog.episodes}
        faulty = chosen & {number for doubt in doubts for number in doubt.episodes}
        return DatasetError(f"{doubts[0]} {how_to_leave_out(faulty, chosen)} `dltui check` lists every fault.")

    def sample(self, episode: Placed, row: int, columns: Columns | None = None) -> Sample:
        try:
            return self._sample(episode, row, columns)
        except InDoubt as doubt:
            raise self._refusal([doubt]) from None

    def _sample(self, episode: Placed, row: int, columns: Columns | None) -> Sample:
        with span("rows"):
            columns = columns or self.rows().columns(episode)
            sample, windows = Sample(episode.data), {}
            for key, steps in self._step_arrays.items():
                windows[key], sample.values[f"{key}_is_pad"] = window_rows(row, steps, episode.length)
            for key, column in columns.items():
                if column.dtype == object:
                    sample.values[key] = copy.deepcopy(column[windows[key]].tolist() if key in windows else column[row])
                else:
                    sample.values[key] = column[windows[key]] if key in windows else np.array(column[row])
            sample.values["task"] = self._task(columns, row, episode)
            for key in (*self.rows().image_keys, *self.catalog.cameras):
                rows = windows[key].tolist() if key in windows else [row]
                if key in self.catalog.cameras:
                    sample.clips.append(self._footage().clip(episode, key, rows, columns))
                else:
                    sample.images[key] = [self.rows().image(episode, key, at) for at in rows]
        return sample

    def _task(self, columns: Columns, row: int, episode: Placed) -> str:
        number = 0
        if "task_index" in columns:
            number = columns["task_index"].item(row)
        if number not in self.catalog.tasks:
            raise DatasetError(f"{self.catalog.store.locate(episode.data)} names task {number}, which is not declared")
        if number in self.catalog.ambiguous_tasks:
            text = f"Episode {episode.number} names the task_index {number}, which several tasks have."
            self.catalog.note(Problem(IN_DOUBT, text, episode.data, [episode.number]))
        return self.catalog.tasks[number]

    def build(self, samples: Sequence[Sample]) -> list[Item]:
        """Tensors are made and transformed in the caller's thread, so its grad mode and random draws apply."""
        count("frames_delivered", sum(len(clip.frames) for sample in samples for clip in sample.clips))
        if self.transforms is None:
            self._clips().channels_last = self.channels_last
            windows = iter(self._clips().read([clip for sample in samples for clip in sample.clips], self._dtype))
        else:
            windows = self._one_at_a_time(samples)
        return [self._item(sample, windows) for sample in samples]

    def _one_at_a_time(self, samples: Sequence[Sample]) -> Iterator[Any]:
        """Each window is made when it is asked for, from a bounded stretch of frames that are decoded once."""
        reader = self._clips()
        clips = [clip for sample in samples for clip in sample.clips]
        while clips:
            wanted: dict[tuple[str, int], Clip] = {}
            taken = 0
            while (
                taken < len(clips)
                and 3 * sum(math.prod(each.video.codec[2:]) for each in wanted.values()) < _FRAMES_HELD_BYTES
            ):
                clip = clips[taken]
                wanted |= {
                    (clip.video.path, at): Clip(clip.camera, clip.video, [at], clip.packets) for at in clip.frames
                }
                taken += 1
            frames = dict(zip(wanted, reader.read(list(wanted.values()), np.uint8), strict=True))
            for clip in clips[:taken]:
                own = [frames[clip.video.path, at][0] for at in clip.frames]
                dtype = own[0].dtype if clip.camera in self._depth else self._dtype
                window = np.empty((len(own), *own[0].shape), dtype)
                for frame, place in zip(own, window, strict=True):
                    copy_pixels(frame, place)
                yield window
            del clips[:taken], frames

    def _item(self, sample: Sample, windows: Iterator[Any]) -> Item:
        item = {}
        for clip in sample.clips:
            window = next(windows)
            item[clip.camera] = self._transformed(clip.camera, window[0] if len(window) == 1 else window)
        for key, images in sample.images.items():
            with span("decode"):
                decoded = {data: self._image(key, data, sample.where) for data in set(images)}
                pixels = np.stack([decoded[data] for data in images]) if key in self.steps else decoded[images[0]]
            item[key] = self._transformed(key, pixels)
        return item | {key: _tensor(value) for key, value in sample.values.items()}

    def _transformed(self, key: str, pixels: Any) -> Any:
        if self.transforms is None or key in self._depth:
            return torch.from_numpy(pixels)
        with span("transforms"):
            return self.transforms(torch.from_numpy(pixels))

    def _image(self, key: str, data: bytes, where: str) -> Any:
        try:
            pixels = np.atleast_3d(np.asarray(Image.open(io.BytesIO(data)))).transpose(2, 0, 1)
        except (OSError, ValueError, SyntaxError) as error:
            raise DatasetError(f"{self.catalog.store.locate(where)} holds a damaged image for {key}: {error}") from None
        floats = np.ascontiguousarray(pixels, np.float32).copy()
        if pixels.dtype == np.uint8:
            floats /= np.float32(255)
        if key in self._depth:
            return to_unit(floats, self.catalog.features[key], self._depth_unit)
        return floats


def _tensor(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    first = value
    if isinstance(value, list) and value:
        first = value[0]
    is_number = isinstance(first, (int, float))
    if is_number:
        return torch.tensor(value)
    return value
