"""A rare look at what a batch holds: its size, values that are not numbers, and samples without a label."""

from __future__ import annotations

import math
from time import perf_counter_ns
from typing import Any

from dltui.probe.measure.batches import leaves_of, some_indices
from dltui.probe.measure.empty_rows import look_at_labels
from dltui.probe.measure.sampling import Sampling
from dltui.probe.measure.sizes import array_bytes, size_of
from dltui.probe.safety.inspecting import (
    dtype_of,
    family_of,
    if_imported,
    is_exactly,
    is_on_a_gpu,
    length_of,
    numbers_in,
    shape_of,
)
from dltui.probe.safety.mapped import MemoryMap
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.counters import Counts
from dltui.protocol.events import HazardFacts

_BUDGET = 0.001
_LONGEST_STRIDE = 5000
_SHORTEST_STRIDE = 3
_VALUES_OF_A_FIELD = 1021  # a prime, so that they do not all come from one column
_LEAST_IMAGE_SIDE = 16
_FLOATS = ("float16", "bfloat16", "float32", "float64")
_MEANT_TO_BE_INFINITE = ("mask", "bias")
_MOST_REPORTS = 3


def _kind(array: Any) -> str:
    return str(dtype_of(array)).removeprefix("torch.")


def _is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 4 and (min(shape[-2:]) >= _LEAST_IMAGE_SIDE or min(shape[-3:-1]) >= _LEAST_IMAGE_SIDE)


def _is_to_be_checked(name: str, array: Any, memory: MemoryMap) -> bool:
    if any(word in name.lower() for word in _MEANT_TO_BE_INFINITE):
        return False
    is_plain = is_exactly(array, if_imported("torch", "Tensor"), if_imported("numpy", "ndarray"))
    return is_plain and not memory.may_lie_in_a_file(array)


class ContentsReader:
    """It runs where batches are made, so that with workers it costs the training nothing."""

    def __init__(self, reporter: Reporter, worker: int | None) -> None:
        self._reporter, self._worker = reporter, worker
        self.sampling = Sampling(_BUDGET, _LONGEST_STRIDE)
        self._looks = self._reports = 0

    def is_due(self) -> int:
        """How many batches this one stands for; 0 if it is not looked at."""
        weight = self.sampling.next_weight()
        if weight >= _SHORTEST_STRIDE or not self._looks:
            return weight
        return 0

    def look(self, batch: Any, indices: Any, weight: int) -> None:
        began, self._looks = perf_counter_ns(), self._looks + 1
        arrays = {name: leaf for name, leaf in leaves_of(batch) if family_of(leaf) in ("tensor", "ndarray")}
        floats = {name: array for name, array in arrays.items() if _kind(array) in _FLOATS and shape_of(array)}
        images = [array for array in floats.values() if _is_image(shape_of(array) or ())]
        size = size_of(batch)
        counts: Counts = {
            "contents.batches": 1,
            "contents.tensors": round(size.tensors),
            "contents.bytes": round(size.bytes),
            "contents.float_image_bytes": sum(map(array_bytes, images)),
            "contents.on_gpu": int(any(map(is_on_a_gpu, arrays.values()))),
        }
        for counter, amount in counts.items():
            self._reporter.add_count(counter, amount)
        memory = MemoryMap()
        for name, array in floats.items():
            if self._reports < _MOST_REPORTS and _is_to_be_checked(name, array, memory):
                self._check_values(name, array, indices)
        if labels := look_at_labels(batch, indices, self._looks):
            self._reporter.emit(labels)
        self.sampling.note_cost(weight, perf_counter_ns() - began)

    def _check_values(self, name: str, array: Any, indices: Any) -> None:
        values = numbers_in(array, _VALUES_OF_A_FIELD, self._looks * 7919) or []
        if math.isfinite(sum(values)):
            return
        if (at := next((at for at, value in enumerate(values) if not math.isfinite(value)), None)) is None:
            return
        facts: HazardFacts = {
            "workers": [self._worker or 0],
            "name": name,
            "value": str(values[at]).replace("nan", "NaN"),
        }
        asked, rows = some_indices(indices, 1 << 16), length_of(array) or 0
        if (
            asked
            and len(asked) == rows
            and (row := self._row_with_bad_value(array, at * rows // len(values))) is not None
        ):
            facts["index"] = asked[row]
        self._reports += 1
        self._reporter.emit({"type": "hazard", "cause": "bad_values", "facts": facts})

    @staticmethod
    def _row_with_bad_value(array: Any, about: int) -> int | None:
        for row in range(max(0, about - 1), min(about + 2, length_of(array) or 0)):
            if not all(map(math.isfinite, numbers_in(array, 1 << 15, row=row) or ())):
                return row
        return None
