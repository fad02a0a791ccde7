"""What HDF5 and zarr unpack for one read. They do so out of sight, but the array's layout tells."""

from __future__ import annotations

import math
from typing import Any

from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.inspecting import attributes, whole_number

_ARRAYS = (("h5py._hl.dataset", "Dataset"), ("zarr.core.array", "Array"), ("zarr.core", "Array"))


def _extent(key: Any, length: int) -> int:
    """The least that this key takes of an axis."""
    if type(key) is not slice:
        return 1
    ends = [whole_number(each) for each in (key.start, key.stop, key.step)]
    is_plain = ends.count(None) == sum(each is None for each in (key.start, key.stop, key.step))
    return len(range(length)[slice(*ends)]) if is_plain else 1


def unpacked_bytes(array: Any, key: Any) -> int:
    """The size of the fewest chunks that hold `array[key]`. It is 0 for any array that can be read in part."""
    kind = type(array)
    if (kind.__module__, kind.__name__) not in _ARRAYS:
        return 0
    keys = key if type(key) is tuple else (key,)
    # The job's own read will say what is wrong with a closed file or a bad key.
    with ignoring(Exception):
        if not array.chunks or (kind.__name__ == "Dataset" and not array.compression):
            return 0
        shape = attributes(array).get("_shape") or array.shape  # zarr 2 may ask its store for `shape`.
        at = next((at for at, each in enumerate(keys) if each is ...), len(keys))
        before, after = keys[:at], keys[at + 1 :]
        whole_axes = [slice(None)] * (len(shape) - len(before) - len(after))
        keys = (*before, *whole_axes, *after)
        axes = zip(map(_extent, keys, shape), array.chunks, strict=True)
        return math.prod(math.ceil(extent / chunk) * chunk for extent, chunk in axes) * array.dtype.itemsize
    return 0
