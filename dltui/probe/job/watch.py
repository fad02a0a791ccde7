"""`dltui.watch`: any iterable as a loader."""

from __future__ import annotations

import copy
import functools
import os
import threading
from collections.abc import Callable, Iterable
from time import perf_counter_ns
from typing import Any, TypeVar, cast

from dltui.probe.job.job_probe import probe_of_this_process
from dltui.probe.job.naming import Origin
from dltui.probe.job.watched_loader import Identity, WatchedLoader
from dltui.probe.measure.spans import current
from dltui.probe.measure.warmup import Warmup
from dltui.probe.safety.compiling import compiler, stand_aside
from dltui.probe.safety.inspecting import class_attribute, is_a
from dltui.probe.safety.installing import TORCH_MODULE
from dltui.probe.safety.patching import hide_hooks, transparent
from dltui.probe.torch import worker
from dltui.protocol.events import CONSUMER
from dltui.protocol.wire import WATCH_VARIABLE

T = TypeVar("T")
_ABSENT = object()
_OPERATORS = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "matmul",
    "pow",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
)
_SPECIAL_METHODS = (
    *("len", "length_hint", "getitem", "setitem", "delitem", "contains", "reversed", "bool", "call"),
    *("repr", "str", "format", "dir", "hash", "eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert"),
    *("enter", "exit", "aenter", "aexit", "aiter", "anext", "fspath", "buffer", "release_buffer"),
    *(side + name for name in _OPERATORS for side in ("", "r", "i")),
)


class _Watched:
    """Stands in for an iterable. `_stand_in_class` adds the special methods that the iterable has, and no others."""

    __slots__ = ("__weakref__", "_dltui_iterable", "_dltui_loader")
    _dltui_iterable: Any
    _dltui_loader: WatchedLoader

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._dltui_iterable.__class__

    @transparent
    def __getattr__(self, name: str) -> Any:
        return getattr(self._dltui_iterable, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._dltui_iterable, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._dltui_iterable, name)

    def __copy__(self) -> Any:
        return _stand_in(copy.copy(self._dltui_iterable), self._dltui_loader)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return watch, (self._dltui_iterable, self._dltui_loader.identity.name)

    @transparent
    def __iter__(self) -> Any:
        iterable, loader = self._dltui_iterable, self._dltui_loader
        if compiler.is_tracing() or worker.in_worker:
            return iter(iterable)
        began, iterator = perf_counter_ns(), iter(iterable)
        if iterator is iterable:  # its epoch begins with its next item
            return self
        loader.reporter.connection.guarded(lambda: loader.opened(began))
        return _stand_in(iterator, loader)


@transparent
def _timed_next(watched: _Watched) -> Any:
    if compiler.is_tracing() or worker.in_worker:
        return next(watched._dltui_iterable)
    loader, thread, outer = watched._dltui_loader, threading.get_ident(), current.reporter
    try:
        current.reporter = loader.reporter
        loader.reporter.busy[thread] = CONSUMER, perf_counter_ns()
        return loader.call(next, watched._dltui_iterable)
    except BaseException as error:
        hide_hooks(error)
        raise
    finally:
        current.reporter = outer
        loader.reporter.busy.pop(thread, None)


def _unwrapped(value: Any) -> Any:
    return value._dltui_iterable if _Watched in type(value).__mro__ else value


def _forwarding(name: str) -> Callable[..., Any]:
    @transparent
    def forward(watched: _Watched, /, *args: Any, **kwargs: Any) -> Any:
        iterable = watched._dltui_iterable
        result = getattr(type(iterable), name)(iterable, *map(_unwrapped, args), **kwargs)
        return watched if result is iterable and name not in ("__str__", "__format__") else result

    return forward


@functools.lru_cache(256)
def _stand_in_class(kind: type) -> type[_Watched]:
    own = {name: class_attribute(kind, name, _ABSENT) for name in (f"__{each}__" for each in _SPECIAL_METHODS)}
    methods: dict[str, Any] = {name: each and _forwarding(name) for name, each in own.items() if each is not _ABSENT}
    if class_attribute(kind, "__next__"):
        methods["__next__"] = _timed_next
    return type(kind.__name__, (_Watched,), {"__slots__": (), **methods})


def _stand_in(iterable: Any, loader: WatchedLoader) -> _Watched:
    watched = _stand_in_class(type(iterable))()  # type: ignore[arg-type]
    object.__setattr__(watched, "_dltui_iterable", iterable)
    object.__setattr__(watched, "_dltui_loader", loader)
    return watched


def watch(iterable: Iterable[T], name: str = "train") -> Iterable[T]:
    """Pass an iterable's items through, and show it under `name` in a `dltui run` session.

    Outside a session it returns the iterable itself. A DataLoader is watched anyway, and only gets the name.
    """
    if compiler.is_tracing() or worker.in_worker or not os.environ.get(WATCH_VARIABLE):
        return iterable
    probe, kind, watched = probe_of_this_process(), type(iterable), [iterable]
    if probe is None or not (class_attribute(kind, "__iter__") or class_attribute(kind, "__getitem__")):
        return iterable

    def wrap() -> None:
        if is_a(iterable, TORCH_MODULE, "DataLoader"):
            probe.dataloaders.known(iterable).name = str(name)
            return
        identity = Identity(str(name), f"{kind.__name__} at {Origin.here().site}", "iterable")
        if loader := probe.registry.find_or_add(WatchedLoader, name, lambda _: True, identity):
            loader.announce({}, Warmup.usual())
            loader.meter.between_epochs = True
            watched.append(cast("Iterable[T]", _stand_in(iterable, loader)))

    probe.registry.connection.guarded(wrap)
    return watched[-1]


if compiler.torch is not None:  # the probe met torch before this module was imported
    stand_aside()
