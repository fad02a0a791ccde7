"""What a DataLoader's settings say about it, and where the user's parts of it are written."""

from __future__ import annotations

import sys
from typing import Any

from dltui.frameworks.torch.spec import TORCH_MODULE
from dltui.frameworks.torch.timing.dataset_inspection import innermost
from dltui.model.ignored_labels import IGNORED_LABEL
from dltui.probe.measure.stream_filters import filters_in
from dltui.probe.safety.inspecting import attributes, class_attribute, is_a
from dltui.probe.safety.source import body_of, first_line, line_with_number, users_code
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.events import LoaderTraits


def _is_sequential(sampler: Any) -> bool:
    inner = attributes(sampler).get("sampler")
    if is_a(sampler, "torch.utils.data", "BatchSampler") and type(sampler).__module__.startswith("torch."):
        return _is_sequential(inner)
    is_distributed = is_a(sampler, "torch.utils.data", "DistributedSampler")
    return type(sampler).__name__ == "SequentialSampler" or (
        is_distributed and attributes(sampler).get("shuffle") is False
    )


def tell_of_loader(reporter: Reporter, loader: Any) -> None:
    settings = attributes(loader)
    dataset, collate = innermost(settings.get("dataset")), settings.get("collate_fn")
    sampler = settings.get("sampler") if settings.get("batch_sampler") is None else settings["batch_sampler"]
    iterable = is_a(settings.get("dataset"), TORCH_MODULE, "IterableDataset")
    methods = ("__iter__",) if iterable else ("__getitems__", "__getitem__")
    loads = next(filter(None, (users_code(class_attribute(type(dataset), name)) for name in methods)), None)
    samplers = (sampler, attributes(sampler).get("sampler"))
    draws = next(filter(None, (users_code(class_attribute(type(each), "__iter__")) for each in samplers)), None)
    traits: LoaderTraits = {
        "iterable": iterable,
        "sequential": _is_sequential(sampler),
        "has_set_epoch": any(class_attribute(type(each), "set_epoch") for each in (dataset, *samplers)),
        "default_collate": collate is sys.modules[TORCH_MODULE].default_collate
        or str(class_attribute(type(collate), "__module__")).startswith("dltui."),
    }
    filters = list(filters_in(loads)) if loads and iterable and dataset is settings["dataset"] else []
    if filters:
        traits["stream_filters"] = [(line.name, [each.name for each in before]) for line, before in filters]
    reporter.tell_of(
        *(line for line, _ in filters),
        sites={
            "loads": first_line(loads),
            "collates": first_line(users_code(collate)),
            "samples": first_line(draws),
            "ignores": line_with_number(loads, IGNORED_LABEL) or line_with_number(users_code(collate), IGNORED_LABEL),
        },
        traits=traits,
        loads=body_of(loads),
    )
