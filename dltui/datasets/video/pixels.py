"""From a decoded frame to channels-first pixels, written straight into their destination."""

from __future__ import annotations

import functools
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

# Newer PyAV gives each converter a pool of threads unless told otherwise.
ONE_THREAD: dict[str, Any] = {"threads": 1} if "threads" in (VideoReformatter.reformat.__doc__ or "") else {}
_OTHER_MATRICES = (1, 4, 7, 9)  # BT.709, FCC, SMPTE 240M and BT.2020, which the scaler numbers as frames do
_FULL_RANGE = 2
_DEPTH_FORMAT = "gray12le"
_FULL_SCALE = np.float32(255)
_BYTE = np.dtype(np.uint8)


def _rows_of(plane: Any, dtype: Any = _BYTE, channels: int = 1) -> Any:
    return np.ndarray((plane.height, plane.width * channels), dtype, plane, 0, (plane.line_size, dtype.itemsize))


def planar_channels(frame: Any) -> list[Any]:
    green, blue, red = frame.planes
    return [_rows_of(red), _rows_of(green), _rows_of(blue)]


def _packed_channels(frame: Any) -> Any:
    return _rows_of(frame.planes[0], channels=3).reshape(frame.height, frame.width, 3).transpose(2, 0, 1)


@functools.cache
def _planar_is_exact(form: str, width: int, height: int) -> bool:
    """Converting straight to planes is several times faster, but only some of FFmpeg's paths give rgb24's values."""
    if form not in ("yuv420p", "yuvj420p"):
        return False
    noise = av.VideoFrame(width, height, form)
    for own in noise.planes:
        own.update(np.random.default_rng(own.buffer_size).bytes(own.buffer_size))
    planar, packed = (VideoReformatter().reformat(noise, format=to, **ONE_THREAD) for to in ("gbrp", "rgb24"))
    return np.array_equal(planar_channels(planar), _packed_channels(packed))


def _colours_of(frame: Any) -> dict[str, Any]:
    """Older PyAV, which has no threads either, ignores what a frame says of its colours."""
    colours: dict[str, Any] = {}
    if frame.colorspace in _OTHER_MATRICES:
        colours = {"src_colorspace": frame.colorspace, "dst_colorspace": "ITU601"}
    if frame.color_range == _FULL_RANGE:
        colours["src_color_range"] = "JPEG"
    return colours


class Converter:
    """Keeps its scaler, which is costly to set up. numpy does the rest, so torch's threads are never started."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def write(self, frame: Any, out: Any, depth_table: Any = None) -> None:
        """`out` is uint8, or float32 from 0 to 1, or the table's values."""
        if depth_table is not None:
            if frame.format.name != _DEPTH_FORMAT:
                frame = self._reformatter.reformat(frame, format=_DEPTH_FORMAT, **ONE_THREAD)
            np.take(depth_table, _rows_of(frame.planes[0], np.dtype(np.uint16)), out=out[0], mode="clip")
            return
        options = ONE_THREAD or _colours_of(frame)
        if out.transpose(1, 2, 0).flags.c_contiguous:  # The channels of a pixel lie together, as in rgb24.
            copy_pixels(_packed_channels(self._reformatter.reformat(frame, format="rgb24", **options)), out)
            return
        if _planar_is_exact(frame.format.name, frame.width, frame.height):
            planar = self._reformatter.reformat(frame, format="gbrp", **options)
            channels = planar_channels(planar)
        else:
            channels = _packed_channels(self._reformatter.reformat(frame, format="rgb24", **options))
        for channel, own in zip(channels, out, strict=True):
            copy_pixels(channel, own)


def copy_pixels(pixels: Any, out: Any) -> None:
    np.copyto(out, pixels)
    if pixels.dtype != out.dtype:
        out /= _FULL_SCALE  # faster than a division that also casts
