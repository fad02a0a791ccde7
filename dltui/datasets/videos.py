"""The clips that a shard holds or a table names."""

from __future__ import annotations

import io
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dltui.probe.measure.spans import span

_NO_FILM = (b"avif", b"avis", b"heic", b"heix", b"mif1", b"M4A ", b"M4B ")
"""Pictures and sound that come in the same box as an mp4."""


def is_video(data: bytes) -> bool:
    if data[4:8] == b"ftyp":
        return data[8:12] not in _NO_FILM
    return data[:4] == b"\x1aE\xdf\xa3" or data[8:12] == b"AVI " or data[4:8] in (b"moov", b"mdat", b"wide")


@dataclass(frozen=True)
class VideoDecoder:
    size: int
    max_frames: int

    def decode(self, data: bytes) -> Any:
        """Its first frames, as uint8 `[frames, 3, size, size]`."""
        from av.video.reformatter import VideoReformatter

        from dltui.datasets.video.containers import open_video
        from dltui.datasets.video.pixels import ONE_THREAD, planar_channels

        with span("decode"), open_video(io.BytesIO(data)) as container:
            if not container.streams.video:
                raise ValueError("there is no video stream")
            stream = container.streams.video[0]
            scaler = VideoReformatter()
            frames = []
            stream.codec_context.thread_count = 1
            for frame in itertools.islice(container.decode(stream), self.max_frames):
                scaled = scaler.reformat(frame, self.size, self.size, "gbrp", interpolation="BICUBIC", **ONE_THREAD)
                frames.append(np.stack(planar_channels(scaled)))
            if not frames:
                raise ValueError("there are no frames")
            return torch.from_numpy(np.stack(frames))
