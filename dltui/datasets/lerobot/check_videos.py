"""The faults of a dataset's videos that their indexes show."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot.catalog import Catalog, Placed
from dltui.datasets.lerobot.check_rows import Fault, faults_of_picture
from dltui.datasets.lerobot.depth import is_depth
from dltui.datasets.lerobot.footage import Footage
from dltui.datasets.lerobot.problems import IN_DOUBT, Listener, Problem, unreadable
from dltui.datasets.lerobot.rows import Columns
from dltui.datasets.video.containers import open_video
from dltui.datasets.video.index import VideoIndex

_TOLERANCE_S = 1e-4
"""lerobot-train stops at a row that is farther than this from its frame."""
_MOST_DECODED_FOR_A_FRAME = 4
_OTHER_RATE = 0.05


class VideoCheck:
    def __init__(self, catalog: Catalog, note: Listener) -> None:
        self._catalog = catalog
        self._note = note
        self._footage = Footage(catalog)
        self._rates: dict[str, float] = {}
        self._episodes: dict[str, list[int]] = defaultdict(list)
        self._guessed_rates: dict[str, float] = {}
        self._farthest_s = 0.0
        self._untimely = set[int]()

    def episode(self, episode: Placed, columns: Columns) -> None:
        timestamps = columns.get("timestamp")
        frame_index = columns["frame_index"]
        if timestamps is not None and (timestamps.dtype == object or not np.isfinite(timestamps).all()):
            timestamps = None  # The check of the rows names that.
        for camera in self._catalog.cameras:
            path = episode.videos[camera][0]
            try:
                faults = list(self._faults(episode, camera, self._footage.video(path), timestamps, frame_index))
            except DatasetError as error:
                self._note(unreadable(error, path, [episode.number]))
                continue
            for kind, message in faults:
                self._note(Problem(kind, message, path, [episode.number]))

    def _faults(
        self, episode: Placed, camera: str, video: VideoIndex, timestamps: Any, frame_index: Any
    ) -> Iterator[Fault]:
        path, (width, height) = video.path, video.codec[2:]
        if video.quarter_turns % 2:
            width, height = height, width
        channels = 1 if is_depth(self._catalog.features[camera]) else 3
        yield from faults_of_picture(self._catalog, camera, path, (channels, height, width))
        if len(video) > 1 and (period := float(np.median(np.diff(video.seconds[:100])))):
            self._rates[path] = 1 / period
            self._episodes[path].append(episode.number)
        if video.late_s > _TOLERANCE_S:
            yield "late_video", f"The first frame of {path} is shown at {video.late_s:.3g} s, and not at 0."
        frames = self._footage.match(episode, camera, video, timestamps, frame_index)
        if (frames < 0).any():
            yield IN_DOUBT, f"Some rows have no frame in {path}."
        elif timestamps is not None:
            self._time(episode, camera, video, frames, timestamps)
        if not len(frames := frames[frames >= 0]):
            return
        if video.end_of(frames) > self._catalog.store.size(path):
            yield "unreadable", f"{path} is cut off."
        if (video.packet_of[frames] - video.start_of[frames]).mean() + 1 > _MOST_DECODED_FOR_A_FRAME:
            yield "slow_to_seek", f"Keyframes of {camera} are far apart, so a random frame costs many decodes."

    def _time(self, episode: Placed, camera: str, video: VideoIndex, frames: Any, timestamps: Any) -> None:
        """lerobot finds a frame by its time alone, and is far stricter in that than dltui's reader."""
        wanted = episode.videos[camera][1] + timestamps.ravel().astype(float)
        distance = float(np.abs(video.seconds[frames] - wanted).max())
        if not distance < 0.5 / self._catalog.fps:  # The reader names such a fault, with its cause.
            return
        if distance > _TOLERANCE_S:
            self._farthest_s = max(self._farthest_s, distance)
            self._untimely.add(episode.number)
        if is_depth(self._catalog.features[camera]) or _is_even(video, frames):
            return
        if video.path not in self._guessed_rates:
            self._guessed_rates[video.path] = _guessed_rate(video) or self._catalog.fps
        # With torchcodec, lerobot takes a frame's number to be its time multiplied by that rate.
        if (np.round(wanted * self._guessed_rates[video.path]) != frames).any():
            message = f"The frames of {camera} are unevenly spaced, and lerobot's default decoder finds the wrong ones."
            fix = "Pass `--dataset.video_backend=pyav` to lerobot-train."
            self._note(Problem("frame_times", message, video.path, [episode.number], fix))

    def finish(self) -> None:
        fps = self._catalog.fps
        odd = {path: rate for path, rate in self._rates.items() if abs(rate / fps - 1) > _OTHER_RATE}
        for path, rate in odd.items():
            whose, fix = "the videos have", None
            if len(odd) < len(self._rates):
                whose = f"{path} has"
                fix = f"Restore that video, or encode it at {fps:g} fps in a copy."
            self._note(Problem("fps", f"fps is {fps:g}, and {whose} {rate:.3g}.", path, self._episodes[path], fix))
        if self._untimely:
            message = f"Rows are up to {self._farthest_s:.2g} s from their frames, and lerobot allows {_TOLERANCE_S} s."
            enough = (math.floor(self._farthest_s / _TOLERANCE_S) + 2) * _TOLERANCE_S
            fix = f"Each is still nearest to its own frame, so pass `--tolerance_s={enough:.4f}` to lerobot-train."
            self._note(Problem("frame_times", message, None, sorted(self._untimely), fix))


def _is_even(video: VideoIndex, frames: Any) -> bool:
    """Whether these frames stand where a constant rate would put them."""
    period = video.seconds[-1] / max(1, len(video) - 1)
    return bool(np.abs(video.seconds[frames] - frames * period).max() <= _TOLERANCE_S)


def _guessed_rate(video: VideoIndex) -> float:
    """The rate that FFmpeg makes of uneven frames, which the file does not state."""
    try:
        with open_video(video.store.open(video.path), mode="r") as file:
            return float(file.streams.video[0].base_rate or 0)
    except av.FFmpegError as error:
        raise DatasetError(f"{video.name} cannot be opened: {error.strerror}") from None
