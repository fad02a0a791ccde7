"""Which frame of which file belongs to a row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dltui.datasets.caching import Lru
from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot.catalog import Catalog, Placed
from dltui.datasets.video.clips import Clip
from dltui.datasets.video.index import VideoIndex
from dltui.datasets.video.mp4 import index_video

_INDEX_BYTES, _MATCH_BYTES = 64 << 20, 16 << 20
_NEAR_A_FRAME = 0.1  # as a share of the time between two frames
_DEPTH_LEVELS = 4096


def video_info(feature: dict[str, Any]) -> dict[str, Any]:
    info = feature.get("info") or feature.get("video_info")
    return info if isinstance(info, dict) else {}


def is_depth(feature: dict[str, Any]) -> bool:
    return bool(video_info(feature).get("is_depth_map") or video_info(feature).get("video.is_depth_map"))


def depth_table(feature: dict[str, Any]) -> Any:
    """Whole millimetres for each 12-bit level. float32 throughout, so that halves round as lerobot's do."""
    info = video_info(feature)
    near, far, shift = (
        info.get("video.depth_min", 0.01),
        info.get("video.depth_max", 10.0),
        info.get("video.shift", 3.5),
    )
    logarithmic = info.get("video.use_log", True)
    low, high = (math.log(near + shift), math.log(far + shift)) if logarithmic else (near, far)
    scaled = np.arange(_DEPTH_LEVELS, dtype=np.float32) * np.float32((high - low) / (_DEPTH_LEVELS - 1)) + np.float32(
        low
    )
    metres = np.exp(scaled) - np.float32(shift) if logarithmic else scaled
    return np.rint(np.clip(metres, near, far) * np.float32(1000)).clip(0, 65535)


class Footage:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._videos: Lru[VideoIndex] = Lru(_INDEX_BYTES, lambda video: video.nbytes)
        self._matches: Lru[Any] = Lru(_MATCH_BYTES, lambda frames: 300 + frames.nbytes)

    def clip(self, episode: Placed, camera: str, rows: Sequence[int], timestamps: Any) -> Clip:
        path = episode.videos[camera][0]
        video = self._videos.get(path, lambda: index_video(self._catalog.store, path))
        matched = self._matches.get((episode.number, camera), lambda: self._match(episode, camera, video, timestamps))
        frames = [matched.item(row) for row in rows]
        if min(frames) < 0:
            row = rows[frames.index(min(frames))]
            raise DatasetError(
                f"{video.name} has no frame for row {row} of episode {episode.number}: it may be cut off"
            )
        return Clip(camera, video, frames)

    def _match(self, episode: Placed, camera: str, video: VideoIndex, timestamps: Any) -> Any:
        """Each row's frame, or -1 where it has none."""
        catalog, (path, start, end) = self._catalog, episode.videos[camera]
        rows, period = np.arange(episode.length), 1 / catalog.fps
        stated = int(np.searchsorted(video.seconds, start - period / 2))
        expected, firsts = catalog.sharing.get(path, (episode.length, {episode.number: 0}))
        if len(video) == expected:
            first = firsts[episode.number]
            if first != stated:
                catalog.warn("pointers", f"The episodes' offsets contradict {path}; the file was followed.")
        elif np.searchsorted(video.seconds, end - period / 2) - stated == episode.length:
            first = stated
        else:
            return self._by_time(video, start, end, rows * period if timestamps is None else timestamps)
        if timestamps is not None and np.abs(timestamps - rows * period).max() >= period / 2:
            text = (
                "Timestamps do not follow the frame rate, but there is one frame for each row; each row gets its own."
            )
            catalog.warn("timestamps", text)
        return (first + rows).astype(np.int32)

    def _by_time(self, video: VideoIndex, start: float, end: float, timestamps: Any) -> Any:
        """Frames and rows differ in number, so only timestamps that all fall on frames can be trusted."""
        period, wanted = 1 / self._catalog.fps, start + timestamps.astype(np.float64)
        frames = video.nearest(wanted)
        near = np.abs(video.seconds[frames] - wanted) <= _NEAR_A_FRAME * period
        filmed = wanted < min(end - period / 2, video.seconds[-1] + period / 2)
        return np.where(near & filmed & near[filmed].all(), frames, -1).astype(np.int32)
