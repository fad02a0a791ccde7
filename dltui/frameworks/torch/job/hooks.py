"""Putting the hooks into torch, and into the libraries that build on its DataLoader."""

from __future__ import annotations

from typing import Any

from dltui.frameworks.contract import Framework
from dltui.frameworks.hooks import Hooks
from dltui.frameworks.torch.job.dataloaders import JobDataLoaders
from dltui.frameworks.torch.job.dispatcher import hook_dispatcher
from dltui.frameworks.torch.spec import ACCELERATE_MODULE, STATEFUL_MODULE, TORCH_MODULE
from dltui.probe.job.registry import Registry
from dltui.probe.safety.inspecting import is_a
from dltui.probe.safety.patching import Patches


class TorchHooks(Hooks):
    def __init__(self, framework: Framework, registry: Registry) -> None:
        super().__init__(framework, registry)
        self.dataloaders = JobDataLoaders(registry)

    def install(self, module: str, patches: Patches) -> None:
        if module == TORCH_MODULE:
            self.dataloaders.hook(patches)
        elif module == STATEFUL_MODULE:
            self.dataloaders.hook_stateful(patches)
        elif module == ACCELERATE_MODULE:
            hook_dispatcher(patches, self.registry, self.dataloaders)

    def watches(self, value: object) -> bool:
        return is_a(value, TORCH_MODULE, "DataLoader")

    def rename(self, loader: Any, name: str) -> None:
        self.dataloaders.known(loader).name = name

    @property
    def are_needed(self) -> bool:
        return self.dataloaders.has_changed_any

    def let_go(self) -> None:
        self.dataloaders.let_go()
