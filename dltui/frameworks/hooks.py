"""What a framework does inside a job: it has its loaders timed, and may judge and make a change of their settings."""

from __future__ import annotations

from functools import partial
from time import perf_counter_ns
from types import FunctionType
from typing import Any

from dltui.frameworks.contract import Framework
from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.timed_loader import TimedLoader
from dltui.model.loader_names import UNKNOWN_ROLE, LoaderName
from dltui.probe.job.naming import Origin
from dltui.probe.job.registry import Registry
from dltui.probe.job.watched_loader import Identity
from dltui.probe.safety import this_process
from dltui.probe.safety.compiling import compiler
from dltui.probe.safety.patching import Patches, transparent
from dltui.protocol.promises import Promise


class Hooks:
    """A subclass needs only `install`. All of its methods run in the job's own thread."""

    def __init__(self, framework: Framework, registry: Registry) -> None:
        self.framework, self.registry = framework, registry
        self._iterators: tuple[type, ...] = ()

    def install(self, module: str, patches: Patches) -> None:
        """The job has imported this one of the framework's `modules`."""
        raise NotImplementedError

    def time_calls(self, patches: Patches, kind: type, method: str = "__next__", made_by: type | None = None) -> None:
        """Each object of this class is a loader. The method gives a batch, or raises StopIteration after an epoch.

        The time that `__iter__` takes to return one counts as waiting too. `made_by` is its class, if that is another.
        """
        if type(vars(kind).get(method)) is not FunctionType:
            plug_in = f"the {self.framework.name} plug-in"
            raise TypeError(f"{plug_in} cannot time {kind.__name__}, which defines no Python method {method}")
        if not kind.__weakrefoffset__:
            raise TypeError(f"{kind.__name__} cannot be timed, as its objects take no weak references")
        patches.wrap(kind, method, self._call)
        if type(vars(made_by or kind).get("__iter__")) is FunctionType:
            self._iterators += (kind,)
            patches.wrap(made_by or kind, "__iter__", self._open)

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
    def _call(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> Any:
        timed = None if compiler.is_tracing() or this_process.is_worker else self._timed(loader)
        if timed is None:
            return original(loader, *args, **kwargs)
        return timed.next_batch(partial(original, loader, *args, **kwargs))

    @transparent
    def _open(self, original: Any, iterable: Any, *args: Any, **kwargs: Any) -> Any:
        if compiler.is_tracing() or this_process.is_worker:
            return original(iterable, *args, **kwargs)
        began = perf_counter_ns()
        loader = original(iterable, *args, **kwargs)
        timed = self._timed(loader) if issubclass(type(loader), self._iterators) else None
        # In mid-epoch, `iter()` on an iterator begins nothing.
        if timed and timed.meter.between_epochs:
            self.registry.connection.guarded(partial(timed.opened, began))
        return loader

    def _timed(self, loader: Any) -> TimedLoader | None:
        registry = self.registry
        if registry.connection.lost:
            if registry.on_lost:
                registry.connection.guarded(registry.on_lost)
            return None
        if (timed := self._known(loader)) is None:
            registry.connection.guarded(partial(self._register, loader))
            timed = self._known(loader)
        return timed

    def _known(self, loader: Any) -> TimedLoader | None:
        timed = self.registry.by_owner.get(id(loader))
        return timed if timed is not None and timed.owner() is loader else None

    def _register(self, loader: Any) -> None:
        origin = Origin.here(self.framework.modules[0].partition(".")[0])
        label = self.framework.loader
        name = str(LoaderName(origin.role or origin.setting or UNKNOWN_ROLE, f"{label}, {origin.site}"))
        identity = Identity(name, f"{label} at {origin.site}", "iterable")
        timed = self.registry.find_or_add(TimedLoader, origin.chain, TimedLoader.is_free, identity)
        if timed:
            by_owner = self.registry.by_owner
            former_id = timed.owner_id
            if by_owner.get(former_id) is timed:
                del by_owner[former_id]
            by_owner[id(loader)] = timed
            timed.take_up(loader, self.framework, self)
