"""NVIDIA GPUs through NVML, which creates no CUDA context and never touches the job's process."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from typing import Any

from dltui.protocol.events import GpuReading

_EVERY_S = 1


def _visible(nvml: Any) -> dict[int, Any]:
    handles = {index: nvml.nvmlDeviceGetHandleByIndex(index) for index in range(nvml.nvmlDeviceGetCount())}
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return handles
    names = [name.strip() for name in chosen.split(",") if name.strip()]
    return {
        index: handle
        for index, handle in handles.items()
        if any(name == str(index) or str(nvml.nvmlDeviceGetUUID(handle)).startswith(name) for name in names)
    }


def _reading(nvml: Any, index: int, handle: Any) -> GpuReading:
    """A GPU that is partitioned with MIG does not report its utilisation."""
    reading: GpuReading = {"index": index}
    with contextlib.suppress(nvml.NVMLError):
        reading["utilisation"] = nvml.nvmlDeviceGetUtilizationRates(handle).gpu / 100
    with contextlib.suppress(nvml.NVMLError):
        memory = nvml.nvmlDeviceGetMemoryInfo(handle)
        reading["memory_used"], reading["memory_total"] = memory.used, memory.total
    return reading


class GpuReader:
    """On a thread of its own: a driver in trouble can block for minutes."""

    def __init__(self) -> None:
        self._latest: tuple[float, list[GpuReading]] = (0, [])
        threading.Thread(target=self._read, daemon=True).start()

    def readings(self) -> list[GpuReading]:
        at, readings = self._latest
        return readings if time.monotonic() - at < 5 * _EVERY_S else []

    def _read(self) -> None:
        with contextlib.suppress(Exception):  # no library, no driver or no GPU: the panel is absent
            import pynvml

            pynvml.nvmlInit()
            handles = _visible(pynvml)
            while handles:
                self._latest = time.monotonic(), [_reading(pynvml, *each) for each in handles.items()]
                time.sleep(_EVERY_S)
