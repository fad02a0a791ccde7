"""How the calls of each watched iterator and dataset reach their stage. The job's objects are left as they are."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

from dltui.frameworks.by_id import ById
from dltui.frameworks.grain.classes import NewClasses
from dltui.frameworks.grain.nodes import is_called_by_grain
from dltui.frameworks.grain.spec import PACKAGE, PREFETCH
from dltui.frameworks.looks import SampleHooks
from dltui.frameworks.stage import Stage
from dltui.frameworks.stages import Stages
from dltui.probe.safety.inspecting import class_attribute, if_imported
from dltui.probe.safety.patching import Patches, transparent

Run = Callable[[Any, Any], Any]
"""It takes the original `__next__` and the iterator."""


class Route(NamedTuple):
    run: Run
    is_outermost: bool = False


@dataclass
class Reads:
    """What one iterator reads by index. Loaders may share a MapDataset, so its stage depends on who reads it."""

    stages: dict[int, Stage] = field(default_factory=dict)
    """By the `id` of each dataset."""
    rest: Stage | None = None
    """For the job's own dataset class, if no timed dataset calls it."""


class _Thread(threading.local):
    reads: Reads | None = None
    adopt: Callable[[Any], None] | None = None
    """It gives routes to an iterator that was made after its loader was described."""


this_thread = _Thread()
sample_hooks = SampleHooks()
routes: ById[Route] = ById()
pools: ById[Reads] = ById()
"""By the iterator that owns the pool of threads."""


@transparent
def pass_on(original: Any, iterator: Any) -> Any:
    return original(iterator)


@transparent
def with_in_thread(name: str, value: Any, run: Run, original: Any, iterator: Any) -> Any:
    outer = getattr(this_thread, name)
    try:
        setattr(this_thread, name, value)
        return run(original, iterator)
    finally:
        setattr(this_thread, name, outer)


@transparent
def along_route(original: Any, iterator: Any) -> Any:
    route = routes.get(iterator)
    return route.run(original, iterator) if route else original(iterator)


def make_outermost(iterator: Any, stages: Stages) -> None:
    """Its calls begin and end the looks at its stages, so the hook of its class stays on."""
    run = (routes.get(iterator) or Route(pass_on)).run
    routes.set(iterator, Route(partial(stages.call, run), is_outermost=True))
    sample_hooks.keep_on(class_attribute(type(iterator), "__next__"))
    stages.rest_when_quick(sample_hooks)


def _reads_for(stats: Any, dataset: Any) -> Reads | None:
    """A pool's task does not know its iterator. Of several on one dataset, their statistics may tell which it is."""
    newest = None
    for owner, reads in tuple(pools.entries.values()):
        fields = getattr(owner(), "__dict__", {})
        if fields.get("_map_parent") is dataset:
            if fields.get("_stats") is stats:
                return reads
            newest = reads
    return newest


@transparent
def _read_in_pool(original: Any, *args: Any, **kwargs: Any) -> Any:
    reads = this_thread.reads = _reads_for(*args[:2]) if args[1:] else None
    if reads and reads.rest:
        return reads.rest.run(partial(original, *args, **kwargs))
    return original(*args, **kwargs)


@transparent
def _get_item(original: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
    reads = this_thread.reads
    if reads is None or kwargs or (stage := reads.stages.get(id(dataset))) is None:
        return original(dataset, *args, **kwargs)
    return stage.run(original, dataset, *args)


def can_follow_pools() -> bool:
    task = if_imported(PREFETCH, "_getitem")
    return type(task) is FunctionType and list(inspect.signature(task).parameters)[:2] == ["stats", "parent"]


def hook_nodes(
    module: str, classes: NewClasses, patches: Patches, call_outermost: Callable[[Run, Any, Any], Any]
) -> list[type]:
    """Returns the iterators' classes. `call_outermost(run, original, iterator)` makes each call of the script's."""

    @transparent
    def advance(original: Any, iterator: Any, *args: Any, **kwargs: Any) -> Any:
        """Grain's decorators hide the signature of `__next__`, but Python never gives it further arguments."""
        entry = routes.entries.get(id(iterator))
        if entry is None:
            if adopt := this_thread.adopt:
                adopt(iterator)
                return along_route(original, iterator)
            if is_called_by_grain():
                routes.set(iterator, Route(pass_on))
                return original(iterator)
            return call_outermost(along_route, original, iterator)
        run, is_outermost = entry[1]
        if not is_outermost:
            return original(iterator) if sample_hooks.are_off else run(original, iterator)
        return call_outermost(run, original, iterator)

    iterators = classes.iterators()
    for kind in iterators:
        sample_hooks.wrap(patches, kind, "__next__", advance)
    for kind in classes.working_datasets():
        sample_hooks.wrap(patches, kind, "__getitem__", _get_item)
    if module == PACKAGE and can_follow_pools():
        sample_hooks.wrap(patches, sys.modules[PREFETCH], "_getitem", _read_in_pool)
    return iterators


def forget() -> None:
    routes.entries.clear()
    pools.entries.clear()
    sample_hooks.switch(off=False)
