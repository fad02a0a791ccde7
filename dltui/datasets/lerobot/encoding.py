"""A stretch of a dataset, encoded anew in scratch space, to see what another encoding would give."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
import numpy as np

from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot.catalog import Catalog, Placed
from dltui.datasets.lerobot.depth import is_depth
from dltui.datasets.lerobot.footage import Footage
from dltui.datasets.lerobot.rows import Rows
from dltui.datasets.stores import LocalStore, Store
from dltui.datasets.video.decoder import Decoder
from dltui.datasets.video.mp4 import index_video
from dltui.model.errors import UsageError
from dltui.probe.measure.spans import active_reporter

ORIGINAL = "original"
ENCODERS = {"av1": ("libsvtav1", "12"), "h264": ("libx264", "veryfast"), "hevc": ("libx265", "veryfast")}
"""With presets. lerobot's own for AV1 is 12."""
_STRETCH_ROWS = 600
_COMPARED_EVERY = 10


@dataclass(frozen=True)
class Encoding:
    codec: str = "av1"
    keyframes: int = 2
    quality: int = 30
    height: int | None = None

    @classmethod
    def parse(cls, text: str) -> Encoding:
        """Such as `h264-g2-240p-crf23`. What is left out is as lerobot records."""
        fields: dict[str, Any] = {}
        for part in re.split(r"[-:/+\s]", text.lower()):
            if part in ENCODERS:
                field, value = "codec", cast(Any, part)
            elif match := re.fullmatch(r"g([1-9]\d{0,3})|crf([1-4]?\d)|([1-9]\d{1,3})p", part):
                field = ("keyframes", "quality", "height")[(match.lastindex or 1) - 1]
                value = int(match[match.lastindex or 1])
            else:
                raise UsageError(
                    f"encoding is {ORIGINAL}, or joins av1, h264 or hevc, gKEYFRAMES, HEIGHTp and crfQUALITY, "
                    f"as in h264-g2-240p; not '{text}'"
                )
            if fields.setdefault(field, value) != value:
                raise UsageError(f"encoding '{text}' gives its {field} twice; commas part the values of a sweep")
        return cls(**fields)


class _WithCopies(Store):
    """A dataset's own files, and the encoded ones beside them."""

    def __init__(self, store: Store, copies: Store) -> None:
        super().__init__(store.name, store.files | copies.files)
        self._store = store
        self._copies = copies
        self.remote = store.remote

    def _holder(self, path: str) -> Store:
        if path in self._copies.files:
            return self._copies
        return self._store

    def locate(self, path: str) -> str:
        return self._holder(path).locate(path)

    def _size(self, path: str) -> int:
        return self._holder(path)._size(path)

    def _read(self, path: str, start: int, length: int) -> bytes:
        return self._holder(path)._read(path, start, length)


def _frames(video: Any, numbers: Any) -> Iterator[Any]:
    decoder = Decoder(video)
    return (decoder.frame(video, number) for number in numbers.tolist())


def _write(frames: Iterator[Any], path: Path, fps: float, encoding: Encoding) -> None:
    encoder, preset = ENCODERS[encoding.codec]
    rate = Fraction(fps).limit_denominator(1001)
    options = {"g": str(encoding.keyframes), "crf": str(encoding.quality), "preset": preset}
    os.environ.setdefault("SVT_LOG", "1")  # errors only
    with av.open(str(path), "w", format="mp4") as file:
        stream: Any = file.add_stream(encoder, rate, options | {"x265-params": "log-level=error"})
        for number, frame in enumerate(frames):
            if not number:
                height = min(encoding.height or frame.height, frame.height)
                stream.height = height // 2 * 2
                stream.width = round(frame.width * height / frame.height / 2) * 2
            own = av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"), format="rgb24")
            own = own.reformat(stream.width, stream.height, "yuv420p", interpolation="AREA")
            own.pts, own.time_base = number, 1 / rate
            file.mux(stream.encode(own))
        file.mux(stream.encode())


def _squared_errors(before: Iterator[Any], after: Iterator[Any]) -> Iterator[float]:
    """At the original size, so that what shrinking loses counts too."""
    for old, new in zip(before, after, strict=True):
        pixels = new.to_ndarray(width=old.width, height=old.height, format="rgb24", interpolation="BICUBIC")
        yield float(np.square(pixels.astype(np.float32) - old.to_ndarray(format="rgb24")).mean())


def _stretch(episodes: list[Placed]) -> list[Placed]:
    """Whole episodes from the first on."""
    rows = np.cumsum([each.length for each in episodes])
    return episodes[: int(np.searchsorted(rows, _STRETCH_ROWS)) + 1]


@dataclass(frozen=True)
class Encoded:
    bytes_per_frame: float
    psnr_db: float | None

    def tell(self) -> None:
        if reporter := active_reporter():
            reporter.tell_of(traits={"stored_bytes_per_frame": self.bytes_per_frame, "psnr_db": self.psnr_db})


def narrow_and_encode(catalog: Catalog, text: str, folder: Path, progress: Callable[[str], None]) -> Encoded:
    """Makes `catalog` a stretch of itself in that encoding. Files that are already in `folder` are used again."""
    encoding = None if text == ORIGINAL else Encoding.parse(text)
    if not (cameras := [key for key in catalog.cameras if not is_depth(catalog.features[key])]):
        raise UsageError("encoding needs a colour video, and this dataset has none")
    footage = Footage(catalog)
    rows = Rows(catalog)
    episodes = _stretch(catalog.episodes)
    size = 0
    errors: list[float] = []
    moved = []
    folder.mkdir(parents=True, exist_ok=True)
    for done, episode in enumerate(episodes):
        places = dict(episode.videos)
        for at, key in enumerate(cameras):
            progress(f"Encoding episode {done + 1} of {len(episodes)}, camera {at + 1} of {len(cameras)}")
            video = footage.video(places[key][0])
            columns = rows.columns(episode)
            numbers = footage.match(episode, key, video, columns.get("timestamp"), columns["frame_index"])
            if numbers.min() < 0:
                raise DatasetError(f"{video.name} lacks frames of episode {episode.number}; choose other episodes")
            if encoding is None:
                size += video.bytes_of(numbers)
                continue
            name = "{}-g{}-crf{}-{}".format(*vars(encoding).values()) + f"-{episode.number}-{at}.mp4"
            if not (folder / name).exists():
                _write(_frames(video, numbers), folder / "unfinished", catalog.fps, encoding)
                (folder / "unfinished").rename(folder / name)
            copy = index_video(LocalStore(str(folder)), name)
            own = np.arange(episode.length)
            size += copy.bytes_of(own)
            errors += _squared_errors(_frames(video, numbers[::_COMPARED_EVERY]), _frames(copy, own[::_COMPARED_EVERY]))
            places[key] = name, 0.0, math.inf
        moved.append(replace(episode, videos=places))
    catalog.episodes = moved
    if encoding:
        catalog.store = _WithCopies(catalog.store, LocalStore(str(folder)))
    psnr = None
    if any(errors):
        psnr = 10 * math.log10(255**2 / np.mean(errors))
    return Encoded(size / len(cameras) / sum(each.length for each in episodes), psnr)
