"""Where a video's frames are in its file, and which packets each one needs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dltui.datasets.errors import DatasetError
from dltui.datasets.stores import Store

_WORTH_ONE_READ = 256 << 10  # a gap that costs less to read than another request does


@dataclass
class Packets:
    """A video track's packets in decoding order."""

    codec: str
    extradata: bytes
    width: int
    height: int
    offsets: Any
    sizes: Any
    seconds: Any
    """When each is shown. Those before zero are only decoded."""
    keys: Any
    colours: tuple[int, int] | None = None
    """The container's matrix and range, in FFmpeg's numbers. The stream's own come first."""
    quarter_turns: int = 0
    """Anticlockwise, to show it upright."""
    end_s: float = math.inf
    """Where an edit ends it."""
    delay_s: float = 0
    """How long nothing is shown before it."""


class VideoIndex:
    """Frames are numbered in the order in which they are shown."""

    def __init__(self, store: Store, path: str, packets: Packets) -> None:
        self.store = store
        self.path = path
        self.name = store.locate(path)
        self.codec = packets.codec, packets.extradata, packets.width, packets.height
        self._offsets = packets.offsets.astype(np.int64)
        self._sizes = packets.sizes.astype(np.uint32)
        self.keys = packets.keys
        self.colours = packets.colours
        self.quarter_turns = packets.quarter_turns
        order = np.argsort(packets.seconds, kind="stable")
        hidden = int(np.count_nonzero(packets.seconds < -1e-6))
        self.packet_of = order[hidden : np.count_nonzero(packets.seconds < packets.end_s - 1e-6)].astype(np.int32)
        self.frame_of = np.empty(len(order), np.int32)
        self.frame_of[order] = np.arange(-hidden, len(order) - hidden)
        if not len(self.packet_of):
            raise DatasetError(f"{self.name} has no frames")
        self.seconds = packets.seconds[self.packet_of] - packets.seconds[self.packet_of[0]]
        self.late_s = packets.delay_s + float(packets.seconds[self.packet_of[0]])
        """When its first frame is shown. `seconds` count from there."""
        self.delay_s = packets.delay_s
        """The part of that for which it has no picture. The rest is only the time that reordering frames takes."""
        # Start at the last keyframe that is shown no later. A frame shown before its keyframe needs the group before.
        keys = np.flatnonzero(packets.keys)
        before = np.searchsorted(self.frame_of[keys], np.arange(len(self.packet_of)), side="right") - 1
        starts = np.where(before >= 0, keys[np.maximum(before, 0)], 0) if len(keys) else np.zeros(len(before))
        self.start_of = starts.astype(np.int32)

    def __len__(self) -> int:
        return len(self.packet_of)

    @property
    def nbytes(self) -> int:
        return 2000 + 33 * len(self.frame_of)

    def nearest(self, seconds: Any) -> Any:
        after = np.clip(np.searchsorted(self.seconds, seconds), 0, len(self) - 1)
        before = np.maximum(after - 1, 0)
        return np.where(abs(self.seconds[before] - seconds) <= abs(self.seconds[after] - seconds), before, after)

    def end_of(self, frames: Any) -> int:
        """How long the file must be to hold them."""
        packets = self.packet_of[frames]
        return int((self._offsets[packets] + self._sizes[packets]).max())

    def bytes_of(self, frames: Any) -> int:
        return int(self._sizes[self.packet_of[frames]].sum())

    def needs(self, frames: Iterable[int]) -> list[int]:
        """The packets that decoding these frames takes."""
        reach: dict[int, int] = {}
        for frame in frames:
            start = self.start_of.item(frame)
            reach[start] = max(reach.get(start, 0), self.packet_of.item(frame))
        return sorted({packet for start, last in reach.items() for packet in range(start, last + 1)})

    def read(self, packets: list[int]) -> dict[int, bytes]:
        """Neighbours are fetched in one read. A packet that the file is too short for is left out."""
        places = sorted(zip(self._offsets[packets].tolist(), self._sizes[packets].tolist(), packets, strict=True))
        runs: list[list[tuple[int, int, int]]] = []
        for place in places:
            if runs and place[0] - sum(runs[-1][-1][:2]) <= _WORTH_ONE_READ * self.store.remote:
                runs[-1].append(place)
            else:
                runs.append([place])
        found: dict[int, bytes] = {}
        for run in runs:
            first = run[0][0]
            data = self.store.read(self.path, first, sum(run[-1][:2]) - first)
            found |= {
                packet: data[at - first : at - first + size]
                for at, size, packet in run
                if at - first + size <= len(data)
            }
        return found
