"""A kept decoder, fed only the packets that the wanted frames need."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Any

import av

from dltui.datasets.errors import DatasetError
from dltui.datasets.video.index import VideoIndex

_READ_AHEAD = 32
_UNSPECIFIED = 2


class Decoder:
    """Serves every file with the same codec parameters. Frames in rising order continue where the last one ended."""

    def __init__(self, video: VideoIndex) -> None:
        name, extradata, width, height = video.codec
        # FFmpeg's own "av1" only drives hardware.
        self._context = av.CodecContext.create("libdav1d" if name == "av1" else name, "r")
        self._context.extradata = extradata or None
        self._context.width = width
        self._context.height = height
        self._context.thread_count = 1
        if video.colours:
            self._context.colorspace, self._context.color_range = video.colours
        self._video: VideoIndex | None = None
        self._ready: deque[Any] = deque()
        self._next_packet: int | None = None
        """None once the decoder has been drained."""
        self._first_frame = 0
        """The first frame that continuing can still give."""
        self.decoded = 0

    def frame(self, video: VideoIndex, number: int, held: Mapping[int, bytes] | None = None) -> Any:
        """`held` has the packets, if they are not to be read from the file."""
        try:
            return self._decode(video, number, held)
        except BaseException as error:
            self._video = None
            if isinstance(error, av.FFmpegError):
                raise DatasetError(f"{video.name} is damaged at frame {number}: {error.strerror}") from None
            raise

    def _decode(self, video: VideoIndex, number: int, held: Mapping[int, bytes] | None) -> Any:
        start = video.start_of.item(number)
        last = video.packet_of.item(number)
        waiting = any(frame.pts == number for frame in self._ready)
        continues = self._next_packet is not None and self._next_packet >= start and number >= self._first_frame
        if video is not self._video or not (waiting or continues):
            self._context.flush_buffers()
            self._ready.clear()
            self._video = video
            self._next_packet = start
        self._first_frame = number + 1
        packets = held or {}
        while True:
            while self._ready:
                frame = self._ready.popleft()
                # FFmpeg conceals damage, and the frames that lean on a concealed one look sound.
                if frame.pts > number or (frame.is_corrupt and frame.pts >= video.frame_of[start]):
                    raise DatasetError(f"{video.name} is damaged at frame {number}")
                if frame.pts == number:
                    if video.colours and frame.colorspace == _UNSPECIFIED:  # AV1's decoder drops the container's
                        frame.colorspace = video.colours[0]
                    return frame
            at = self._next_packet
            if at is None:
                raise DatasetError(f"{video.name} is damaged at frame {number}")
            # A decoder that reorders holds the frame back. Draining is cheaper than a keyframe, but ends the run.
            drains = at > last and (at == len(video.keys) or video.keys[at])
            if not drains and held is None and at not in packets:
                packets = video.read(list(range(at, max(at, min(last, at + _READ_AHEAD)) + 1)))
            if at <= last and at not in packets:
                raise DatasetError(f"{video.name} is cut off before frame {number}")
            self._feed(video, None if drains or at not in packets else at, packets)

    def _feed(self, video: VideoIndex, at: int | None, packets: Mapping[int, bytes]) -> None:
        packet = None
        if at is not None:
            # A copy: FFmpeg reads a little past the end, and newer PyAV would lend it the bytes as they are.
            packet = av.Packet(len(packets[at]))
            packet.update(packets[at])
            packet.pts = video.frame_of.item(at)
        frames = self._context.decode(packet)
        self._next_packet = None if at is None else at + 1
        self._ready += frames
        self.decoded += len(frames)
