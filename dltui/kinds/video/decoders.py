"""The demux and decode stages, by av or by spdl.io. Both rescale with the same algorithm."""

from __future__ import annotations

import itertools
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from av.video.reformatter import VideoReformatter

from dltui.datasets.video.buffers import Buffers
from dltui.datasets.video.containers import open_video
from dltui.datasets.video.pixels import ONE_THREAD, planar_channels
from dltui.workloads import UsageError

_REORDERED_AT_MOST = 16


@dataclass
class Demuxed:
    path: str
    packets: Any
    container: Any = None


class PyAvStages:
    def __init__(self, size: int, max_frames: int) -> None:
        self._size = size
        self._max_frames = max_frames
        self._own = threading.local()
        self._buffers = Buffers()
        self._taking = threading.Lock()

    def _room_for(self, frames: int) -> Any:
        """In a few sizes only, so that clips of different lengths can take over each other's memory."""
        rounded = min(1 << frames.bit_length(), self._max_frames)
        with self._taking:
            return self._buffers.take((rounded, 3, self._size, self._size), np.uint8)[:frames]

    def demux(self, path: str) -> Demuxed:
        # Probing would decode frames that are only decoded again.
        container = open_video(path, options={"fpsprobesize": "0", "skip_frame": "all"})
        try:
            if not container.streams.video:
                raise ValueError("there is no video stream")
            packets = (packet for packet in container.demux(container.streams.video[0]) if packet.size)
            return Demuxed(path, list(itertools.islice(packets, self._max_frames + _REORDERED_AT_MOST)), container)
        except BaseException:
            container.close()
            raise

    def decode(self, video: Demuxed) -> Any:
        scaler = vars(self._own).setdefault("scaler", VideoReformatter())
        clip = self._room_for(len(video.packets))
        done = 0
        with video.container:
            codec = video.container.streams.video[0].codec_context
            codec.thread_count, codec.options = 1, {}
            frames = itertools.chain.from_iterable(map(codec.decode, [*video.packets, None]))
            for done, (place, frame) in enumerate(zip(clip, frames, strict=False), 1):  # noqa: B007
                scaled = scaler.reformat(frame, self._size, self._size, "gbrp", interpolation="BICUBIC", **ONE_THREAD)
                place[0], place[1], place[2] = planar_channels(scaled)
        if not done:
            raise ValueError("there are no frames")
        return torch.from_numpy(clip[:done])


class SpdlStages:
    def __init__(self, size: int, max_frames: int) -> None:
        try:
            import spdl.io
            import spdl.io.utils
        except ImportError:
            raise UsageError("decoder=spdl needs spdl.io: pip install spdl-io") from None
        try:
            spdl.io.utils.get_ffmpeg_versions()  # without this, every decode would fail and the pipeline end normally
        except Exception as error:
            needs = "FFmpeg's shared libraries (libavcodec, libavformat, libavfilter, libavdevice)"
            raise UsageError(
                f"decoder=spdl needs {needs}, which do not load: {' '.join(str(error).split())[:160]}"
            ) from None
        self._io = spdl.io
        self._max_frames = max_frames
        scale = spdl.io.get_video_filter_desc(scale_width=size, scale_height=size, scale_mode=None, pix_fmt="rgb24")
        self._filter = f"trim=end_frame={max_frames},{scale}"

    def demux(self, path: str) -> Demuxed:
        with self._io.Demuxer(path) as demuxer:
            frames, seconds = demuxer.video_codec.frame_rate
            window = None
            if frames:
                window = (0, (self._max_frames + 1) * seconds / frames)
            return Demuxed(path, demuxer.demux_video(window))

    def decode(self, video: Demuxed) -> Any:
        frames = self._io.decode_packets(video.packets, filter_desc=self._filter)
        return self._io.to_torch(self._io.convert_frames(frames)).permute(0, 3, 1, 2).contiguous()
