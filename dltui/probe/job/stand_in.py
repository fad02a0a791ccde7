"""The object that `dltui.watch` returns: it times each item, and passes all else on to the real iterable."""

from __future__ import annotations

import copy
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter_ns
from typing import Any

from dltui.probe.job.watched_loader import WatchedLoader
from dltui.probe.measure.spans import current
from dltui.probe.safety import this_process
from dltui.probe.safety.code_cache import cached_by_class
from dltui.probe.safety.compiling import compiler
from dltui.probe.safety.inspecting import class_attribute, is_among
from dltui.probe.safety.patching import hide_hooks, transparent
from dltui.protocol.events import CONSUMER

_ABSENT = object()
_MATCHES_SEQUENCES, _MATCHES_MAPPINGS = 1 << 5, 1 << 6  # bits of `type.__flags__` that `match` statements read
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


class _Copying:
    """`copy.copy` asks the class for `__copy__`. `itertools.tee` asks the object, and the iterable answers."""

    def __get__(self, watched: _Watched | None, kind: type) -> Callable[[_Watched], _Watched]:
        if watched is not None:
            raise AttributeError("__copy__")
        return lambda original: stand_in(copy.copy(original._dltui_iterable), original._dltui_loader)


class _Watched:
    """Stands in for an iterable. `_stand_in_class` adds the special methods that the iterable has, and no others."""

    __slots__ = ("__weakref__", "_dltui_iterable", "_dltui_loader")
    _dltui_iterable: Any
    _dltui_loader: WatchedLoader
    __copy__ = _Copying()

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

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return sys.modules["dltui"].watch, (self._dltui_iterable, self._dltui_loader.identity.name)

    @transparent
    def __iter__(self) -> Any:
        iterable, loader = self._dltui_iterable, self._dltui_loader
        if compiler.is_tracing() or this_process.is_worker:
            return iter(iterable)
        began, iterator = perf_counter_ns(), iter(iterable)
        if iterator is iterable:  # it is its own iterator, so the epoch begins at the next item
            return self
        loader.reporter.connection.guarded(lambda: loader.opened(began))
        return stand_in(iterator, loader)


@transparent
def timed_call(loader: WatchedLoader, advance: Callable[..., Any], *args: Any) -> Any:
    """The loading is done within the call, so its stacks and spans are that loader's."""
    thread, outer = threading.get_ident(), current.reporter
    try:
        current.reporter = loader.reporter
        loader.reporter.busy[thread] = CONSUMER, perf_counter_ns()
        return loader.call(advance, *args)
    except BaseException as error:
        hide_hooks(error)
        raise
    finally:
        current.reporter = outer
        loader.reporter.busy.pop(thread, None)


@transparent
def _timed_next(watched: _Watched) -> Any:
    if compiler.is_tracing() or this_process.is_worker:
        return next(watched._dltui_iterable)
    try:
        loader = watched._dltui_loader
        if loader.meter.calls_in_epoch < loader.meter.plain_until:
            return loader.plain.plain_call(next, watched._dltui_iterable)
        return timed_call(loader, next, watched._dltui_iterable)
    except BaseException as error:
        hide_hooks(error)
        raise


def _unwrapped(value: Any) -> Any:
    if not is_among(_Watched, type(value).__mro__):
        return value
    return value._dltui_iterable


def _forwarding(name: str) -> Callable[..., Any]:
    @transparent
    def forward(watched: _Watched, /, *args: Any, **kwargs: Any) -> Any:
        iterable = watched._dltui_iterable
        result = getattr(type(iterable), name)(iterable, *map(_unwrapped, args), **kwargs)
        if result is iterable and name not in ("__str__", "__format__"):
            return watched
        return result

    return forward


@cached_by_class
def _stand_in_class(kind: type) -> type[_Watched]:
    own = {name: class_attribute(kind, name, _ABSENT) for name in (f"__{each}__" for each in _SPECIAL_METHODS)}
    methods: dict[str, Any] = {name: each and _forwarding(name) for name, each in own.items() if each is not _ABSENT}
    if class_attribute(kind, "__next__"):
        methods["__next__"] = _timed_next
    if is_among(kind, (list, tuple)):
        methods["__radd__"] = lambda watched, other: other + watched._dltui_iterable
    made = type(kind.__name__, (_Watched,), {"__slots__": (), **methods})
    for flag, abstract in ((_MATCHES_SEQUENCES, Sequence), (_MATCHES_MAPPINGS, Mapping)):
        if kind.__flags__ & flag:
            abstract.register(made)
    return made


def stand_in(iterable: Any, loader: WatchedLoader) -> _Watched:
    watched = _stand_in_class(type(iterable))()
    object.__setattr__(watched, "_dltui_iterable", iterable)
    object.__setattr__(watched, "_dltui_loader", loader)
    loader.is_called_through(watched)
    return watched
