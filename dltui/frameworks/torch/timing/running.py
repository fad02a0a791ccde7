"""Taking up an iterator that was made before the hooks went in, and letting go of one."""

from __future__ import annotations

import gc
import sys
from typing import Any

from dltui.frameworks.torch.spec import TORCH_MODULE
from dltui.probe.safety import frames
from dltui.probe.safety.inspecting import attributes, is_a

LIKENESS = "_dltui_is_likeness"
"""Marks the probe's own copies of a loader."""


def likeness_of(loader: Any) -> Any:
    """A plain DataLoader with the same settings, and no iterator."""
    likeness = object.__new__(sys.modules[TORCH_MODULE].DataLoader)
    iterators = [name for name, each in vars(loader).items() if is_a(each, TORCH_MODULE, "_BaseDataLoaderIter")]
    vars(likeness).update(vars(loader), **dict.fromkeys(iterators), **{LIKENESS: True})
    return likeness


def _has_settings_of(settings: dict[str, Any], iterator: Any) -> bool:
    held = vars(iterator)
    sampler = settings.get("sampler") if settings.get("batch_sampler") is None else settings["batch_sampler"]
    shares_parts = all(settings.get(name) is held[f"_{name}"] for name in ("dataset", "collate_fn"))
    starts_alike = not held["_num_workers"] or settings.get("worker_init_fn") is held.get("_worker_init_fn")
    return sampler is held["_index_sampler"] and shares_parts and starts_alike and LIKENESS not in settings


def _loader_among(values: Any, iterator: Any) -> Any:
    """None if it could be either of two."""
    loaders = {id(each): each for each in values if is_a(each, TORCH_MODULE, "DataLoader")}.values()
    found = [each for each in loaders if _has_settings_of(attributes(each), iterator)]
    alike = [each for each in found if attributes(each).get("num_workers") == vars(iterator)["_num_workers"]]
    if len(alike or found) != 1:
        return None
    return (alike or found)[0]


def loader_of(iterator: Any) -> Any:
    """An iterator has no reference to its loader, but they share their sampler. None if the loader has gone.

    The callers' local variables are not read: before Python 3.13 that would keep their values, and so batches, alive.
    """
    scopes = {id(frame.f_globals): frame.f_globals for frame in frames.outward(sys._getframe())}
    loader = _loader_among((each for scope in scopes.values() for each in tuple(scope.values())), iterator)
    if loader is not None:
        return loader
    holders = gc.get_referrers(vars(iterator)["_index_sampler"])
    fields = [each for each in holders if type(each) is dict and _has_settings_of(each, iterator)]
    return _loader_among(holders + (gc.get_referrers(*fields) if fields else []), iterator)


def loader_like(iterator: Any) -> Any:
    """For `for batch in DataLoader(...)`: a loader with the settings that this iterator was made from."""
    held, loader = vars(iterator), sys.modules[TORCH_MODULE].DataLoader(())
    sampler, is_batched = held["_index_sampler"], held["_auto_collation"]
    methods = [type(each)._start_method for each in held.get("_workers", ())]
    context = sys.modules["multiprocessing"].get_context(methods[0]) if methods else None
    vars(loader).update(
        dataset=held["_dataset"],
        _dataset_kind=held["_dataset_kind"],
        sampler=attributes(sampler).get("sampler") if is_batched else sampler,
        batch_sampler=sampler if is_batched else None,
        batch_size=attributes(sampler).get("batch_size") if is_batched else None,
        drop_last=held["_drop_last"],
        collate_fn=held["_collate_fn"],
        num_workers=held["_num_workers"],
        prefetch_factor=held.get("_prefetch_factor"),
        persistent_workers=held["_persistent_workers"],
        pin_memory=held["_pin_memory"],
        timeout=held["_timeout"],
        worker_init_fn=held.get("_worker_init_fn"),
        in_order=held.get("_in_order", True),
    )
    loader.multiprocessing_context = context
    return loader


def untime(iterator: Any) -> None:
    """Undo what a tap has set on the iterator's queue and fetcher."""
    held = vars(iterator)
    attributes(held.get("_dataset_fetcher")).pop("fetch", None)
    queue = attributes(held.get("_worker_result_queue"))
    if queue.pop("get", None):
        queue["_poll"] = queue["_reader"].poll
