"""Decoding many windows at once: each distinct frame once, in order, straight into every window that holds it."""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from dltui.datasets.errors import DatasetError
from dltui.datasets.video.buffers import Buffers
from dltui.datasets.video.decoder import Decoder
from dltui.datasets.video.index import VideoIndex
from dltui.datasets.video.pixels import Converter
from dltui.probe.measure.spans import carried, count, span, waiting

_SPARE_DECODERS = 4
_LONGEST_KEPT_WINDOW = 32


@dataclass
class Clip:
    """A window of one camera's frames."""

    camera: str
    video: VideoIndex
    frames: Sequence[int]
    packets: Mapping[int, bytes] | None = None
    """Its compressed data, where that is held and not read from the file."""


@dataclass
class _Frame:
    clip: Clip
    number: int
    places: list[tuple[int, int]]
    """Which windows hold it, and where."""
    decoded: Any = None
    is_kept: bool = False


_Group = list[_Frame]
"""The wanted frames that follow one keyframe."""


class ClipReader:
    def __init__(self, threads: int, depth_tables: Mapping[str, Any]) -> None:
        self._threads = threads
        self._depth_tables = depth_tables
        self._pool = ThreadPoolExecutor(max(1, threads - 1), "dltui-decode")
        self._idle: list[tuple[Any, Decoder, Converter]] = []
        self._most_idle = threads + _SPARE_DECODERS
        self._kept: dict[tuple[str, str, int], Any] = {}
        """The frames of each camera's last window, which the next read in order begins with."""
        self._lock = threading.Lock()
        self.buffers = Buffers()
        self.channels_last: Collection[str] = ()
        """The cameras whose windows keep each pixel's channels together in memory. Their shape is the same."""

    def read(self, clips: Sequence[Clip], dtype: Any) -> list[Any]:
        """An array of (frames, channels, height, width) for each clip."""
        if not clips:
            return []
        windows: list[Any] = [None] * len(clips)
        self.buffers.begin_read()
        frames = self._distinct_frames(clips)
        shares = self._shares(frames)

        def work(thread: int) -> None:
            for lane, group in _groups_for(thread, shares):
                with self._tools(lane, group[0].clip.video) as (decoder, converter):
                    for wanted in group:
                        frame = _decoded(wanted, decoder)
                        with span("assemble"):
                            self._place(frame, wanted, converter, clips, windows, dtype)

        futures = [self._pool.submit(carried(work), thread) for thread in range(1, len(shares))]
        try:
            work(0)
        finally:
            with waiting():
                wait(futures)
        for future in futures:
            future.result()
        self._kept = {key: frame.decoded for key, frame in frames.items() if frame.is_kept}
        return windows

    def _distinct_frames(self, clips: Sequence[Clip]) -> dict[tuple[str, str, int], _Frame]:
        frames: dict[tuple[str, str, int], _Frame] = {}
        kept = self._kept
        last_windows = {clip.camera: window for window, clip in enumerate(clips)}
        for window, clip in enumerate(clips):
            keeps = window == last_windows[clip.camera] and 1 < len(clip.frames) <= _LONGEST_KEPT_WINDOW
            for place, number in enumerate(clip.frames):
                if (key := (clip.camera, clip.video.path, number)) not in frames:
                    frames[key] = _Frame(clip, number, [], kept.get(key))
                frames[key].places.append((window, place))
                frames[key].is_kept = keeps
        self._most_idle = max(self._most_idle, len(last_windows) + self._threads + _SPARE_DECODERS)
        return frames

    def _shares(self, frames: Mapping[tuple[str, str, int], _Frame]) -> list[deque[_Group]]:
        """What each thread begins with: whole cameras, or runs of one where there are threads to spare."""
        cameras: dict[str, dict[tuple[str, int], _Group]] = defaultdict(lambda: defaultdict(list))
        for (camera, path, number), frame in sorted(frames.items()):
            cameras[camera][path, frame.clip.video.start_of.item(number)].append(frame)
        shares: list[deque[_Group]] = [deque() for _ in range(self._threads)]
        parts = max(1, self._threads // len(cameras))
        for camera_at, groups in enumerate(cameras.values()):
            for at, group in enumerate(groups.values()):
                shares[(camera_at * parts + at * parts // len(groups)) % self._threads].append(group)
        return [share for share in shares if share]

    @contextlib.contextmanager
    def _tools(self, lane: str | int, video: VideoIndex) -> Iterator[tuple[Decoder, Converter]]:
        """A lane gets the decoder that it had last, which may be able to continue without a keyframe."""
        key = lane, video.codec, video.colours
        with self._lock:
            at = next((at for at, idle in enumerate(self._idle) if idle[0] == key), None)
            tools = None if at is None else self._idle.pop(at)
        tools = tools or (key, Decoder(video), Converter())
        yield tools[1:]
        with self._lock:
            self._idle = [tools, *self._idle][: self._most_idle]

    def _empty_window(self, clip: Clip, shape: tuple[int, ...], dtype: Any) -> Any:
        channels, height, width = shape
        if clip.camera in self.channels_last:
            return self.buffers.take((len(clip.frames), height, width, channels), dtype).transpose(0, 3, 1, 2)
        return self.buffers.take((len(clip.frames), channels, height, width), dtype)

    def _place(
        self, frame: Any, wanted: _Frame, converter: Converter, clips: Sequence[Clip], windows: list[Any], dtype: Any
    ) -> None:
        video = wanted.clip.video
        table = self._depth_tables.get(wanted.clip.camera)
        channels = 3
        if table is not None:
            channels, dtype = 1, np.float32
        turns = video.quarter_turns
        shape = channels, frame.height, frame.width
        if turns % 2:
            shape = channels, frame.width, frame.height
        with self._lock:
            for window, _ in wanted.places:
                if windows[window] is None:
                    windows[window] = self._empty_window(clips[window], shape, dtype)
        places = [windows[window][place] for window, place in wanted.places]
        if any(each.shape != shape for each in places):
            raise DatasetError(f"{video.name} changes its size at frame {wanted.number}")
        if turns:
            places = [np.rot90(each, -turns, (1, 2)) for each in places]
        first, *copies = places
        converter.write(frame, first, table)
        for copy in copies:
            np.copyto(copy, first)


def _groups_for(thread: int, shares: Sequence[deque[_Group]]) -> Iterator[tuple[str | int, _Group]]:
    """A thread's own groups, then the last ones of whoever has most left: some cameras cost more than others.

    Each comes with its lane. An owner keeps its next group, which its decoder may be in the middle of.
    """
    with contextlib.suppress(IndexError):
        while True:
            group = shares[thread].popleft()
            yield group[0].clip.camera, group
    while len(busiest := max(shares, key=len)) > 1:
        with contextlib.suppress(IndexError):  # its owner took it meanwhile
            yield thread, busiest.pop()


def _decoded(wanted: _Frame, decoder: Decoder) -> Any:
    if (frame := wanted.decoded) is None:
        before = decoder.decoded
        with span("decode"):
            frame = decoder.frame(wanted.clip.video, wanted.number, wanted.clip.packets)
        count("frames_decoded", decoder.decoded - before)
    wanted.decoded = frame if wanted.is_kept else None
    return frame
