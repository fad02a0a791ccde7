"""Making a workload of a Dataset, a DataLoader, an SPDL pipeline, any other iterable, or a factory of one."""

from __future__ import annotations

import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dltui.workloads.contract import Context, Knob, UsageError, Workload
from dltui.workloads.dataloader_knobs import loader_knobs
from dltui.workloads.pipelines import flowing


def adopt(target: Any, context: Context) -> Workload:
    """It declares the knobs that suit the object, so its kind needs `declares_later`."""
    if not _is_factory(target):
        return flowing(target, None, context) if _is_pipeline(target) else _wrap(target, context)
    knobs = _parameters(target)
    context.declare(*knobs)
    make = functools.partial(target, **{knob.name: _argument(target, knob.name, context) for knob in knobs})
    if _is_pipeline(made := make()):
        return flowing(made, make, context)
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
            if type(default) is float and not math.isfinite(default):  # JSON has no such number
                knobs.append(Knob(parameter.name, str(default), f"A parameter of {name}: a number, or {default}."))
            else:
                knobs.append(Knob(parameter.name, default, f"A parameter of {name}."))
    return knobs


def _argument(factory: Callable[..., Any], name: str, context: Context) -> Any:
    """A parameter whose default is infinite or NaN has a knob of text."""
    value = context.knobs[name]
    if not (isinstance(value, str) and type(inspect.signature(factory).parameters[name].default) is float):
        return value
    try:
        return float(value)
    except ValueError:
        raise UsageError(f"{name} must be a number, not '{value}'") from None


def _wrap(made: Any, context: Context) -> Workload:
    if _is_torch(made, "DataLoader") or _is_dataset(made):
        return _behind_a_loader(made, context)
    if isinstance(made, (str, bytes)) or not (isinstance(made, Iterable) or hasattr(made, "__getitem__")):
        raise UsageError(f"expected a Dataset, a DataLoader or an iterable, but got {type(made).__name__}")
    return Workload(made, type(made).__name__)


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
    return type(dataset).__name__ + (f" of {len(dataset):,}" if sized else "")
