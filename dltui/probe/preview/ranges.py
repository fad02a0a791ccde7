"""The range of a field's values, and those that are not finite, for a bounded amount of reading."""

from __future__ import annotations

import math
from typing import Any

from dltui.probe.preview.arrays import Array, numpy
from dltui.protocol.previews import Range

_VALUES_OF_A_BATCH = 10_000_000
"""Reading them takes a few milliseconds."""
_HALF_FLOAT_COST = 16  # numpy has no fast code for them
_STRETCH = 32  # Neighbours are read together, as an array that is mapped from a file costs a read for each page.
_SAMPLED_VALUES = 16_384
_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread evenly, and fall into step with no axis.


def _some_values(view: Any, count: int) -> Any:
    np = numpy()
    starts = (np.arange(count // _STRETCH) * _GOLDEN % 1 * (view.size - _STRETCH)).astype("int64")
    return view.flat[(starts[:, None] + np.arange(_STRETCH)).ravel()]


def _range_of(values: Any, is_sampled: bool) -> Range:
    np = numpy()
    found = Range(
        low=values.min().item(),
        high=values.max().item(),
        nans=0,
        infinities=0,
        first_bad_row=None,
        is_sampled=is_sampled,
    )
    if values.dtype.kind != "f" or all(math.isfinite(found[end] or 0) for end in ("low", "high")):
        return found
    is_finite = np.isfinite(values)
    finite = values[is_finite]
    found["nans"] = int(np.count_nonzero(np.isnan(values)))
    found["infinities"] = values.size - finite.size - found["nans"]
    found["low"] = found["high"] = None
    if finite.size:
        found["low"], found["high"] = float(finite.min()), float(finite.max())
    if values.ndim and not is_sampled:
        found["first_bad_row"] = int(is_finite.argmin()) // (values.size // len(values))
    return found


class RangeReader:
    """For one batch. Arrays are read in full while that is cheap, and the others are sampled."""

    def __init__(self) -> None:
        self._values_left = _VALUES_OF_A_BATCH

    def of_array(self, array: Array, sampled_values: int = _SAMPLED_VALUES) -> Range | None:
        view = array.view
        if view is None or not view.size:
            return None
        cost = view.size * (_HALF_FLOAT_COST if array.dtype.endswith("float16") else 1)
        if view.size > sampled_values and cost > self._values_left:
            return _range_of(array.numbers(_some_values(view, sampled_values)), is_sampled=True)
        self._values_left -= cost
        found = _range_of(array.numbers(view), array.is_partial)
        if not array.has_rows:
            found["first_bad_row"] = None
        return found

    def of_entries(self, entries: dict[int, Array], length: int) -> Range | None:
        """Of a list, of which these entries have been taken."""
        each_values = max(_STRETCH, _SAMPLED_VALUES // max(1, len(entries)))
        ranges = {at: found for at, array in entries.items() if (found := self.of_array(array, each_values))}
        if not ranges:
            return None
        is_unread = len(entries) < length or any(array.view is None and array.bytes for array in entries.values())
        return Range(
            low=min((each["low"] for each in ranges.values() if each["low"] is not None), default=None),
            high=max((each["high"] for each in ranges.values() if each["high"] is not None), default=None),
            nans=sum(each["nans"] for each in ranges.values()),
            infinities=sum(each["infinities"] for each in ranges.values()),
            first_bad_row=next((at for at, each in ranges.items() if each["nans"] or each["infinities"]), None),
            is_sampled=is_unread or any(each["is_sampled"] for each in ranges.values()),
        )
