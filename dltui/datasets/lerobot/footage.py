"""Which frame of which file belongs to a row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dltui.datasets.caching import Lru
from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot.catalog import Catalog, Placed, Sharing
from dltui.datasets.lerobot.problems import IN_DOUBT, Problem, episodes_in_words
from dltui.datasets.lerobot.unpacked_indexes import INDEX_BYTES, UnpackedIndexes
from dltui.datasets.video.clips import Clip
from dltui.datasets.video.index import VideoIndex
from dltui.datasets.video.mp4 import index_video

_MATCH_BYTES = _BOUNDS_BYTES = 16 << 20
_MAPPED_VIDEOS = 5000
_NEAR_A_FRAME = 0.1
"""It is a share of the time between two frames."""
_GAP = 1.5
"""A step of the timestamps that is this many times the usual one has room for a lost row."""


class _Stated(NamedTuple):
    """The frames at which the offsets put the episodes of one file."""

    firsts: Any
    ends: Any
    gaps: Any
    ends_with_it: bool
    needs_counting: bool
    """The offsets do not fit the file, but it has just one frame for each row."""


def _row_after_a_gap(timestamps: Any) -> int | None:
    """A clock that only drifts takes even steps."""
    steps = np.diff(timestamps.ravel())
    if not steps.any():
        return None
    usual = np.quantile(steps[steps != 0], 0.5, method="lower")
    gaps = np.flatnonzero(steps >= _GAP * usual)
    if not len(gaps):
        return None
    return int(gaps[0]) + 1


class Footage:
    def __init__(self, catalog: Catalog, tolerance_s: float = 0, indexes: UnpackedIndexes | None = None) -> None:
        self._near_s = max(_NEAR_A_FRAME / catalog.fps, tolerance_s)
        self._catalog = catalog
        self._indexes = indexes
        self._videos: Lru[VideoIndex] = Lru(INDEX_BYTES, lambda video: video.nbytes)
        self._mapped_videos: Lru[VideoIndex] = Lru(_MAPPED_VIDEOS)
        self._bounds: Lru[Any] = Lru(_BOUNDS_BYTES, lambda frames: 300 + frames.nbytes)
        self._matches: Lru[Any] = Lru(_MATCH_BYTES, lambda frames: 300 + frames.nbytes)

    def video(self, path: str) -> VideoIndex:
        if (indexes := self._indexes) and path in indexes:
            return self._mapped_videos.get(path, lambda: indexes.video(path))
        return self._videos.get(path, lambda: index_video(self._catalog.store, path))

    def clip(self, episode: Placed, camera: str, rows: Sequence[int], columns: Mapping[str, Any]) -> Clip:
        video = self.video(episode.videos[camera][0])
        matched = self._matches.get(
            (episode.number, camera),
            lambda: self.match(episode, camera, video, columns.get("timestamp"), columns["frame_index"]),
        )
        frames = [matched.item(row) for row in rows]
        if min(frames) < 0:
            row = rows[frames.index(min(frames))]
            raise DatasetError(
                f"{video.name} has no frame for row {row} of episode {episode.number}: it may be cut off"
            )
        return Clip(camera, video, frames)

    def match(self, episode: Placed, camera: str, video: VideoIndex, timestamps: Any, frame_index: Any) -> Any:
        """Each row's frame, or -1 where it has none. The catalog hears of every doubt."""
        if timestamps is None:
            timestamps = self._steady_times(episode)
        if episode.number in self._catalog.ambiguous_episodes:
            self._doubt("The list of episodes gives an episode several places", video.path, [episode.number])
        if (first := self._first_frame(episode, camera, video)) is None:
            frames = self._by_time(episode, camera, video, timestamps)
        else:
            self._compare_clocks(episode, camera, video, first, timestamps, frame_index)
            frames = (first + np.arange(episode.length)).astype(np.int32)
        self._compare_lengths(episode, video, timestamps)
        return frames

    def _steady_times(self, episode: Placed) -> Any:
        """The time of each row by the frame rate alone."""
        return np.arange(episode.length) / self._catalog.fps

    def _compare_lengths(self, episode: Placed, video: VideoIndex, timestamps: Any) -> None:
        """Doubt an episode whose timestamps do not show which rows it has lost. Its video may lack other frames."""
        if (recorded := self._catalog.recorded_lengths.get(episode.number)) is None:
            return
        if not self._agree(timestamps[-1] - timestamps[0], (recorded - 1) / self._catalog.fps):
            fault = f"Episode {episode.number} has {episode.length:,} rows, and was recorded with {recorded:,}"
            self._doubt(fault, video.path, [episode.number])

    def _compare_clocks(
        self, episode: Placed, camera: str, video: VideoIndex, first: int, timestamps: Any, frame_index: Any
    ) -> None:
        """A frame for each row proves nothing unless the video's clock follows the timestamps or the frame rate."""
        shown = self._shown_at(episode, camera, video, first)
        steady = self._steady_times(episode)
        follows_timestamps = self._agree(shown, timestamps).all()
        is_steady = self._agree(shown, steady)
        skips_rows = not np.array_equal(frame_index, np.arange(episode.length))
        if (np.diff(timestamps) < -0.5 / self._catalog.fps).any():
            self._doubt("Rows are not in the order of time", episode.data, [episode.number])
        elif not follows_timestamps and not is_steady.all():
            row = int(is_steady.argmin())
            off_s = abs(shown[row] - steady[row])
            fault = f"By the clock of {video.path}, the frame for row {row} is {off_s:.3f} s off"
            self._doubt(fault, video.path, [episode.number])
        elif not follows_timestamps and skips_rows:
            fault = f"Neither the rows' timestamps nor their frame_index follow {video.path}"
            self._doubt(fault, episode.data, self._counted_with(episode, video))
        elif not follows_timestamps and (after := _row_after_a_gap(timestamps)):
            fault = f"The timestamps skip before row {after} of episode {episode.number}, and {video.path} does not"
            self._doubt(fault, episode.data, self._counted_with(episode, video))
        elif not self._agree(timestamps, steady).all():
            text = (
                "Timestamps do not follow the frame rate, but there is one frame for each row; each row gets its own."
            )
            self._catalog.note(Problem("timestamps", text, episode.data, [episode.number]))

    def _doubt(self, fault: str, path: str, numbers: list[int]) -> None:
        text = f"{fault}, so {episodes_in_words(numbers)} may get wrong frames."
        self._catalog.note(Problem(IN_DOUBT, text, path, numbers))

    def _agree(self, seconds: Any, others: Any) -> Any:
        return np.abs(seconds - others) < 0.5 / self._catalog.fps

    def _shown_at(self, episode: Placed, camera: str, video: VideoIndex, first: int) -> Any:
        """When the video shows the episode's frames, in seconds from the episode's start."""
        clock = video.seconds[first : first + episode.length] + video.delay_s
        stated_start = episode.videos[camera][1]
        if self._agree(clock[0], stated_start):
            return clock - stated_start
        # The frames were found by counting, which holds only if the clock has kept step with the count.
        return clock - first / self._catalog.fps

    def _frames_before(self, video: VideoIndex, seconds: Any) -> Any:
        return np.searchsorted(video.seconds, seconds - 0.5 / self._catalog.fps)

    def _stated_frames(self, video: VideoIndex, sharing: Sharing) -> _Stated:
        firsts, ends = self._bounds.get(
            video.path, lambda: self._frames_before(video, np.stack([sharing.starts, sharing.ends]))
        )
        # Offsets that end just where the file does were taken from it. Others may be left from before an edit.
        ends_with_it = ends[-1] == len(video) and sharing.ends[-1] < video.seconds[-1] + 1.5 / self._catalog.fps
        gaps = firsts - np.append(0, ends[:-1])
        offsets_fill_it = ends_with_it and not gaps.any()
        return _Stated(firsts, ends, gaps, ends_with_it, sharing.rows.sum() == len(video) and not offsets_fill_it)

    def _counted_with(self, episode: Placed, video: VideoIndex) -> list[int]:
        """The episodes whose frames depend on this one's number of rows. A lost frame may have been any of theirs."""
        sharing = self._catalog.sharing.get(video.path)
        if sharing is not None and self._stated_frames(video, sharing).needs_counting:
            return list(sharing.numbers.tolist())
        return [episode.number]

    def _first_frame(self, episode: Placed, camera: str, video: VideoIndex) -> int | None:
        """None unless the episode has a frame for each row."""
        catalog, path = self._catalog, episode.videos[camera][0]
        if (sharing := catalog.sharing.get(path)) is None:
            if len(video) == episode.length:
                return 0
            return None
        at = int(np.flatnonzero(sharing.numbers == episode.number)[0])
        firsts, ends, gaps, ends_with_it, needs_counting = self._stated_frames(video, sharing)
        if needs_counting:
            return self._first_by_counting(video, sharing, at, firsts)
        spare = len(video) - ends[-1]
        is_accounted_for = ends_with_it or (spare > 0 and catalog.has_undeclared_rows(int(sharing.numbers[-1]), spare))
        if not (is_accounted_for and (gaps >= 0).all()):
            fault = f"{path} has {len(video):,} frames for {sharing.rows.sum():,} rows"
            if (gaps < 0).any():
                fault += ", and their offsets overlap"
            self._doubt(fault, path, sharing.numbers.tolist())
        if ends[at] - firsts[at] != episode.length:
            return None
        return int(firsts[at])

    def _first_by_counting(self, video: VideoIndex, sharing: Sharing, at: int, stated_firsts: Any) -> int:
        """The file has just one frame for each row, so the rows of the episodes before this one give its place."""
        counted_firsts = np.cumsum(sharing.rows) - sharing.rows
        first = int(counted_firsts[at])
        if self._has_lost_rows(sharing):
            fault = (
                f"The episodes of {video.path} have other numbers of rows and of frames than they were recorded with"
            )
            self._doubt(fault, video.path, sharing.numbers.tolist())
        elif (np.diff(sharing.numbers) < 0).any() and (counted_firsts != stated_firsts).any():
            fault = f"The episodes' offsets contradict {video.path}, and also the order of their numbers"
            self._doubt(fault, video.path, sharing.numbers.tolist())
        elif first != stated_firsts[at] and self._agree(video.seconds[first], first / self._catalog.fps):
            text = f"The episodes' offsets contradict {video.path}; the file was followed."
            self._catalog.note(Problem("offsets", text, video.path, [int(sharing.numbers[at])]))
        return first

    def _has_lost_rows(self, sharing: Sharing) -> bool:
        """The stated lengths tell of it, or else unbroken offsets that give an episode more frames than rows."""
        if not self._catalog.recorded_lengths.keys().isdisjoint(sharing.numbers.tolist()):
            return True
        follow_on = self._agree(sharing.starts, np.append(0, sharing.ends[:-1])).all()
        surplus = np.round(np.diff(sharing.starts) * self._catalog.fps) - sharing.rows[:-1]
        return bool(follow_on and (surplus > 0).any())

    def _by_time(self, episode: Placed, camera: str, video: VideoIndex, timestamps: Any) -> Any:
        """Frames and rows differ in number. Timestamps prove which belong together if they end with the frames."""
        path, start, end = episode.videos[camera]
        period = 1 / self._catalog.fps
        wanted = start + timestamps.astype(np.float64) - video.delay_s
        first, after = self._frames_before(video, np.array([start, end]))
        frames = video.nearest(wanted)
        near = np.abs(video.seconds[frames] - wanted) <= self._near_s
        ends_agree = near[0] and near[-1] and (frames[0], frames[-1]) == (first, after - 1)
        if ends_agree and near.all():
            return frames.astype(np.int32)
        text = f"Episode {episode.number} has {episode.length:,} rows but {after - first:,} frames in {path}"
        self._catalog.note(Problem(IN_DOUBT, f"{text}, so it may get wrong frames.", path, [episode.number]))
        if ends_agree:
            return np.where(near, frames, -1).astype(np.int32)
        filmed = wanted < min(end - period / 2, video.seconds[-1] + period / 2)
        return np.where(near & filmed & near[filmed].all(), frames, -1).astype(np.int32)
