"""In a user's command: stopping it where it first iterates its training loader, to profile or examine that loader.

That happens in this very process. It may have started CUDA, which a fork of it could not use.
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
import threading
import weakref
from typing import Any, NoReturn

from dltui.frameworks.catching import Catching, catching_of
from dltui.frameworks.held import HeldLoader
from dltui.guard.client import Guard
from dltui.guard.training import TrainingWatch, users_place
from dltui.model.loader_names import TRAINING, UNKNOWN_ROLE, LoaderName
from dltui.probe.job.watched_loader import rank_of_this_process
from dltui.probe.safety.bytecode import words_on
from dltui.probe.safety.frames import outward, place, users_frame
from dltui.probe.safety.patching import Patches
from dltui.protocol.commands import TrialExited, TrialSpec, TrialStarted
from dltui.protocol.wire import SERVE_VARIABLE, encode
from dltui.session.state import is_training
from dltui.trial.held.holding import examine, stay_away
from dltui.trial.held.task import given_task
from dltui.trial.running import run_trial
from dltui.workloads.adoption import adopt
from dltui.workloads.contract import Context, Workload

_FOR_STATISTICS = re.compile(r"(?i)(^|_)(mean|std|stats|statistics|calibrate|calibration)(_|$)")


def _with_epochs(catching: Catching, loader: Any, context: Context) -> Workload:
    """The script's loop would tell its sampler of each epoch."""
    workload = adopt(loader, context)
    if catching.framework.name != "torch":  # Its class may be one of the library's insides, or dltui's own.
        workload.detail = catching.framework.loader
    set_epoch = catching.epoch_setter(loader)
    if set_epoch is None:
        return workload
    epochs = itertools.count(1)

    def renew() -> Any:
        set_epoch(next(epochs))
        return workload.iterable

    workload.renew = renew
    return workload


def _serve(address: str, catching: Catching, loader: Any, name: str) -> NoReturn:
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
                    lambda context: _with_epochs(catching, loader, context),
                    lambda: engine.sendall(encode(TrialStarted(pid=os.getpid()))),
                    lambda: catching.spellings(loader, name),
                )
                engine.sendall(encode(TrialExited(status=0)))
    finally:
        guard.halt("dltui could not go on measuring the command's loader")


def _place_of_a_peek() -> str | None:
    """The user's line, if it takes one batch by `next(iter(...))`."""
    frame = users_frame()
    if frame and {"next", "iter"} <= set(words_on(frame.f_code, frame.f_lineno)):
        return place(frame)
    return None


class LoaderCatcher:
    """Chooses among the loaders that the frameworks offer."""

    def __init__(self) -> None:
        self._address, _, self._wanted = os.environ[SERVE_VARIABLE].partition("\n")
        self._task = given_task()
        self._catchings: dict[str, Catching] = {}
        self._patches = Patches()
        self._passed: dict[str, None] = {}
        """The quoted names of the loaders that were not wanted, in their order."""
        self._has_caught = False
        self._last_read: tuple[Catching, weakref.ref[Any], weakref.ref[Any]] | None = None
        """The loader and the iterator that gave the newest batch."""
        self._peeks: dict[str, tuple[Catching, Any, str]] = {}
        """The training loaders of which the script has taken one batch, by the line that did."""
        self._pid = os.getpid()
        """The process that has caught a loader. A fork of it inherits `_has_caught`."""
        self._training = TrainingWatch(self._on_training)

    def hook(self, framework: Any, module: str, patches: Patches) -> None:
        if self._has_caught:
            return
        if framework.name not in self._catchings:
            self._catchings[framework.name] = catching_of(framework)(framework, self)
        self._catchings[framework.name].install(module, self._patches)

    def report_fault(self, error: BaseException) -> NoReturn:
        Guard.of_this_process().halt(f"the command's loaders cannot be reached: {error!a}")

    @property
    def is_looking(self) -> bool:
        return not self._has_caught and not any(each.is_in_a_worker() for each in self._catchings.values())

    @property
    def examines(self) -> bool:
        return self._task is not None

    def offer(self, catching: Catching, loader: Any) -> None:
        name = catching.name_of(loader)
        if not self._is_wanted(name):
            self._passed[f"'{name}'"] = None
            return
        # A script often looks at a batch before its loader is split among the ranks or told of its epoch.
        # A line that does so a second time is the loop itself.
        peek = _place_of_a_peek() if self.examines and not self._wanted else None
        if peek is None or peek in self._peeks:
            self._catch(catching, loader, name)
        self._peeks[peek] = catching, loader, name

    def note_reading(self, catching: Catching, loader: Any, iterator: Any) -> None:
        with contextlib.suppress(TypeError):  # Not every object takes a weak reference.
            self._last_read = catching, weakref.ref(loader), weakref.ref(iterator)

    def note_end(self) -> None:
        self._last_read = None

    def _is_wanted(self, name: str) -> bool:
        """A loader without a role counts as the training's, unless a training loader has been made too."""
        if self._wanted:
            return self._wanted in name
        if any(_FOR_STATISTICS.search(each.f_code.co_name) for each in outward(sys._getframe())):
            return False
        if LoaderName.parse(name).role == UNKNOWN_ROLE:
            return not any(each.has_made_one_for(TRAINING) for each in self._catchings.values())
        return is_training(name)

    def _on_training(self) -> None:
        if not self._has_caught:
            self._catch_what_is_read()
            self._refuse()
        if os.getpid() == self._pid and threading.current_thread() is threading.main_thread():
            threading.Event().wait()  # Another thread is at the loader.

    def _catch_what_is_read(self) -> None:
        """Whatever its name, a loader that is being read as the training begins is the training's."""
        if self._last_read and not self._wanted:
            catching, loader, iterator = self._last_read
            if iterator() is not None and loader() is not None:
                self._catch(catching, loader(), f"the loader that {users_place()} trains on")
        if self._peeks:
            self._catch(*self._peeks.popitem()[1])

    def _refuse(self) -> NoReturn:
        loader = " or ".join(each.framework.loader for each in self._catchings.values()) or "loader"
        wanted = f"a {loader} named like '{self._wanted}'" if self._wanted else f"a training {loader}"
        reason = f"the command began to train at {users_place()} without {wanted}, and was stopped"
        if self._passed:
            reason += f"; --loader can name {' or '.join(self._passed)}"
        elif not self.examines:
            reason += "; FILE.py:FUNCTION measures a function that returns batches"
        if self.examines:
            stay_away(self._address, reason)
        Guard.of_this_process().halt(reason)

    def _catch(self, catching: Catching, loader: Any, name: str) -> NoReturn:
        self._has_caught, self._pid = True, os.getpid()
        if threading.current_thread() is threading.main_thread():
            self._training.remove()
        os.environ.pop(SERVE_VARIABLE, None)
        if self._task is None:
            if self._patches.are_outermost:
                self._patches.undo()
            _serve(self._address, catching, loader, name)

        def find_others() -> list[HeldLoader]:
            return [other for each in self._catchings.values() for other in each.others(loader)]

        try:
            held = catching.held(loader, name)
        except Exception as error:  # The script must not get it, as it could go on to train.
            self.report_fault(error)
        examine(self._address, self._task, held, find_others)


_catcher: LoaderCatcher | None = None


def catcher() -> LoaderCatcher:
    global _catcher
    _catcher = _catcher or LoaderCatcher()
    return _catcher
