"""In a user's command: stopping it where it first iterates its training loader, and running trials of that loader.

They run in this very process. It may have started CUDA, which a fork of it could not use.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import json
import os
import re
import socket
import sys
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from dltui.frameworks.torch.job.dataloaders import JobDataLoaders
from dltui.frameworks.torch.spec import STATEFUL_MODULE, TORCH_MODULE
from dltui.guard.client import Guard
from dltui.guard.training import TrainingWatch, users_place
from dltui.model.loader_names import TRAINING, UNKNOWN_ROLE, LoaderName
from dltui.probe.job.naming import role_in
from dltui.probe.job.registry import Registry
from dltui.probe.job.watched_loader import rank_of_this_process
from dltui.probe.safety.frames import outward
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.commands import TrialExited, TrialSpec, TrialStarted
from dltui.protocol.wire import SERVE_VARIABLE, encode
from dltui.session.state import is_training
from dltui.trial.measurement import Speller
from dltui.trial.running import run_trial
from dltui.workloads.adoption import adopt
from dltui.workloads.contract import Context, Workload

_FOR_STATISTICS = re.compile(r"(?i)(^|_)(mean|std|stats|statistics|calibrate|calibration)(_|$)")


def _epoch_setter(loader: Any) -> Callable[[int], object] | None:
    for sampler in (loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None), loader.sampler):
        if set_epoch := getattr(sampler, "set_epoch", None):
            return set_epoch
    return None


def _with_epochs(loader: Any, context: Context) -> Workload:
    """The script's loop would tell its sampler of each epoch."""
    workload = adopt(loader, context)
    set_epoch = _epoch_setter(loader)
    if set_epoch is None:
        return workload
    epochs = itertools.count(1)

    def renew() -> Any:
        set_epoch(next(epochs))
        return workload.iterable

    workload.renew = renew
    return workload


def _serve(address: str, loader: Any, name: str, spell: Speller) -> NoReturn:
    """Runs the engine's trials in the first rank. The others wait to be ended, so that none trains."""
    if rank_of_this_process() != 0:
        address = os.path.join(os.path.dirname(address), "probe")  # No trial ever comes from this socket.
    guard = Guard.of_this_process()
    guard.hold()
    gc.collect()  # A forked worker would otherwise free the trainer's garbage, which may hold a device.
    try:
        with socket.socket(socket.AF_UNIX) as engine, contextlib.suppress(OSError):
            engine.connect(address)
            for number, line in enumerate(engine.makefile("rb")):
                spec: TrialSpec = json.loads(line)
                if number == 0:
                    print(f"dltui measures {name}; --loader NAME takes another", flush=True)
                run_trial(
                    spec,
                    lambda context: _with_epochs(loader, context),
                    lambda: engine.sendall(encode(TrialStarted(pid=os.getpid()))),
                    spell,
                )
                engine.sendall(encode(TrialExited(status=0)))
    finally:
        guard.halt("dltui could not go on measuring the command's loader")


class LoaderCatcher:
    def __init__(self) -> None:
        self._address, _, self._wanted = os.environ[SERVE_VARIABLE].partition("\n")
        self._loaders = JobDataLoaders(Registry(""))
        self._patches = Patches()
        self._passed: dict[str, None] = {}
        self._has_caught = False
        self._loader_of: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._last_read: weakref.ref[Any] | None = None
        """The iterator that gave the newest batch."""
        self._training = TrainingWatch(self._on_training)

    def hook(self, framework: object, module: str, patches: Patches) -> None:
        if module == TORCH_MODULE:
            self._hook(sys.modules[module].DataLoader)
            if not self._has_caught:
                self._patches.wrap(sys.modules[module]._BaseDataLoaderIter, "__next__", self._read)
        elif module == STATEFUL_MODULE:
            self._hook(sys.modules[module].StatefulDataLoader)

    def report_fault(self, error: BaseException) -> None:
        Guard.of_this_process().halt(f"the command's loaders cannot be reached: {error!a}")

    def _hook(self, kind: type) -> None:
        if not self._has_caught:
            self._loaders.hook_making(self._patches, kind)
            self._patches.wrap(kind, "__iter__", self._opened)

    def _on_training(self) -> NoReturn:
        """Whatever its name, a loader that is being read as the training begins is the training's."""
        iterator = self._last_read and self._last_read()
        if not self._wanted and iterator is not None and (loader := self._loader_of[iterator]()) is not None:
            self._catch(loader, f"the loader that {users_place()} trains on")
        wanted = "a training DataLoader"
        if self._wanted:
            wanted = f"a DataLoader named like '{self._wanted}'"
        others = "FILE.py:FUNCTION measures a function that returns batches"
        if self._passed:
            others = f"--loader can name {' or '.join(self._passed)}"
        Guard.of_this_process().halt(
            f"the command began to train at {users_place()} without {wanted}, and was stopped; {others}"
        )

    def _is_wanted(self, name: str) -> bool:
        """One without a role counts, unless a training loader has been made too."""
        if self._wanted:
            return self._wanted in name
        if any(_FOR_STATISTICS.search(each.f_code.co_name) for each in outward(sys._getframe())):
            return False
        has_no_role = LoaderName.parse(name).role == UNKNOWN_ROLE
        return is_training(name) or (has_no_role and not self._loaders.has_one_made_for(TRAINING))

    @transparent
    def _opened(self, original: Any, loader: Any) -> Any:
        if self._has_caught or sys.modules["torch.utils.data"].get_worker_info() is not None:
            return original(loader)
        if self._is_wanted(name := self._loaders.name_of(loader)):
            self._catch(loader, name)
        self._passed[f"'{name}'"] = None
        iterator = original(loader)
        if isinstance(iterator, sys.modules[TORCH_MODULE]._BaseDataLoaderIter):
            self._loader_of[iterator] = weakref.ref(loader)
        return iterator

    @transparent
    def _read(self, original: Any, iterator: Any) -> Any:
        self._last_read = None
        batch = original(iterator)
        if iterator in self._loader_of:
            self._last_read = weakref.ref(iterator)
        return batch

    def _catch(self, loader: Any, name: str) -> NoReturn:
        self._has_caught = True
        self._training.remove()
        os.environ.pop(SERVE_VARIABLE, None)
        if self._patches.are_outermost:
            self._patches.undo()
        _serve(self._address, loader, name, lambda: self._loaders.spellings(loader, role_in([name.partition(" ")[0]])))


_catcher: LoaderCatcher | None = None


def catcher() -> LoaderCatcher:
    global _catcher
    _catcher = _catcher or LoaderCatcher()
    return _catcher
