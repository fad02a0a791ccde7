"""Reading a dataset under a distribution strategy, where one call gives a part of the batch to each device."""

from __future__ import annotations

import sys
from typing import Any

from dltui.probe.measure.batches import count_samples
from dltui.probe.safety.frames import module_of, outward
from dltui.probe.safety.inspecting import attributes, is_a

INPUTS = "tensorflow.python.distribute.input_lib"
UNEXPOSED = "Under a distribution strategy, tf.data keeps no figures for its stages."


def is_distributed(iterator: Any) -> bool:
    return is_a(iterator, INPUTS, "DistributedIteratorBase")


def is_reading_for_a_device() -> bool:
    """Each device has an iterator of its own, which is only a part of the job's loader."""
    return any(module_of(frame) == INPUTS for frame in outward(sys._getframe()))


def count_on_all_devices(batch: Any) -> int:
    for field in sys.modules["tensorflow"].nest.flatten(batch):
        if is_a(field, "tensorflow.python.distribute.values", "PerReplica"):
            return sum(map(count_samples, attributes(field)["_values"]))
    return count_samples(batch)
