"""Timing the DataLoaders of a profile's trial."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live import isolation
from dltui.frameworks.torch.live.advising import obstacle_to_workers
from dltui.frameworks.torch.spec import STATEFUL_MODULE, TORCH_MODULE
from dltui.frameworks.torch.timing.hooks import LoaderTap, batches_in, hook_iterators, hook_stateful_iterators
from dltui.frameworks.trial_hooks import TrialHooks
from dltui.probe.safety.inspecting import attributes, is_a
from dltui.probe.safety.patching import Patches
from dltui.probe.transport.reporter import Reporter


class TrialDataLoader:
    def __init__(self, loader: Any, tap: LoaderTap) -> None:
        self._loader, self.source = loader, tap

    def batches_in_epoch(self) -> int | None:
        return batches_in(self._loader)

    def batches_ahead(self) -> int:
        return self._loader.num_workers * (self._loader.prefetch_factor or 0)

    def is_prefetching(self) -> bool:
        reading = self.source.prefetched.read()
        return bool(reading and reading[0])

    def stop_workers(self) -> None:
        reference = self.source.prefetched.iterator
        iterator = reference() if reference else None
        if iterator is not None and hasattr(iterator, "_shutdown_workers"):
            with contextlib.suppress(Exception):  # One of them may have died, and the trial has said so.
                iterator._shutdown_workers()


class TorchTrialHooks(TrialHooks):
    def __init__(self, reporter: Reporter, timing_budget: float) -> None:
        super().__init__(reporter, timing_budget)
        self._tap = LoaderTap(reporter, timing_budget)

    def install(self, module: str, patches: Patches) -> None:
        if module == TORCH_MODULE:
            hook_iterators(patches, lambda _: self._tap)
        elif module == STATEFUL_MODULE:
            hook_stateful_iterators(patches, lambda _: self._tap)

    def take_up(self, iterable: Any) -> TrialDataLoader | None:
        if not is_a(iterable, TORCH_MODULE, "DataLoader"):
            return None
        return TrialDataLoader(iterable, self._tap)

    def loader_in(self, iterable: Any) -> Any | None:
        """A WebLoader is a pipeline that begins with a DataLoader."""
        stages = attributes(iterable).get("pipeline")
        loader = stages[0] if type(stages) is list and stages else iterable
        return loader if is_a(loader, TORCH_MODULE, "DataLoader") else None

    def obstacle_to_workers(self, loader: Any, descriptors_to_keep: Iterable[int]) -> Obstacle | None:
        isolation.left_alone.update(descriptors_to_keep)
        return obstacle_to_workers(loader)
