"""The settings that can change in a running job, and the loaders for which they can."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch import losses
from dltui.frameworks.torch.spec import STATEFUL_MODULE, TORCH_MODULE
from dltui.probe.safety import insides
from dltui.probe.safety.inspecting import attributes, class_attribute, is_a, is_among

_USUAL_PREFETCH = 2
_KNOWN_ITERATORS = (
    (TORCH_MODULE, "_SingleProcessDataLoaderIter"),
    (TORCH_MODULE, "_MultiProcessingDataLoaderIter"),
    (STATEFUL_MODULE, "_StatefulSingleProcessDataLoaderIter"),
    (STATEFUL_MODULE, "_StatefulMultiProcessingDataLoaderIter"),
)
_FIELDS = ("_dataset", "_dataset_kind", "_auto_collation", "_collate_fn", "_drop_last", "_sampler_iter", "_num_workers")
_WORKERS_FIELDS = (
    *("_index_queues", "_task_info", "_send_idx", "_rcvd_idx", "_shutdown", "_workers", "_worker_init_fn"),
    *("_prefetch_factor", "_persistent_workers", "_base_seed", "_data_queue", "_worker_result_queue"),
)


class Settings(NamedTuple):
    workers: int
    prefetch: int
    persistent: bool

    @classmethod
    def of_loader(cls, loader: Any) -> Settings:
        held = attributes(loader)
        prefetch = held.get("prefetch_factor") or _USUAL_PREFETCH
        return cls(held.get("num_workers") or 0, prefetch, bool(held.get("persistent_workers")))

    @classmethod
    def of_iterator(cls, iterator: Any, loader: Any) -> Settings:
        """It goes on with the settings that it began with, whatever is done to its loader."""
        held, loaders = attributes(iterator), cls.of_loader(loader)
        workers, prefetch = held.get("_num_workers", loaders.workers), held.get("_prefetch_factor", loaders.prefetch)
        return cls(workers, prefetch, loaders.persistent)

    @property
    def window(self) -> int:
        """How many batches are loaded ahead."""
        return self.workers * self.prefetch

    def changed_by(self, given: dict[str, int]) -> Settings:
        if given.get("workers") == 0:
            return Settings(0, _USUAL_PREFETCH, persistent=False)
        persistent = bool(given.get("persistent", self.persistent))
        return Settings(given.get("workers", self.workers), given.get("prefetch", self.prefetch), persistent)


def is_stream(loader: Any) -> bool:
    return is_a(attributes(loader).get("dataset"), TORCH_MODULE, "IterableDataset")


def is_stateful(iterator: Any) -> bool:
    return type(iterator).__module__ == STATEFUL_MODULE


def check_settings(loader: Any, own: Settings, wanted: Settings) -> None:
    """Raises Obstacle for what no trying could allow."""
    if reason := insides.why_lost(losses.CHANGES):
        raise Obstacle(reason)
    if not wanted.workers and own.workers:
        raise Obstacle("with no workers, the loading would move into the training's process")
    if not wanted.workers:
        raise Obstacle("a loader without workers loads nothing ahead")
    if own.persistent and not wanted.persistent:
        raise Obstacle("the job keeps its workers between epochs by itself")
    if not is_stream(loader):
        return
    if wanted._replace(prefetch=own.prefetch) != own:
        raise Obstacle(
            "its dataset is a stream, which no other process can take up in the middle; "
            "`dltui tune -- COMMAND` tries whether more workers would share it out or repeat it"
        )
    if own.persistent:
        raise Obstacle("its dataset is a stream, which can change only when its workers start, and they persist")


def changeable(loader: Any) -> list[str]:
    """The settings that are worth asking for."""
    own, names = Settings.of_loader(loader), []
    more = {"workers": own.workers + 1, "prefetch": own.prefetch + 1, "persistent": 1}
    for name, value in more.items():
        wanted = own.changed_by({"workers": own.workers or 1, name: value})
        try:
            check_settings(loader, own, wanted)
        except Obstacle:
            continue
        if wanted != own:
            names.append(name)
    return names


def check_iterator(iterator: Any, own: Settings, wanted: Settings) -> None:
    """Raises Obstacle unless it is of a kind whose batches can be loaded elsewhere."""
    known = [vars(sys.modules[module]).get(name) for module, name in _KNOWN_ITERATORS if module in sys.modules]
    with insides.needed_for(losses.CHANGES):
        insides.require_fields(iterator, *_FIELDS)
        if iterator._num_workers:
            insides.require_fields(iterator, *_WORKERS_FIELDS)
            insides.require(class_attribute(type(iterator), "_get_data"), "it has no _get_data")
            insides.require(class_attribute(type(iterator), "_try_put_index"), "it has no _try_put_index")
        else:
            insides.require_fields(iterator, "_dataset_fetcher")
    if reason := insides.why_lost(losses.CHANGES):
        raise Obstacle(reason)
    if not is_among(type(iterator), known):
        raise Obstacle(f"it loads with {type(iterator).__name__}, and not with torch's own iterator")
    if not (is_stateful(iterator) and own.workers):
        return
    if class_attribute(type(iterator._dataset), "state_dict"):
        raise Obstacle("its checkpoints hold the state of each worker's dataset, which other workers would not keep")
    if wanted.persistent != own.persistent:
        raise Obstacle("a StatefulDataLoader needs to hear from its own workers as each epoch begins")
