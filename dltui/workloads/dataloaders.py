"""Building real DataLoaders from knobs."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import multiprocessing
import weakref
from collections import UserDict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, RandomSampler, SequentialSampler

from dltui.model.errors import UsageError
from dltui.model.knobs import Knob
from dltui.probe.measure.spans import span
from dltui.workloads.contract import Context, Workload
from dltui.workloads.dataloader_knobs import loader_knobs
from dltui.workloads.permuting import PermutedSampler

_MOST_LISTED = 200_000  # torch's own sampler holds a list of all indices

BUILT: weakref.WeakSet[Any] = weakref.WeakSet()
"""The loaders that dltui has put round a dataset. Their first settings are not the user's choice."""


def load(dataset: Any, context: Context, detail: str = "", **options: Any) -> Workload:
    """A dataset behind a DataLoader with the settings of `loader_knobs`. `options` go to the DataLoader too."""
    can_shuffle = not isinstance(dataset, IterableDataset) and "sampler" not in options
    missing = (knob for knob in loader_knobs() if knob.name not in context.declared)
    context.declare(*(knob for knob in missing if can_shuffle or knob.name != "shuffle"))
    if not can_shuffle and "shuffle" in context.given:
        context.warn("shuffle has no effect: the dataset or its sampler decides the order.")
    knobs = context.knobs
    deliver = _delivery(context)
    if not isinstance(dataset, IterableDataset) and len(dataset) == 0:
        raise UsageError("the dataset is empty")
    from_knobs = {"batch_size": knobs["batch_size"], **_process_options(knobs)}
    if taken := sorted(options.keys() & {"shuffle", "batch_sampler", *from_knobs}):
        raise UsageError(f"load() sets {taken[0]} from the knobs; give adopt() a DataLoader of your own instead")
    if can_shuffle and knobs["shuffle"] and len(dataset) > _MOST_LISTED:
        loader = DataLoader(dataset, sampler=PermutedSampler(len(dataset)), **from_knobs, **options)
    else:
        loader = DataLoader(dataset, shuffle=knobs["shuffle"] if can_shuffle else None, **from_knobs, **options)
    BUILT.add(loader)
    return Workload(loader, detail, deliver=deliver)


def _process_options(knobs: dict[str, Any]) -> dict[str, Any]:
    parallel = knobs["workers"] > 0
    options = {
        "num_workers": knobs["workers"],
        "pin_memory": knobs["pin_memory"],
        "prefetch_factor": knobs["prefetch"] if parallel else None,
        "persistent_workers": knobs["persistent"] and parallel,
        "multiprocessing_context": knobs["start_method"] if parallel else None,
    }
    if "in_order" in inspect.signature(DataLoader).parameters:
        options["in_order"] = knobs["in_order"]
    elif not knobs["in_order"]:
        raise UsageError(f"in_order=false needs torch 2.6 or later, and this is {torch.__version__}")
    return options


def _delivery(context: Context) -> Callable[[Any], Any] | None:
    wants_gpu = context.knobs["device"] == "cuda"
    pinned = context.knobs["pin_memory"]
    if (wants_gpu or pinned) and not torch.cuda.is_available():
        if wants_gpu:
            raise UsageError("device=cuda needs a CUDA GPU, and torch finds none on this machine")
        context.warn("pin_memory has no effect: torch finds no GPU.")
    if not wants_gpu:
        return None
    return copy_to_gpu


def _on_gpu(value: Any) -> Any:
    """Every tensor in it, whatever holds it. Containers are copied, and keep their classes."""
    if isinstance(value, torch.Tensor):
        return value.to("cuda", non_blocking=True)
    if isinstance(value, tuple):
        parts = map(_on_gpu, value)
        if hasattr(value, "_fields"):
            return type(value)(*parts)
        return tuple(parts)
    if isinstance(value, list):
        return list(map(_on_gpu, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, (type, Mapping)):
        record = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(record, field.name, _on_gpu(getattr(value, field.name, None)))
        return record
    if isinstance(value, (dict, UserDict)):
        mapping = copy.copy(value)
        for name, each in value.items():
            mapping[name] = _on_gpu(each)
        return mapping
    if callable(getattr(value, "to", None)):  # a TensorDict, a graph or a class of the user's
        return value.to("cuda")
    if isinstance(value, Mapping):
        return {name: _on_gpu(each) for name, each in value.items()}
    return value


def copy_to_gpu(batch: Any) -> Any:
    with span("to_device"):
        moved = _on_gpu(batch)
        # A copy only queues work; without this wait its time would land in some later call.
        torch.cuda.current_stream().synchronize()
    return moved


def _batching(loader: Any) -> Any:
    """torch's plain BatchSampler, also within accelerate's share of it for one rank. None for any other."""
    outer = loader.batch_sampler
    inner = outer.batch_sampler if type(outer).__name__ == "BatchSamplerShard" else outer
    if type(inner) is not BatchSampler:
        return None
    return inner


def knobs_of(loader: Any) -> tuple[Knob, ...]:
    """The knobs of a user's DataLoader, starting at its own settings. What its own sampler decides is no knob."""
    start = loader.multiprocessing_context or multiprocessing.get_context()
    batching = _batching(loader)
    plain_order = type(loader.sampler) in (RandomSampler, SequentialSampler)
    fixed = {"batch_size": batching is None, "shuffle": not plain_order or loader.batch_size is None}
    knobs = loader_knobs(
        workers=loader.num_workers,
        batch_size=1 if batching is None else batching.batch_size,
        prefetch=loader.prefetch_factor or 2,
        shuffle=isinstance(loader.sampler, RandomSampler),
        persistent=loader.persistent_workers,
        pin_memory=loader.pin_memory,
        in_order=getattr(loader, "in_order", True),
        start_method=start.get_start_method(),
    )
    return tuple(knob for knob in knobs if not fixed.get(knob.name))


def reload(loader: Any, context: Context, knobs: tuple[Knob, ...], detail: str) -> Workload:
    """A copy of a user's DataLoader with `knobs` applied. Its class, collate and generator stay its own."""
    own = {knob.name: knob.default for knob in knobs_of(loader)}
    chosen = own | {knob.name: context.knobs[knob.name] for knob in knobs}
    changed = copy.copy(loader)
    # DataLoader refuses to have its samplers set, to protect its running iterator. The copy has no iterator.
    fields = vars(changed)
    fields["_iterator"] = None
    for name, value in _process_options(chosen).items():
        if name == "multiprocessing_context":
            changed.multiprocessing_context = value
        else:
            fields[name] = value
    if not chosen["workers"]:
        fields["timeout"] = 0  # it is how long to wait for a worker, and torch refuses it without any
    if chosen.get("shuffle") != own.get("shuffle"):
        dataset = loader.dataset
        if chosen["shuffle"]:
            fields["sampler"] = RandomSampler(dataset, generator=loader.generator)
        else:
            fields["sampler"] = SequentialSampler(dataset)
    if "batch_size" in chosen and loader.batch_size is None:
        inner = copy.copy(_batching(loader))
        outer = inner
        if loader.batch_sampler is not _batching(loader):
            outer = copy.copy(loader.batch_sampler)
        fields["batch_sampler"] = outer
        inner.batch_size = outer.batch_size = chosen["batch_size"]
        if outer is not inner:
            outer.batch_sampler = inner
    elif "batch_size" in chosen:
        fields["batch_size"] = chosen["batch_size"]
        fields["batch_sampler"] = BatchSampler(changed.sampler, changed.batch_size, loader.drop_last)
    return Workload(changed, detail, deliver=_delivery(context))
