"""`dltui.watch`: any iterable as a loader."""

from __future__ import annotations

import copy
import functools
import os
import threading
from collections.abc import Callable, Iterable
from time import perf_counter_ns
from typing import Any, TypeVar, cast

from dltui.model.events import WATCH_VARIABLE
from dltui.probe import job, worker
from dltui.probe.compiling import compiler, stand_aside
from dltui.probe.dataloader import MODULE
from dltui.probe.effort import Effort
from dltui.probe.inspecting import class_attribute, is_a
from dltui.probe.lanes import Lane
from dltui.probe.origins import Origin
from dltui.probe.patching import hide_hooks, transparent
from dltui.probe.stages import current

T = TypeVar("T")
_EFFORT_EVERY_NS = 30_000_000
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

    __slots__ = ("__weakref__", "_dltui_iterable", "_dltui_lane")
    _dltui_iterable: Any
    _dltui_lane: Lane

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
        return _stand_in(copy.copy(self._dltui_iterable), self._dltui_lane)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return watch, (self._dltui_iterable, self._dltui_lane.name)

    @transparent
    def __iter__(self) -> Any:
        iterable, lane = self._dltui_iterable, self._dltui_lane
        if compiler.is_tracing() or worker.in_worker:
            return iter(iterable)
        began, iterator = perf_counter_ns(), iter(iterable)
        if iterator is iterable:  # its epoch begins with its next item
            return self
        lane.channel.link.guarded(lambda: lane.begin_epoch(began, perf_counter_ns()))
        return _stand_in(iterator, lane)


@transparent
def _timed_next(watched: _Watched) -> Any:
    if compiler.is_tracing() or worker.in_worker:
        return next(watched._dltui_iterable)
    lane, thread, outer = watched._dltui_lane, threading.get_ident(), current.channel
    before = Effort.now() if perf_counter_ns() >= lane.effort_due else None
    try:
        current.channel = lane.channel
        lane.channel.busy[thread] = "consumer", perf_counter_ns()
        return lane.timed(next, watched._dltui_iterable)
    except BaseException as error:
        hide_hooks(error)
        raise
    finally:
        current.channel = outer
        lane.channel.busy.pop(thread, None)
        if before:
            before.account(lane.channel, 1)
            lane.effort_due = before.wall + _EFFORT_EVERY_NS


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


def _stand_in(iterable: Any, lane: Lane) -> _Watched:
    watched = _stand_in_class(type(iterable))()  # type: ignore[arg-type]
    object.__setattr__(watched, "_dltui_iterable", iterable)
    object.__setattr__(watched, "_dltui_lane", lane)
    return watched


def watch(iterable: Iterable[T], name: str = "train") -> Iterable[T]:
    """Pass an iterable's items through, and show it under `name` in a `dltui run` session.

    Outside a session it returns the iterable itself. A DataLoader is watched anyway, and only gets the name.
    """
    if compiler.is_tracing() or worker.in_worker or not os.environ.get(WATCH_VARIABLE):
        return iterable
    own, kind, watched = job.watcher(), type(iterable), [iterable]
    if own is None or not (class_attribute(kind, "__iter__") or class_attribute(kind, "__getitem__")):
        return iterable

    def wrap() -> None:
        if is_a(iterable, MODULE, "DataLoader"):
            own.loaders.known(iterable).name = str(name)
        elif lane := own.lane(
            Lane, name, lambda _: True, str(name), f"{kind.__name__} at {Origin.here().site}", "iterable"
        ):
            lane.announce({})
            lane.between_epochs = True
            watched.append(cast("Iterable[T]", _stand_in(iterable, lane)))

    own.link.guarded(wrap)
    return watched[-1]


if compiler.torch is not None:  # the probe met torch before this module was imported
    stand_aside()
