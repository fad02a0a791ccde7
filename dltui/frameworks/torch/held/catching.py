"""Noticing each DataLoader that a command makes, and offering it as it is iterated."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any

from dltui.frameworks.catching import Catcher, Catching
from dltui.frameworks.contract import Framework
from dltui.frameworks.held import HeldLoader
from dltui.frameworks.torch.held.deliveries import Deliveries
from dltui.frameworks.torch.held.epochs import EpochCalls, told_of_epochs
from dltui.frameworks.torch.held.loader import HeldDataLoader
from dltui.frameworks.torch.held.trainers import is_among_loaders, validation_loaders_of_trainers
from dltui.frameworks.torch.held.wrappers import arguments_of_libraries, is_being_made, wrappers_on_stack
from dltui.frameworks.torch.job.dataloaders import JobDataLoaders
from dltui.frameworks.torch.spec import ACCELERATE_MODULE, STATEFUL_MODULE, TORCH_MODULE
from dltui.frameworks.torch.timing.dataset_inspection import innermost
from dltui.model.loader_names import UNKNOWN_ROLE, VALIDATION, LoaderName
from dltui.probe.job.naming import role_in
from dltui.probe.job.registry import Registry
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.events import Spelling


class TorchCatching(Catching):
    def __init__(self, framework: Framework, catcher: Catcher) -> None:
        super().__init__(framework, catcher)
        self._loaders = JobDataLoaders(Registry(""))
        self._made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._loader_of: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._names: dict[int, str] = {}
        """The name of each loader that has been iterated, by its id."""
        self._wrappers: dict[int, list[Any]] = {}
        """Each loader, kept so that its id stays its own, and the wrappers through which it was last opened."""
        self._remade: set[int] = set()
        """The loaders in whose place a library has made one of its own."""
        self._deliveries, self._epoch_calls = Deliveries(), EpochCalls()
        self._subclasses: set[type] = set()

    def install(self, module: str, patches: Patches) -> None:
        self._patches, names = patches, sys.modules[module]
        if module == TORCH_MODULE:
            self._hook(names.DataLoader)
            patches.wrap(names._BaseDataLoaderIter, "__next__", self._read)
        elif module == STATEFUL_MODULE:
            self._hook(names.StatefulDataLoader)
        elif module == ACCELERATE_MODULE and self.catcher.examines:
            self._epoch_calls.watch([names.DataLoaderShard, names.DataLoaderDispatcher], patches)
        if self.catcher.examines:
            self._deliveries.install(module, patches)

    def name_of(self, loader: Any) -> str:
        name = self._names[id(loader)] = self._loaders.name_of(loader)
        if self.catcher.examines:
            self._wrappers[id(loader)] = [loader, *wrappers_on_stack(loader)]
        return name

    def has_made_one_for(self, role: str) -> bool:
        return self._loaders.has_one_made_for(role)

    def is_in_a_worker(self) -> bool:
        worker = sys.modules.get("torch.utils.data._utils.worker")
        return worker is not None and worker.get_worker_info() is not None

    def held(self, loader: Any, name: str) -> HeldLoader:
        held = self._held(loader, name)
        held.set_epochs_by(self._epoch_calls.plan_for(loader, self._wrappers.get(id(loader), [])[1:]))
        return held

    def others(self, loader: Any) -> list[HeldLoader]:
        validating = validation_loaders_of_trainers()
        found = [each for each in self._made.values() if each is not loader and id(each) not in self._remade]
        return [self._held(each, self._name_from_afar(each, is_among_loaders(each, validating))) for each in found]

    def epoch_setter(self, loader: Any) -> Callable[[int], object] | None:
        for sampler in (loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None), loader.sampler):
            if set_epoch := getattr(sampler, "set_epoch", None):
                return set_epoch
        return None

    def spellings(self, loader: Any, name: str) -> dict[str, Spelling]:
        return self._loaders.spellings(loader, role_in([name.partition(" ")[0]]))

    def _held(self, loader: Any, name: str) -> HeldDataLoader:
        origin, wrappers = self._loaders.known(loader).origin, self._wrappers.get(id(loader), [])[1:]
        return HeldDataLoader(loader, wrappers, name, origin.line if origin else None, self._deliveries)

    def _name_from_afar(self, loader: Any, validates: bool) -> str:
        """The stack is that of the training's loader, and says nothing of this one."""
        origin = self._loaders.known(loader).origin
        details = f"{type(innermost(loader.dataset)).__name__}, {origin.site if origin else '?'}"
        if validates:
            return str(LoaderName(VALIDATION, details))
        return self._names.get(id(loader)) or str(LoaderName((origin and origin.role) or UNKNOWN_ROLE, details))

    def _hook(self, kind: type) -> None:
        self._loaders.hook_making(self._patches, kind)
        self._patches.wrap(kind, "__init__", self._making)
        self._patches.wrap(kind, "__iter__", self._opened)

    @transparent
    def _making(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        original(loader, *args, **kwargs)
        if self.is_in_a_worker():
            return
        self._names.pop(id(loader), None)
        self._remade.discard(id(loader))
        self._note_predecessor(loader)
        self._made[id(loader)] = loader
        if self.catcher.examines and self.catcher.is_looking:
            self._epoch_calls.watch(map(type, told_of_epochs(loader)), self._patches)
            self._hook_subclass(type(loader))

    def _note_predecessor(self, loader: Any) -> None:
        """A library that is given a loader and makes another of its data has made that one's successor."""
        for given in arguments_of_libraries():
            is_another = given is not loader and id(given) in self._made
            if is_another and innermost(given.dataset) is innermost(loader.dataset):
                self._remade.add(id(given))
                self._loaders.known(loader).origin = self._loaders.known(given).origin
                return

    def _hook_subclass(self, kind: type) -> None:
        """Its own `__iter__` may never call torch's, or may have called it while the loader was made."""
        owner = next(base for base in kind.__mro__ if "__iter__" in vars(base))
        is_new = owner.__module__ not in (TORCH_MODULE, STATEFUL_MODULE) and owner not in self._subclasses
        if is_new and type(vars(owner)["__iter__"]) is FunctionType:
            self._subclasses.add(owner)
            self._patches.wrap(owner, "__iter__", self._subclass_opened)

    def _offer(self, loader: Any) -> None:
        if self.catcher.is_looking and not (self.catcher.examines and is_being_made(loader)):
            self.catcher.offer(self, loader)

    @transparent
    def _subclass_opened(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> Any:
        self._offer(loader)
        return original(loader, *args, **kwargs)

    @transparent
    def _opened(self, original: Any, loader: Any) -> Any:
        if self._subclasses.isdisjoint(type(loader).__mro__):
            self._offer(loader)
        iterator = original(loader)
        if self.catcher.is_looking and isinstance(iterator, sys.modules[TORCH_MODULE]._BaseDataLoaderIter):
            self._loader_of[iterator] = weakref.ref(loader)
        return iterator

    @transparent
    def _read(self, original: Any, iterator: Any) -> Any:
        if not self.catcher.is_looking:
            return original(iterator)
        self.catcher.note_end()
        batch = original(iterator)
        if iterator in self._loader_of:
            self.catcher.note_reading(self, self._loader_of[iterator](), iterator)
        return batch
