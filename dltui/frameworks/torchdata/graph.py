"""Reading a graph of nodes from their fields, with none of the job's code run."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from itertools import islice
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from dltui.frameworks.contract import is_at
from dltui.frameworks.torchdata.spec import BASE_MODULE, LOADER_MODULE, MAP_MODULE, NODES, PIN_MODULE, THREAD_LOOPS
from dltui.probe.safety.frames import module_of, outward, owner_of
from dltui.probe.safety.inspecting import attributes, is_a, is_exactly

MOST_NODES = 4096
_METHODS_OF_A_NODE = ("reset", "next", "get_state", "has_next")


def is_node(value: object) -> bool:
    return is_a(value, BASE_MODULE, "BaseNode")


def is_mapper(node: object) -> bool:
    return is_a(node, MAP_MODULE, "ParallelMapper")


def is_of_a_loader(node: object) -> bool:
    return is_a(node, LOADER_MODULE, "LoaderIterator")


def reads_ahead(node: object) -> bool:
    """Whether a single thread of its own reads its source."""
    return is_a(node, f"{NODES}.prefetch", "Prefetcher") or pins(node)


def pins(node: object) -> bool:
    return is_a(node, PIN_MODULE, "PinMemory")


def workers_of(node: object) -> int:
    workers = attributes(node).get("num_workers") if is_mapper(node) else 0
    return max(0, workers) if type(workers) is int else 0


def has_threads(node: object) -> bool:
    """Whether a call of it only takes what its own threads or processes have made."""
    return workers_of(node) > 0 or reads_ahead(node)


def uses_processes(node: object) -> bool:
    return workers_of(node) > 0 and attributes(node).get("method") == "process"


def _nodes_in(value: Any) -> list[Any]:
    """A long list is a dataset's, unless it begins with a node."""
    if is_a(value, LOADER_MODULE, "Loader"):
        held = [attributes(value).get("root")]
    elif issubclass(type(value), dict):
        held = list(islice(dict.values(value), MOST_NODES if is_node(next(iter(dict.values(value)), None)) else 0))
    elif is_exactly(value, list, tuple):
        held = list(value[:MOST_NODES]) if value and is_node(value[0]) else []
    else:
        held = [value]
    return list(filter(is_node, held))


def nodes_under(root: Any) -> list[Any]:
    """Each node once, after those that it reads. The root comes last."""
    ordered, seen = [], set[int]()
    pending = [(root, False)]
    while pending:
        node, has_sources_listed = pending.pop()
        if has_sources_listed:
            ordered.append(node)
        elif id(node) not in seen and len(seen) < MOST_NODES:
            seen.add(id(node))
            sources = [each for value in tuple(attributes(node).values()) for each in _nodes_in(value)]
            pending += [(node, True), *((each, False) for each in reversed(sources))]
    return ordered


def inner_parts(node: Any) -> list[Any]:
    """The nodes that a ParallelMapper has made for itself. The user wrote none of them."""
    if not is_mapper(node):
        return []
    fields = attributes(node)
    parts = [fields.get("_it")]
    if fields.get("prebatch") is not None:
        parts += [attributes(parts[0]).get("source"), fields.get("source")]
    return list(filter(is_node, parts))


def function_of(node: Any) -> Any:
    """A mapper's function, as the user gave it."""
    function = attributes(node).get("map_fn")
    if is_a(function, MAP_MODULE, "MapOverBatch"):
        function = attributes(function).get("map_fn")
    while type(function) is functools.partial:
        function = function.func
    return function


def label_of(node: Any) -> str:
    """A mapper goes by its function, as a graph has several."""
    if not is_mapper(node):
        return type(node).__name__
    function = function_of(node)
    if type(function) is MethodType and type(function.__func__) is FunctionType:
        name = function.__name__
        return type(function.__self__).__name__ if name.startswith("__") else name
    if is_exactly(function, FunctionType, BuiltinFunctionType):
        return function.__name__.strip("<>")
    return type(function).__name__


def _of_this_epoch(node: Any) -> dict[str, Any]:
    return attributes(attributes(node).get("_it") if reads_ahead(node) else running_mapper(node))


def queue_of(node: Any) -> tuple[Any, int] | None:
    """The queue in which a node's finished items wait in this epoch, and how many items the node may hold."""
    fields = _of_this_epoch(node)
    names = ("_q", "prefetch_factor") if reads_ahead(node) else ("_out_q", "_max_tasks")
    queue, capacity = map(fields.get, names)
    return (queue, capacity) if queue is not None and type(capacity) is int else None


def unfinished_in(node: Any) -> int:
    """The items that a node's threads have begun and not finished. It is 0 where that is not seen."""
    found, free = queue_of(node), attributes(_of_this_epoch(node).get("_sem")).get("_value")
    return max(0, found[1] - free - found[0].qsize()) if found and type(free) is int else 0


def running_mapper(node: Any) -> Any:
    """The iterator that holds a ParallelMapper's workers in this epoch, or None."""
    iterators = (attributes(part).get("_it") for part in inner_parts(node))
    return next((each for each in iterators if is_a(each, MAP_MODULE, "_ParallelMapperIter")), None)


def is_in_a_librarys_thread() -> bool:
    """Whether a node has started this thread or process."""
    return any(is_at(THREAD_LOOPS, module_of(each), each.f_code.co_name) for each in outward(sys._getframe()))


def nodes_on_stack() -> Iterator[Any]:
    """Those whose methods this thread is in, innermost first."""
    for frame in outward(sys._getframe()):
        if frame.f_code.co_name in _METHODS_OF_A_NODE:
            owner = owner_of(frame)
            if is_node(owner):
                yield owner
