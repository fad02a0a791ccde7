"""A rare look at what a batch holds: its size, values that are not numbers, and padding."""

from __future__ import annotations

import math
from collections import Counter
from time import perf_counter_ns
from typing import Any

from dltui.probe.measure.batches import leaves_of, some_indices, tensors_in
from dltui.probe.measure.sampling import Sampling
from dltui.probe.safety.inspecting import dtype_of, family_of, length_of, numbers_in, rows_of, shape_of
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.counters import Counts
from dltui.protocol.events import HazardFacts

_BUDGET, _LONGEST_STRIDE, _SHORTEST_STRIDE = 0.001, 5000, 3
_VALUES_OF_A_FIELD = 1021  # a prime, so that they do not all come from one column
_MOST_ROWS, _MOST_COLUMNS = 64, 128
_LEAST_TOKENS, _LEAST_VOCABULARY = 16, 20
_LEAST_IMAGE_SIDE, _BESIDE_TOKENS = 16, 16
_FLOATS = ("float16", "bfloat16", "float32", "float64")
_MEANT_TO_BE_INFINITE = ("mask", "bias")
_MOST_REPORTS = 3


def _kind(array: Any) -> str:
    return str(dtype_of(array)).removeprefix("torch.")


def _is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 4 and (min(shape[-2:]) >= _LEAST_IMAGE_SIDE or min(shape[-3:-1]) >= _LEAST_IMAGE_SIDE)


def _lengths_by_padding(rows: list[list[int]]) -> list[int] | None:
    """Without a mask, padding is one value that most rows end in a run of, or begin with one."""
    if len(set().union(*rows)) < _LEAST_VOCABULARY:
        return None
    for side in (rows, [row[::-1] for row in rows]):
        ends = Counter(row[-1] for row in side if row[-1] == row[-2]).most_common(1)
        if ends and ends[0][1] >= len(rows) / 2:
            return [next((at for at in range(len(row), 0, -1) if row[at - 1] != ends[0][0]), 0) for row in side]
    return [len(row) for row in rows]


def padding_in(arrays: dict[str, Any]) -> Counts:
    tables = {
        name: array
        for name, array in arrays.items()
        if len(shape := shape_of(array) or ()) == 2 and shape[0] and shape[1] >= _LEAST_TOKENS
    }
    masks = [array for name, array in tables.items() if "attention_mask" in name and _kind(array) not in _FLOATS]
    tokens = [array for array in tables.values() if _kind(array) in ("int32", "int64")]
    if not ((masks or tokens) and (rows := rows_of((masks or tokens)[0], _MOST_ROWS, _MOST_COLUMNS))):
        return {}
    slots = math.prod(shape_of((masks or tokens)[0]) or ())
    if any(
        math.prod(shape_of(each) or ()) > _BESIDE_TOKENS * slots
        for each in arrays.values()
        if len(shape_of(each) or ()) > 3
    ):
        return {}  # captions or boxes beside images, which the step's time does not follow
    lengths = [len(row) - row.count(0) for row in rows] if masks else _lengths_by_padding(rows)
    if not (lengths and any(lengths)):
        return {}
    each = slots / len(rows) / len(rows[0])
    return {"tokens.slots": slots, "tokens.real": each * sum(lengths), "tokens.needed": each * len(rows) * max(lengths)}


class ContentsReader:
    """It runs where batches are made, so that with workers it costs the training nothing."""

    def __init__(self, reporter: Reporter, worker: int | None) -> None:
        self._reporter, self._worker = reporter, worker
        self.sampling = Sampling(_BUDGET, _LONGEST_STRIDE)
        self._looks = self._reports = 0

    def is_due(self) -> int:
        """How many batches this one stands for; 0 if it is not looked at."""
        weight = self.sampling.next_weight()
        return weight if weight >= _SHORTEST_STRIDE or not self._looks else 0

    def look(self, batch: Any, indices: Any, weight: int) -> None:
        began, self._looks = perf_counter_ns(), self._looks + 1
        arrays = {name: leaf for name, leaf in leaves_of(batch) if family_of(leaf) in ("tensor", "ndarray")}
        floats = {name: array for name, array in arrays.items() if _kind(array) in _FLOATS and shape_of(array)}
        images = [array for array in floats.values() if _is_image(shape_of(array) or ())]
        tensors, size = tensors_in(batch)
        counts: Counts = {
            "contents.batches": 1,
            "contents.tensors": tensors,
            "contents.bytes": size + sum(each.nbytes for each in arrays.values() if type(each).__module__ == "numpy"),
            "contents.float_image_bytes": sum(
                math.prod(shape_of(each) or ()) * dtype_of(each).itemsize for each in images
            ),
            **padding_in(arrays),
        }
        for counter, amount in counts.items():
            self._reporter.add_count(counter, amount)
        for name, array in floats.items():
            if self._reports < _MOST_REPORTS and not any(word in name.lower() for word in _MEANT_TO_BE_INFINITE):
                self._check_values(name, array, indices)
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
