"""Reading the datasets and iterators that make up a pipeline. Nothing here runs the job's code."""

from __future__ import annotations

import re
import sys
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from dltui.frameworks.grain.spec import DATA_LOADERS, DATASETS, INSIDES
from dltui.probe.safety.compiling import HOOK_FILE
from dltui.probe.safety.frames import module_of, outward
from dltui.probe.safety.inspecting import attributes, class_attribute, is_a

PASSING_ON = frozenset(
    (
        *("shuffle", "window_shuffle", "repeat", "slice", "reindex", "limit", "range", "sampler", "mixed"),
        *("concatenate", "zip", "with_seed", "with_options", "output", "mp_context", "lazy_worker_slice"),
        *("data_loader", "data_loader_state", "data_loader_pipeline_marker"),
    )
)
"""The kinds that only choose or pass on elements. Timing them would cost more than they do."""
_FUNCTION_FIELDS = ("_map_fn", "_filter_fn", "_flat_map", "_batch_fn", "_transform", "_operation", "operation")
_METHODS = ("map", "random_map", "map_with_index", "np_random_map", "filter", "flat_map")
_INPUT_FIELDS = ("_map_parent", "_iter_parent", "_iterator")
_ENDING = re.compile(r"(MapDataset|IterDataset|DatasetIterator|Iterator)$")


def is_grains(kind: type) -> bool:
    return str(vars(kind).get("__module__")).startswith(INSIDES)


def is_called_by_grain() -> bool:
    """Grain puts a `wrapper` around every `__iter__`, also where the script calls it."""
    unhooked = (frame for frame in outward(sys._getframe()) if frame.f_code.co_filename != HOOK_FILE)
    places = ((module_of(frame), frame.f_code.co_name) for frame in unhooked)
    return any(place[0].startswith(INSIDES) and place != (DATASETS, "wrapper") for place in places)


def kind_of_class(kind: type) -> str:
    """Such as `random_map`, for a dataset and its iterator alike. It is empty for a class of the job's own."""
    if not is_grains(kind):
        return ""
    name = _ENDING.sub("", kind.__name__.lstrip("_"))
    return "pack" if "Pack" in name else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def kind_of(node: Any) -> str:
    return kind_of_class(type(node))


def is_node(value: Any) -> bool:
    return any(is_a(value, DATASETS, name) for name in ("MapDataset", "IterDataset", "DatasetIterator"))


def inputs_of(node: Any) -> list[Any]:
    fields = attributes(node)
    parents = fields.get("_parents")
    if parents and type(parents) in (tuple, list):
        return [each for each in parents if is_node(each)]
    return [fields[name] for name in _INPUT_FIELDS if is_node(fields.get(name))]


def _behind_adapters(value: Any) -> Any:
    """A DataLoader hands each operation its samples through a function or an object of its own."""
    if type(value) is FunctionType and value.__module__ == DATA_LOADERS:
        cells = dict(zip(value.__code__.co_freevars, value.__closure__ or (), strict=True))
        return cells["transform"].cell_contents if "transform" in cells else None
    if type(value) is MethodType:
        value = value.__self__ if value.__func__.__name__ in _METHODS else value
    if type(value).__module__ == DATA_LOADERS:
        return attributes(value).get("values_batch_fn", attributes(value).get("_transform"))
    return value


def work_of(node: Any) -> Any:
    """The function, the transform or the source that a node was given."""
    fields = attributes(node)
    if "_source" in fields:
        return fields["_source"]
    return _behind_adapters(next((fields[name] for name in _FUNCTION_FIELDS if name in fields), None))


def function_of(node: Any) -> Any:
    work = work_of(node)
    methods = ("__getitem__",) if kind_of(node) == "source" else _METHODS
    return next(filter(None, (class_attribute(type(work), name) for name in methods)), work)


def label_of(node: Any) -> str:
    """It is the same in a worker, which has a copy of the node."""
    kind, work = kind_of(node), work_of(node)
    if kind == "batch":
        return f"batch {attributes(node).get('_batch_size', '')}".strip()
    while type(work) in (partial, MethodType):
        work = work.func if type(work) is partial else work.__func__
    if type(work) is not FunctionType:
        return kind if work is None else f"{kind} {type(work).__name__}"
    if work.__name__ == "<lambda>":
        return f"{kind} lambda:{work.__code__.co_firstlineno}"
    return f"{kind} {work.__name__}"


def only_passes_on(node: Any) -> bool:
    kind = kind_of(node)
    return kind in PASSING_ON or (kind == "map" and work_of(node) is None)
