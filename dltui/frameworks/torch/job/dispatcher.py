"""accelerate's dispatcher: only the first rank iterates the DataLoader, and the others wait for its batches."""

from __future__ import annotations

import sys
from time import perf_counter_ns
from typing import Any

from dltui.frameworks.torch.job.dataloaders import JobDataLoaders
from dltui.frameworks.torch.spec import ACCELERATE_MODULE
from dltui.probe.job.registry import Registry
from dltui.probe.job.stand_in import stand_in
from dltui.probe.job.watched_loader import Identity, WatchedLoader, rank_of_this_process
from dltui.probe.measure.warmup import Warmup
from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.events import DISPATCHED


def hook_dispatcher(patches: Patches, registry: Registry, dataloaders: JobDataLoaders) -> None:
    def watched(dispatcher: Any, batches: Any) -> Any:
        if rank_of_this_process() == 0:
            return batches
        base = attributes(dispatcher).get("base_dataloader", dispatcher)
        name = dataloaders.name_of(base)
        dataloaders.known(base).was_used = True  # it is opened here too, but never asked for a batch
        identity = Identity(name, DISPATCHED, "iterable")
        if (loader := registry.find_or_add(WatchedLoader, name, lambda _: True, identity)) is None:
            return batches
        loader.announce({}, Warmup.usual())
        loader.opened(perf_counter_ns())
        return stand_in(batches, loader)

    @transparent
    def opened(original: Any, dispatcher: Any) -> Any:
        made = [original(dispatcher)]
        if not registry.connection.lost:
            registry.connection.guarded(lambda: made.append(watched(dispatcher, made[0])))
        return made[-1]

    patches.wrap(sys.modules[ACCELERATE_MODULE].DataLoaderDispatcher, "__iter__", opened)
