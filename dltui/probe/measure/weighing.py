"""The bytes and the tokens of batches as they arrive, as often as a small share of the time allows."""

from __future__ import annotations

import math
from itertools import islice
from time import perf_counter_ns
from typing import Any

from dltui.probe.measure.batches import token_fields
from dltui.probe.measure.contents import padding_in
from dltui.probe.measure.sampling import Sampling
from dltui.probe.safety.inspecting import attributes, dtype_of, family_of, fields_of, length_of, nonzero_in, shape_of
from dltui.probe.transport.reporter import Reporter

_LONGEST_STRIDE, _DEPTH, _WIDTH = 5000, 5, 256
_NUMBER_BYTES = {bool: 1, int: 8, float: 8}
_MOST_COUNTED = 1 << 22
_BANDS = {"1": 1, "L": 1, "P": 1, "RGB": 3}


def bytes_in(value: Any, depth: int = 0) -> float:
    """Of its arrays, text and numbers. A long list is judged by its first entries."""
    kind, family = type(value), family_of(value)
    if kind in _NUMBER_BYTES or kind in (str, bytes, bytearray):
        return _NUMBER_BYTES.get(kind) or len(value)
    if family in ("tensor", "ndarray"):
        return math.prod(shape_of(value) or (shape_of(value) is not None,)) * dtype_of(value).itemsize
    held = attributes(value)
    if kind.__module__.startswith("PIL.") and "_size" in held:
        return math.prod(held["_size"]) * _BANDS.get(held.get("_mode", ""), 4)
    fields = fields_of(value, _WIDTH >> 2 * min(depth, 2)) if depth < _DEPTH else []
    parts = list(islice(held.values(), _WIDTH >> 3)) if fields is None else [part for _, part in fields]
    scale = (length_of(value) or 0) / len(parts) if parts and family in ("list", "tuple", "dict") else 1
    return scale * sum(bytes_in(part, depth + 1) for part in parts)


def tokens_in(batch: Any) -> tuple[float, float] | None:
    """Without padding, and with it. A mask is counted; without one, padding is a value that most rows end in."""
    ids, others = token_fields(batch)
    if ids and ids[0] is not None:
        return _tokens_of(ids, others.get("attention_mask"))
    # Pairs of answers have fields such as `chosen_input_ids` and `rejected_input_ids`.
    prefixes = [name.removesuffix("input_ids") for name in others if type(name) is str and name.endswith("_input_ids")]
    parts = [
        _tokens_of((each, others[f"{each}input_ids"]), others.get(f"{each}attention_mask"))
        for each in prefixes
        if shape_of(others[f"{each}input_ids"])
    ]
    if counted := list(filter(None, parts)):
        return (sum(each[0] for each in counted), sum(each[1] for each in counted)) if all(parts) else None
    return ids and _tokens_of(ids, others.get("attention_mask"))


def _tokens_of(ids: tuple[str | None, Any], mask: Any) -> tuple[float, float] | None:
    slots = math.prod(shape_of(ids[1]) or ())
    if mask is not None and shape_of(mask) == shape_of(ids[1]):
        real = nonzero_in(mask) if slots <= _MOST_COUNTED else None
        return None if real is None else (real, slots)
    is_named, is_flat = ids[0] is not None, math.prod((shape_of(ids[1]) or ())[:-1]) == 1
    if is_named and is_flat:
        return slots, slots
    if counts := padding_in({"": ids[1]}):
        return counts["tokens.real"], slots
    is_readable = is_named and nonzero_in(ids[1]) is not None
    return (slots, slots) if is_readable else None


class Weigher:
    def __init__(self, reporter: Reporter, budget: float) -> None:
        self._reporter, self.sampling = reporter, Sampling(budget, _LONGEST_STRIDE)

    def offer(self, batch: Any, samples: int) -> None:
        if not (samples and (weight := self.sampling.next_weight())):
            return
        began, count = perf_counter_ns(), self._reporter.add_count
        count("weighed.samples", samples * weight)
        count("weighed.bytes", bytes_in(batch) * weight)
        if tokens := tokens_in(batch):
            count("weighed.token_samples", samples * weight)
            count("weighed.tokens", tokens[0] * weight)
            count("weighed.slots", tokens[1] * weight)
        self.sampling.note_cost(weight, perf_counter_ns() - began)
