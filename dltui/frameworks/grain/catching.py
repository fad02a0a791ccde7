"""Offering each Grain dataset or DataLoader that a command begins to iterate."""

from __future__ import annotations

from typing import Any

from dltui.frameworks.catching import Catching
from dltui.frameworks.grain.held import HeldPipeline
from dltui.frameworks.grain.nodes import inputs_of, is_called_by_grain, iterable_classes, kind_of
from dltui.frameworks.held import HeldLoader
from dltui.probe.safety.patching import Patches


class GrainCatching(Catching):
    def install(self, module: str, patches: Patches) -> None:
        """Each kind of IterDataset has an `__iter__` of its own, which `iterated_at` could not list."""
        for kind in iterable_classes():
            patches.wrap(kind, "__iter__", self._iterated)

    def is_in_a_worker(self) -> bool:
        return is_called_by_grain()

    def held(self, loader: Any, name: str) -> HeldLoader:
        """A dataset class of the job's own is first seen in the one that Grain puts around it."""
        return HeldPipeline(inputs_of(loader)[0] if kind_of(loader) == "output" else loader, name)
