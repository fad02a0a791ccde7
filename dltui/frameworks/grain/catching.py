"""Offering each Grain dataset or DataLoader that a command begins to iterate."""

from __future__ import annotations

from typing import Any

from dltui.frameworks.catching import Catching
from dltui.frameworks.grain.classes import NewClasses
from dltui.frameworks.grain.held import HeldPipeline
from dltui.frameworks.grain.nodes import inputs_of, is_called_by_grain, kind_of
from dltui.frameworks.grain.spec import PACKAGE
from dltui.frameworks.held import HeldLoader
from dltui.probe.safety.patching import Patches


class GrainCatching(Catching):
    _classes: NewClasses | None = None

    def install(self, module: str, patches: Patches) -> None:
        """Each kind of IterDataset has an `__iter__` of its own, which `iterated_at` could not list."""
        if module == PACKAGE:
            self._classes = NewClasses()
        for kind in self._classes.iterables() if self._classes else ():
            patches.wrap(kind, "__iter__", self._iterated)

    def is_in_a_worker(self) -> bool:
        return is_called_by_grain()

    def held(self, loader: Any, name: str) -> HeldLoader:
        """A dataset class of the job's own is first seen in the one that Grain puts around it."""
        return HeldPipeline(inputs_of(loader)[0] if kind_of(loader) == "output" else loader, name)
