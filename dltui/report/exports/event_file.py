"""One file of TensorBoard events."""

from __future__ import annotations

import functools
import math
import struct
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

_DT_STRING = 7  # TensorFlow's number for that type. Protobuf 3 does not take its name.
_MOST_PENDING_BYTES = 1 << 14


@functools.cache
def _library() -> tuple[Any, Callable[[bytes], int]]:
    """tensorboardX's event class and checksum. It would import torch if it could, which takes 600 MiB."""
    hidden = [name for name in ("torch", "boto3", "comet_ml", "visdom") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import masked_crc32c
    finally:
        for name in hidden:
            del sys.modules[name]
    return Event, masked_crc32c


class EventFile:
    """It is open only while it is written to, as a session may have more trials than a process may have files."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._event, self._checksum = _library()
        self._pending = bytearray()
        path.touch(exist_ok=False)
        self._add(self._event(file_version="brain.Event:2"))
        self.flush()

    def _add(self, event: Any) -> None:
        data = event.SerializeToString()
        for part in (struct.pack("<Q", len(data)), data):
            self._pending += part + struct.pack("<I", self._checksum(part))
        if len(self._pending) >= _MOST_PENDING_BYTES:
            self.flush()

    def add_scalars(self, wall_time: float, step: int, scalars: Mapping[str, float | None]) -> None:
        """What is None or NaN was not measured, and is left out."""
        event = self._event(wall_time=wall_time, step=step)
        for tag, value in scalars.items():
            if value is not None and not math.isnan(value):
                event.summary.value.add(tag=tag.encode(errors="replace").decode(), simple_value=value)
        self._add(event)

    def add_text(self, wall_time: float, tag: str, markdown: str) -> None:
        event = self._event(wall_time=wall_time)
        value = event.summary.value.add(tag=f"{tag}/text_summary")
        value.metadata.plugin_data.plugin_name = "text"
        value.tensor.dtype = _DT_STRING
        value.tensor.tensor_shape.dim.add(size=1)
        value.tensor.string_val.append(markdown.encode(errors="replace"))
        self._add(event)

    def flush(self) -> None:
        pending, self._pending = self._pending, bytearray()
        with self._path.open("ab") as file:
            file.write(pending)
