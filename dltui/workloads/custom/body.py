"""A user's Dataset, DataLoader, iterable, or a factory of one."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from torch.utils.data import DataLoader, Dataset, IterableDataset

from dltui.workloads.contract import Context, Knob, UsageError, Workload
from dltui.workloads.custom.importing import find_target, leading_libraries
from dltui.workloads.loader_knobs import loader_knobs
from dltui.workloads.loaders import knobs_of, load, reload


def preload(source: str, settings: Mapping[str, object]) -> list[str]:
    return leading_libraries(source)


def build(context: Context) -> Workload:
    return adopt(find_target(context.source, afresh=context.cache is None), context)


def adopt(target: Any, context: Context) -> Workload:
    """Make a workload of any object that the user may name."""
    if not _is_factory(target):
        return _wrap(target, context)
    knobs = _parameters(target)
    context.declare(*knobs)
    make = functools.partial(target, **{knob.name: context.knobs[knob.name] for knob in knobs})
    workload = _wrap(make(), context)
    if isinstance(workload.iterable, Iterator):
        workload.renew = make
    return workload


def _is_factory(target: Any) -> bool:
    return isinstance(target, type) or (callable(target) and not (isinstance(target, Iterable) or _is_dataset(target)))


def _is_dataset(target: Any) -> bool:
    indexed = hasattr(target, "__getitem__") and hasattr(target, "__len__")
    return isinstance(target, Dataset) or (
        indexed and (hasattr(target, "__getitems__") or not isinstance(target, Iterable))
    )


def _parameters(factory: Callable[..., Any]) -> list[Knob]:
    name = getattr(factory, "__name__", type(factory).__name__)
    try:
        parameters = inspect.signature(factory).parameters.values()
    except ValueError:  # a built-in without a signature
        return []
    knobs = []
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.default is parameter.empty:
            raise UsageError(f"{name} needs the argument '{parameter.name}'; give it a default, which becomes a knob")
        if type(parameter.default) in (int, float, bool, str) and parameter.kind is not parameter.POSITIONAL_ONLY:
            # `delay: float = 0` takes fractions too.
            fractional = type(parameter.default) is int and parameter.annotation in (float, "float")
            default = float(parameter.default) if fractional else parameter.default
            knobs.append(Knob(parameter.name, default, f"A parameter of {name}."))
    return knobs


def _wrap(made: Any, context: Context) -> Workload:
    def declare_others(knobs: Iterable[Knob]) -> tuple[Knob, ...]:
        others = tuple(knob for knob in knobs if knob.name not in context.declared)
        context.declare(*others)
        return others

    if isinstance(made, DataLoader):
        return reload(made, context, declare_others(knobs_of(made)), _describe(made.dataset))
    if isinstance(made, IterableDataset):
        # Workers repeat each other's samples unless the dataset shards itself, so none are assumed.
        declare_others(knob for knob in loader_knobs(workers=0) if knob.name != "shuffle")
        return load(made, context, _describe(made))
    if _is_dataset(made):
        if not hasattr(made, "__len__"):
            raise UsageError(f"{type(made).__name__} has no __len__, which a DataLoader needs")
        declare_others(loader_knobs())
        return load(made, context, _describe(made))
    if isinstance(made, (str, bytes)) or not (isinstance(made, Iterable) or hasattr(made, "__getitem__")):
        raise UsageError(f"expected a Dataset, a DataLoader or an iterable, but got {type(made).__name__}")
    return Workload(made, type(made).__name__)


def _describe(dataset: Any) -> str:
    sized = hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset)
    return type(dataset).__name__ + (f" of {len(dataset):,}" if sized else "")
