"""The objects through which a job reads DALI, and what can be told of them without touching a batch's memory."""

from __future__ import annotations

import sys
from typing import Any

from dltui.frameworks.contract import is_at
from dltui.frameworks.dali.spec import ITERATORS, PACKAGE, PIPELINE_MODULE
from dltui.probe.measure.batches import count_samples
from dltui.probe.safety.frames import module_of, outward
from dltui.probe.safety.inspecting import attributes, is_a


def is_called_from(places: tuple[str, ...]) -> bool:
    return any(is_at(places, module_of(frame), frame.f_code.co_name) for frame in outward(sys._getframe()))


def iterator_classes(module: str) -> list[type]:
    """Those that this module defines in the job's release."""
    found = (attributes(sys.modules.get(module)).get(name) for name in ITERATORS.get(module, ()))
    return [kind for kind in found if isinstance(kind, type)]


def is_pipeline(value: object) -> bool:
    return is_a(value, PIPELINE_MODULE, "Pipeline")


def is_built(pipeline: Any) -> bool:
    return vars(pipeline).get("_built", True)


def pipelines_of(loader: Any) -> list[Any]:
    """An iterator has one for each GPU that it feeds."""
    if is_pipeline(loader):
        return [loader]
    return [each for each in attributes(loader).get("_pipes", ()) if is_pipeline(each)]


def is_tensor_list(value: object) -> bool:
    return type(value).__name__.startswith("TensorList") and type(value).__module__.startswith(PACKAGE)


def samples_in_each_batch(loader: Any) -> int | None:
    """For a JAX iterator whose arrays begin with an axis of devices, or span other processes. Its batches are full."""
    own, pipelines = attributes(loader), pipelines_of(loader)
    if "_sharding" in own and (own["_sharding"] is not None or own.get("_pmap_compatible") or len(pipelines) > 1):
        return sum(each.max_batch_size for each in pipelines)
    return None


def is_by_pipeline(batch: object) -> bool:
    """torch's iterators give a dict for each of their pipelines."""
    return type(batch) is list and bool(batch) and all(type(each) is dict for each in batch)


def count_batch(batch: Any) -> int:
    """A TensorList knows its length without waiting for its device."""
    if type(batch) in (tuple, list) and batch and is_tensor_list(batch[0]):
        return len(batch[0])
    return sum(map(count_samples, batch)) if is_by_pipeline(batch) else count_samples(batch)
