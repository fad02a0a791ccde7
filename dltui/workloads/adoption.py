"""Making a workload of a Dataset, a DataLoader, an SPDL pipeline, any other iterable, or a factory of one."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from dltui.workloads.contract import Context, Knob, UsageError, Workload
from dltui.workloads.dataloader_knobs import loader_knobs
from dltui.workloads.parameters import with_arguments
from dltui.workloads.pipelines import flowing

_MOST_IN_A_TUPLE = 8


def adopt(target: Any, context: Context) -> Workload:
    """It declares the knobs that suit the object, so its kind needs `declares_later`."""
    if not _is_factory(target):
        if _is_pipeline(target):
            return flowing(target, None, context)
        return _wrap(target, context)
    make = with_arguments(target, context)
    if _is_pipeline(made := make()):
        return flowing(made, make, context)
    if not isinstance(target, type) and _is_a_batch(made):
        return Workload(_Calls(make), f"calls of {getattr(target, '__name__', 'a function')}")
    workload = _wrap(made, context)
    if isinstance(workload.iterable, Iterator):
        workload.renew = make
    return workload


def _is_torch(target: Any, name: str) -> bool:
    """A plain iterable is profiled without importing torch."""
    return isinstance(target, getattr(sys.modules.get("torch.utils.data"), name, ()))


def _is_pipeline(target: Any) -> bool:
    return isinstance(target, getattr(sys.modules.get("spdl.pipeline"), "Pipeline", ()))


def _is_factory(target: Any) -> bool:
    return isinstance(target, type) or (callable(target) and not (isinstance(target, Iterable) or _is_dataset(target)))


def _is_dataset(target: Any) -> bool:
    indexed = hasattr(target, "__getitem__") and hasattr(target, "__len__")
    return _is_torch(target, "Dataset") or (
        indexed and (hasattr(target, "__getitems__") or not isinstance(target, Iterable))
    )


def _is_a_batch(made: Any, depth: int = 0) -> bool:
    """An array, or a few fields of arrays. A longer list is a loader of its items."""
    if hasattr(made, "shape") and not _is_torch(made, "Dataset"):
        return hasattr(made, "dtype") or hasattr(made, "batch_size")
    is_record = dataclasses.is_dataclass(made) and not (hasattr(made, "__iter__") or hasattr(made, "__getitem__"))
    if is_record:
        fields = list(vars(made).values())
    elif isinstance(made, Mapping):
        fields = list(made.values())
    elif _are_fields(made):
        fields = list(made)
    else:
        return False
    return depth < 2 and any(_is_a_batch(each, depth + 1) for each in fields)


def _are_fields(made: Any) -> bool:
    """Whether it is a tuple or a list that is short enough to be one batch, and is no list of batches."""
    if isinstance(made, tuple):
        return len(made) <= _MOST_IN_A_TUPLE
    return type(made) is list and len(made) <= 2 and not any(isinstance(each, (tuple, Mapping)) for each in made)


class _Calls:
    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function

    def __iter__(self) -> Iterator[Any]:
        return itertools.starmap(self._function, itertools.repeat(()))


def _stages_of(made: Any) -> list[Any]:
    """Of a WebDataset or a WebLoader."""
    stages = getattr(made, "__dict__", {}).get("pipeline")
    if type(stages) is list and _is_torch(made, "IterableDataset"):
        return stages
    return []


def _is_batched(made: Any) -> bool:
    names = [getattr(getattr(stage, "f", None), "__name__", "") for stage in _stages_of(made)]
    return [name for name in names if name.endswith("batched")][-1:] == ["_batched"]


def _round_a_loader(made: Any, context: Context) -> Workload:
    """A WebLoader. The knobs are those of the DataLoader that it begins with."""
    inner = _behind_a_loader(_stages_of(made)[0], context)
    changed = copy.copy(made)
    changed.pipeline = [inner.iterable, *_stages_of(made)[1:]]
    return Workload(changed, type(made).__name__, deliver=inner.deliver)


def _wrap(made: Any, context: Context) -> Workload:
    if any(_is_torch(stage, "DataLoader") for stage in _stages_of(made)[:1]):
        return _round_a_loader(made, context)
    if _is_batched(made):
        made = sys.modules["torch.utils.data"].DataLoader(made, batch_size=None)
    if _is_torch(made, "DataLoader") or _is_dataset(made):
        return _behind_a_loader(made, context)
    if isinstance(made, (str, bytes)) or not (isinstance(made, Iterable) or hasattr(made, "__getitem__")):
        raise UsageError(f"expected a Dataset, a DataLoader or an iterable, but got {type(made).__name__}")
    name = type(made).__name__
    if name == "DataLoader":  # It is another library's, such as Grain's.
        name = f"{type(made).__module__.partition('.')[0]}.{name}"
    return Workload(made, name)


def _behind_a_loader(made: Any, context: Context) -> Workload:
    from dltui.workloads.dataloaders import knobs_of, load, reload

    def declare_others(knobs: Iterable[Knob]) -> tuple[Knob, ...]:
        others = tuple(knob for knob in knobs if knob.name not in context.declared)
        context.declare(*others)
        return others

    if _is_torch(made, "DataLoader"):
        return reload(made, context, declare_others(knobs_of(made)), _describe(made.dataset))
    if _is_torch(made, "IterableDataset"):
        # Workers repeat each other's samples unless the dataset shards itself, so none are assumed.
        declare_others(knob for knob in loader_knobs(workers=0) if knob.name != "shuffle")
    elif hasattr(made, "__len__"):
        declare_others(loader_knobs())
    else:
        raise UsageError(f"{type(made).__name__} has no __len__, which a DataLoader needs")
    return load(made, context, _describe(made))


def _describe(dataset: Any) -> str:
    sized = hasattr(dataset, "__len__") and not _is_torch(dataset, "IterableDataset")
    if sized:
        return f"{type(dataset).__name__} of {len(dataset):,}"
    return type(dataset).__name__
