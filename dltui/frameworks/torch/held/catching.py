"""Noticing each DataLoader that a command makes, and offering it as it is iterated."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import Any

from dltui.frameworks.catching import Catcher, Catching
from dltui.frameworks.contract import Framework
from dltui.frameworks.held import HeldLoader
from dltui.frameworks.torch.held.deliveries import Deliveries
from dltui.frameworks.torch.held.epochs import EpochCalls, told_of_epochs
from dltui.frameworks.torch.held.loader import HeldDataLoader
from dltui.frameworks.torch.held.wrappers import is_being_made, wrappers_on_stack
from dltui.frameworks.torch.job.dataloaders import JobDataLoaders
from dltui.frameworks.torch.spec import STATEFUL_MODULE, TORCH_MODULE
from dltui.model.loader_names import UNKNOWN_ROLE, LoaderName
from dltui.probe.job.naming import role_in
from dltui.probe.job.registry import Registry
from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.events import Spelling


class TorchCatching(Catching):
    def __init__(self, framework: Framework, catcher: Catcher) -> None:
        super().__init__(framework, catcher)
        self._loaders = JobDataLoaders(Registry(""))
        self._made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._loader_of: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._names: dict[int, str] = {}
        """Of the loaders that have been iterated."""
        self._deliveries, self._epoch_calls = Deliveries(), EpochCalls()
        self._subclasses: set[type] = set()

    def install(self, module: str, patches: Patches) -> None:
        self._patches, names = patches, sys.modules[module]
        if module == TORCH_MODULE:
            self._hook(names.DataLoader)
            patches.wrap(names._BaseDataLoaderIter, "__next__", self._read)
        elif module == STATEFUL_MODULE:
            self._hook(names.StatefulDataLoader)
        if self.catcher.examines:
            self._deliveries.install(module, patches)

    def name_of(self, loader: Any) -> str:
        name = self._names[id(loader)] = self._loaders.name_of(loader)
        return name

    def has_made_one_for(self, role: str) -> bool:
        return self._loaders.has_one_made_for(role)

    def is_in_a_worker(self) -> bool:
        worker = sys.modules.get("torch.utils.data._utils.worker")
        return worker is not None and worker.get_worker_info() is not None

    def held(self, loader: Any, name: str) -> HeldLoader:
        held = self._held(loader, name, wrappers_on_stack(loader))
        held.follow(self._epoch_calls.plan_for(loader, held.iterable))
        return held

    def others(self, loader: Any) -> list[HeldLoader]:
        return [self._held(each, self._name_from_afar(each), []) for each in self._made.values() if each is not loader]

    def epoch_setter(self, loader: Any) -> Callable[[int], object] | None:
        for sampler in (loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None), loader.sampler):
            if set_epoch := getattr(sampler, "set_epoch", None):
                return set_epoch
        return None

    def spellings(self, loader: Any, name: str) -> dict[str, Spelling]:
        return self._loaders.spellings(loader, role_in([name.partition(" ")[0]]))

    def _held(self, loader: Any, name: str, wrappers: list[Any]) -> HeldDataLoader:
        origin = self._loaders.known(loader).origin
        return HeldDataLoader(loader, wrappers, name, origin and origin.line, self._deliveries)

    def _name_from_afar(self, loader: Any) -> str:
        """The stack is that of the training's loader, and says nothing of this one."""
        if id(loader) in self._names:
            return self._names[id(loader)]
        origin = self._loaders.known(loader).origin
        details = f"{type(attributes(loader).get('dataset')).__name__}, {origin.site if origin else '?'}"
        return str(LoaderName((origin and origin.role) or UNKNOWN_ROLE, details))

    def _hook(self, kind: type) -> None:
        self._loaders.hook_making(self._patches, kind)
        self._patches.wrap(kind, "__iter__", self._opened)
        if self.catcher.examines:
            self._patches.wrap(kind, "__init__", self._making)

    @transparent
    def _making(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        self._made[id(loader)] = loader
        self._names.pop(id(loader), None)
        if self.catcher.is_looking:
            self._epoch_calls.watch(told_of_epochs(loader), self._patches)
            self._hook_subclass(type(loader))

    def _hook_subclass(self, kind: type) -> None:
        """Its own `__iter__` may never call torch's, or may have called it while the loader was made."""
        owner = next(base for base in kind.__mro__ if "__iter__" in vars(base))
        if owner.__module__ not in (TORCH_MODULE, STATEFUL_MODULE) and owner not in self._subclasses:
            self._subclasses.add(owner)
            self._patches.wrap(owner, "__iter__", self._opened)

    @transparent
    def _opened(self, original: Any, loader: Any) -> Any:
        if not self.catcher.is_looking:
            return original(loader)
        if not (self.catcher.examines and is_being_made(loader)):
            self.catcher.offer(self, loader)
        iterator = original(loader)
        if isinstance(iterator, sys.modules[TORCH_MODULE]._BaseDataLoaderIter):
            self._loader_of[iterator] = weakref.ref(loader)
        return iterator

    @transparent
    def _read(self, original: Any, iterator: Any) -> Any:
        if not self.catcher.is_looking:
            return original(iterator)
        self.catcher.note_batch(self, None)
        batch = original(iterator)
        if iterator in self._loader_of:
            self.catcher.note_batch(self, self._loader_of[iterator]())
        return batch
