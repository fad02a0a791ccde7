"""`dltui.watch`: any iterable as a loader."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, TypeVar, overload

from dltui.probe.job.functions import timed_function
from dltui.probe.job.job_probe import JobProbe, probe_of_this_process
from dltui.probe.job.naming import Origin
from dltui.probe.job.stand_in import stand_in
from dltui.probe.job.watched_loader import Identity, WatchedLoader
from dltui.probe.measure.warmup import Warmup
from dltui.probe.safety import this_process
from dltui.probe.safety.compiling import compiler, stand_aside
from dltui.probe.safety.inspecting import class_attribute, family_of, fields_of
from dltui.protocol.wire import WATCH_VARIABLE

T = TypeVar("T")


def _holds_a_loader(probe: JobProbe, value: object, depth: int = 0) -> bool:
    fields = fields_of(value, 16) if depth < 3 else None
    for _, each in fields or ():
        if any(hooks.watches(each) for hooks in probe.hooks) or _holds_a_loader(probe, each, depth + 1):
            return True
    return False


def _why_not_timed(probe: JobProbe, iterable: object) -> str | None:
    """Libraries take these apart by their exact type, which a stand-in cannot have."""
    if family_of(iterable) in ("tensor", "ndarray", "array"):
        return "it is an array. To time a loop over it, watch `iter()` of it"
    if _holds_a_loader(probe, iterable):
        return "it is a collection of loaders, which are watched one by one"
    return None


@overload
def watch(iterable: Iterable[T], name: str = ...) -> Iterable[T]: ...
@overload
def watch(iterable: Callable[..., T], name: str = ...) -> Callable[..., T]: ...
def watch(iterable: Any, name: str = "train") -> Any:
    """Pass an iterable's items through, and show it under `name` in a `dltui run` session.

    Outside a session it returns the iterable itself. A DataLoader is watched anyway, and only gets the name.
    Of a function that returns a batch, each call is timed.
    """
    if compiler.is_tracing() or this_process.is_worker or not os.environ.get(WATCH_VARIABLE):
        return iterable
    probe = probe_of_this_process()
    kind = type(iterable)
    if kind is FunctionType:
        return timed_function(iterable, str(name))
    watched = [iterable]
    if probe is None or not (class_attribute(kind, "__iter__") or class_attribute(kind, "__getitem__")):
        return iterable

    def wrap() -> None:
        for hooks in probe.hooks:
            if hooks.watches(iterable):
                hooks.rename(iterable, str(name))
                return
        if reason := _why_not_timed(probe, iterable):
            probe.registry.connection.notice_once(f"{name} is not timed: {reason}")
            return
        identity = Identity(str(name), f"{kind.__name__} at {Origin.here().site}", "iterable")
        if loader := probe.registry.find_or_add(WatchedLoader, name, lambda _: True, identity):
            loader.announce({}, Warmup.usual())
            loader.meter.expect_epoch()
            watched.append(stand_in(iterable, loader))

    probe.registry.connection.guarded(wrap)
    return watched[-1]


if compiler.torch is not None:  # the probe met torch before this module was imported
    stand_aside()
