"""What a framework does inside a job: it has its loaders timed, and may judge and make a change of their settings."""

from __future__ import annotations

import sys
import threading
from functools import partial
from time import perf_counter_ns
from types import FunctionType
from typing import Any

from dltui.frameworks.contract import Framework
from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.stages import Stages
from dltui.frameworks.timed_loader import TimedLoader
from dltui.probe.job.naming import Origin
from dltui.probe.job.registry import Registry
from dltui.probe.job.watched_loader import Identity
from dltui.probe.measure.batches import count_samples
from dltui.probe.measure.spans import current
from dltui.probe.safety import frames, this_process
from dltui.probe.safety.compiling import HOOK_FILE, compiler
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.promises import Promise


class _Thread(threading.local):
    is_inside = False
    """Whether it is in a call of one of the framework's loaders, or does the loading for one."""


def _works_for(package: str) -> bool:
    """Whether this thread or worker process was started to run that package's code."""
    for frame in reversed(list(frames.outward(sys._getframe()))):
        top = frames.module_of(frame).partition(".")[0]
        if top not in sys.stdlib_module_names and frame.f_code.co_filename not in (HOOK_FILE, "<string>"):
            return top == package
    return False


class Hooks:
    """A subclass needs only `install`. All of its methods run in the job's own thread."""

    loads_in_background = False
    """Whether threads, processes or native code do the loading. `describe` then says what they are."""

    def __init__(self, framework: Framework, registry: Registry) -> None:
        self.framework, self.registry = framework, registry
        self._iterators: tuple[type, ...] = ()
        self._thread = _Thread()

    def install(self, module: str, patches: Patches) -> None:
        """The job has imported this one of the framework's `modules`."""
        raise NotImplementedError

    def time_calls(self, patches: Patches, kind: type, method: str = "__next__", made_by: type | None = None) -> None:
        """Each object of this class is a loader. The method gives a batch, or raises StopIteration after an epoch.

        Of objects that call each other, in one thread or through the framework's own, only the outermost is a loader.
        The time that `__iter__` takes to return one counts as waiting too. `made_by` is its class, if that is another.
        """
        if type(vars(kind).get(method)) is not FunctionType:
            plug_in = f"the {self.framework.name} plug-in"
            raise TypeError(f"{plug_in} cannot time {kind.__name__}, which defines no Python method {method}")
        if not kind.__weakrefoffset__:
            raise TypeError(f"{kind.__name__} cannot be timed, as its objects take no weak references")
        patches.wrap(kind, method, self.call)
        if type(vars(made_by or kind).get("__iter__")) is FunctionType:
            self._iterators += (kind,)
            patches.wrap(made_by or kind, "__iter__", self._open)

    def describe(self, loader: Any, stages: Stages) -> None:
        """Add the stages of a loader that loads in the background. It is called before its first timed call."""

    def origin(self) -> Origin:
        """Returns the place at which a new loader is read. Those with one `chain` follow each other as one loader."""
        return Origin.here(self.framework.modules[0].partition(".")[0])

    def count(self, batch: Any) -> int:
        """The samples in a batch. It must not wait for a device."""
        return count_samples(batch)

    def settings(self, loader: Any) -> dict[str, int]:
        """A timed loader's values for those of the framework's `arguments` that can change while it runs."""
        return {}

    def judge(self, loader: Any, settings: dict[str, int]) -> Promise:
        """What a change to these settings would promise. It raises Obstacle if it could promise nothing."""
        raise Obstacle(f"a {self.framework.loader} cannot be changed while it runs")

    def apply(self, loader: Any, settings: dict[str, int]) -> None:
        """Make a change that has been judged and allowed. It is called between two of the loader's calls."""
        raise NotImplementedError

    def watches(self, value: object) -> bool:
        """Whether it is a loader that is timed without `dltui.watch`."""
        return False

    def rename(self, loader: Any, name: str) -> None:
        """For a loader that `watches` has accepted."""

    @property
    def are_needed(self) -> bool:
        """Whether the hooks must stay after dltui has left, for a change to go on."""
        return False

    def let_go(self) -> None:
        """Drop all that belongs to one session."""

    @transparent
    def call(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> Any:
        """Times `original(loader, ...)` as a call of that loader, as `time_calls` does. It suits `patches.wrap`."""
        thread = self._thread
        if thread.is_inside:
            return original(loader, *args, **kwargs)
        # A step empties the caches, and each call in Python then takes microseconds. So a plain call makes few.
        timed = self.registry.by_owner.get(id(loader))
        is_plain = timed is not None and timed.is_plain_for(loader)
        if not is_plain:
            timed = self.timed(loader)
        if timed is None:
            return original(loader, *args, **kwargs)
        try:
            thread.is_inside = True
            if is_plain and not (args or kwargs):
                return timed.plain.plain_call(original, loader)
            advance = partial(original, loader, *args, **kwargs)
            return timed.plain.plain_call(partial.__call__, advance) if is_plain else timed.next_batch(advance)
        finally:
            thread.is_inside = False

    @transparent
    def _open(self, original: Any, iterable: Any, *args: Any, **kwargs: Any) -> Any:
        thread = self._thread
        if thread.is_inside or compiler.is_tracing() or this_process.is_worker:
            return original(iterable, *args, **kwargs)
        began = perf_counter_ns()
        try:
            thread.is_inside = True
            loader = original(iterable, *args, **kwargs)
        finally:
            thread.is_inside = False
        timed = self.timed(loader, is_new=loader is not iterable) if issubclass(type(loader), self._iterators) else None
        # In mid-epoch, `iter()` on an iterator begins nothing.
        if timed and timed.meter.between_epochs:
            self.registry.connection.guarded(partial(timed.opened, began))
        return loader

    def timed(self, loader: Any, is_new: bool = False) -> TimedLoader | None:
        """The loader's entry, which is made if need be. It is None within another's loading, and without a session.

        One that `is_new` for an epoch takes the place of the last from the same line, even if that still lives.
        """
        registry = self.registry
        if self._thread.is_inside or compiler.is_tracing() or this_process.is_worker:
            return None
        if registry.connection.lost:
            if registry.on_lost:
                registry.connection.guarded(registry.on_lost)
            return None
        if (timed := self._known(loader)) is None and not (self.loads_in_background and current.reporter):
            registry.connection.guarded(partial(self._register, loader, is_new))
            timed = self._known(loader)
        return timed

    def _known(self, loader: Any) -> TimedLoader | None:
        timed = self.registry.by_owner.get(id(loader))
        return timed if timed is not None and timed.owner() is loader else None

    def _register(self, loader: Any, is_new: bool) -> None:
        package = self.framework.modules[0].partition(".")[0]
        if self.loads_in_background and _works_for(package):
            self._thread.is_inside = True
            return
        origin = self.origin()
        label = self.framework.loader
        name = origin.name_for(label)
        identity = Identity(name, f"{label} at {origin.site}", "pipeline" if self.loads_in_background else "iterable")
        is_free = TimedLoader.may_be_replaced if is_new and self.loads_in_background else TimedLoader.is_free
        timed = self.registry.find_or_add(TimedLoader, origin.chain, is_free, identity)
        if timed:
            by_owner = self.registry.by_owner
            former_id = timed.owner_id
            if by_owner.get(former_id) is timed:
                del by_owner[former_id]
            by_owner[id(loader)] = timed
            timed.take_up(loader, self.framework, self)
