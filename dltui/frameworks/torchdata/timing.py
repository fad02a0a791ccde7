"""Hooks on the nodes. Nothing is stored in a node, so its state, its copies and its pickles stay as they were."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from queue import Queue
from time import perf_counter_ns
from types import FunctionType
from typing import Any, Protocol

from dltui.frameworks.looks import SampleHooks
from dltui.frameworks.stage import Stage
from dltui.frameworks.stages import Stages
from dltui.frameworks.torchdata import graph
from dltui.frameworks.torchdata.flow import Flow
from dltui.frameworks.torchdata.spec import BASE_MODULE, MAP_MODULE, NODES, PIN_MODULE
from dltui.frameworks.torchdata.workers import WorkerFunction, join_threads
from dltui.probe.measure import stack_marks
from dltui.probe.safety import this_process
from dltui.probe.safety.compiling import compiler
from dltui.probe.safety.inspecting import attributes, class_attribute, if_imported, is_a
from dltui.probe.safety.patching import Patches, transparent

_FIELD_AND_ARGUMENT = 2
_UNTIMED = "This torchdata is not built as dltui expects, so {} is not timed."
_OLDER = "{} began this epoch before dltui came in, and is timed from the next."


class Watcher(Protocol):
    """A job's hooks, or a trial's. A graph's root is the node that the script reads."""

    def guarded(self, action: Callable[[], object]) -> None: ...

    def meet(self, root: Any, is_reset: bool) -> None:
        """Has the graph described, if it is to be watched."""

    def note_opening(self, root: Any, began: int) -> None:
        """Begins an epoch. The root's `reset`, which began at that time, has just returned."""

    def call_root(self, advance: Callable[[Any], Any], root: Any, /) -> Any: ...


@dataclass(slots=True)
class _Member:
    reference: weakref.ref[Any]
    """It takes the entry out when the node goes."""
    flow: Flow | None
    stage: Stage | None
    is_root: bool
    has_threads: bool
    has_workers: bool
    in_processes: bool
    is_of_a_loader: bool


class _Thread(threading.local):
    resetting: _Member | None = None
    """The innermost node with a stage, or the root, in whose `reset` it is."""
    pinning: Stage | None = None


def _librarys_classes(kind: type) -> list[type]:
    children: list[type] = type.__subclasses__(kind)
    own = [each for each in children if str(each.__module__).startswith(f"{NODES}.")]
    return list(dict.fromkeys(each for child in own for each in (child, *_librarys_classes(child))))


def _begins_with(owner: Any, name: str, *parameters: str) -> bool:
    """Whether it has such a Python function."""
    function = vars(owner or object).get(name)
    return type(function) is FunctionType and function.__code__.co_varnames[: len(parameters)] == parameters


def _end_lingering_workers(node: Any) -> None:
    """`reset` ends a mapper's threads by dropping their iterator, which a stack sample may hold for a moment longer.

    They would then take the new epoch's first items.
    """
    fields = attributes(node)
    is_parallel = is_a(fields.get("_it"), MAP_MODULE, "_ParallelMapperIter")
    if is_parallel and sys.getrefcount(fields["_it"]) > _FIELD_AND_ARGUMENT:
        getattr(fields["_it"], "_shutdown", tuple)()


class NodeTiming:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._thread = watcher, _Thread()
        self._hooks = SampleHooks()
        self._root_hooks: list[FunctionType] = []
        self._members: dict[int, _Member] = {}
        self._pinning: weakref.WeakValueDictionary[int, Stage] = weakref.WeakValueDictionary()
        """The stage of each PinMemory, by the `id` of its source."""
        os.register_at_fork(after_in_child=self._members.clear)

    def install(self, patches: Patches) -> None:
        base, pinning = if_imported(BASE_MODULE, "BaseNode"), sys.modules.get(PIN_MODULE)
        if not (_begins_with(base, "__next__") and _begins_with(base, "reset")):
            raise TypeError("torchdata.nodes is not watched, as its BaseNode has no Python methods __next__ and reset")
        self._patches = patches
        stack_marks.background_loaders.add(NODES)
        self._hooks.wrap(patches, base, "__next__", self._next)
        patches.wrap(base, "reset", self._reset)
        for kind in _librarys_classes(base):
            if _begins_with(kind, "reset"):
                patches.wrap(kind, "reset", self._restart)
        iterator = if_imported(MAP_MODULE, "_ParallelMapperIter")
        self._times_workers = _begins_with(iterator, "__init__", "self", "source", "map_fn")
        if self._times_workers:
            patches.wrap(iterator, "__init__", self._start_workers)
        self._times_pinning = _begins_with(pinning, "_pin_memory_loop", "source") and _begins_with(
            pinning, "pin_memory"
        )
        if self._times_pinning:
            patches.wrap(pinning, "_pin_memory_loop", self._pin_all)
            patches.wrap(pinning, "pin_memory", self._pin)

    def forget(self) -> None:
        self._members.clear()
        self._hooks.switch(off=False)

    def describe(self, root: Any, stages: Stages, joins: bool) -> None:
        """`joins` is whether the threads that run now were started without the hooks, and will go on."""
        flow = Flow(stages)
        if self._hook_class_of(root):
            stages.rest_when_quick(self._hooks)
        else:
            self._hooks.keep_on(vars(if_imported(BASE_MODULE, "BaseNode"))["__next__"])
        for node, member in self._take_in(root, flow, is_root=True):
            if member.stage and member.has_threads and graph.queue_of(node):
                flow.follow_queue(node, member.stage)
                if joins:
                    self._join(node, flow, member.stage)

    def _hook_class_of(self, root: Any) -> bool:
        """All nodes share one `__next__`, so the root needs a hook that stays on. Returns whether it has one."""
        kind, inherited = type(root), class_attribute(type(root), "__next__")
        if self._hooks.has(inherited):
            self._patches.set(kind, "__next__", inherited.__wrapped__)
            self._patches.wrap(kind, "__next__", self._next)
            self._root_hooks.append(vars(kind)["__next__"])
        return class_attribute(kind, "__next__") in self._root_hooks

    def has_changed(self, root: Any) -> bool:
        """Whether it has new nodes, or another graph has used some of them since it was described."""
        members = [self._members.get(id(node)) for node in graph.nodes_under(root)]
        return len({id(member and member.flow) for member in members}) > 1

    @transparent
    def _next(self, original: Any, node: Any) -> Any:
        member = self._members.get(id(node)) or self._meet(node, is_reset=False)
        if member is None or (self._hooks.are_off and not member.is_root):
            return original(node)
        if not member.is_root:
            return self._advance(member, original, node)
        # A Loader that resumes takes one batch ahead. It was counted then.
        if member.is_of_a_loader and vars(node).get("_cached_item") is not None:
            return original(node)
        if member.flow is None:
            return self._watcher.call_root(original, node)
        return self._watcher.call_root(partial(member.flow.stages.call, partial(self._advance, member), original), node)

    @transparent
    def _advance(self, member: _Member, original: Any, node: Any) -> Any:
        if member.stage is None:
            return original(node)
        if member.has_threads:
            return member.stage.wait(original, node)
        return member.stage.run(original, node)

    @transparent
    def _reset(self, original: Any, node: Any, *args: Any, **kwargs: Any) -> Any:
        began, outer = perf_counter_ns(), self._thread.resetting
        member = self._members.get(id(node))
        if member is None or (member.is_root and outer is None):
            member = self._meet(node, is_reset=True)
        if member is None or not (member.stage or member.is_root):
            return original(node, *args, **kwargs)
        try:
            self._thread.resetting = member
            result = original(node, *args, **kwargs)
        finally:
            self._thread.resetting = outer
        if member.is_root and outer is None:
            self._watcher.guarded(partial(self._watcher.note_opening, node, began))
        return result

    @transparent
    def _restart(self, original: Any, node: Any, *args: Any, **kwargs: Any) -> Any:
        """The `reset` of one of the library's nodes, which may start threads."""
        _end_lingering_workers(node)
        result = self._reset(original, node, *args, **kwargs)
        member = self._members.get(id(node))
        if member and member.flow and member.stage and member.has_threads:
            member.flow.close_gap(_OLDER.format(member.stage.name))
            self._watcher.guarded(partial(member.flow.follow_queue, node, member.stage))
        return result

    @transparent
    def _start_workers(self, original: Any, iterator: Any, source: Any, map_fn: Any, *args: Any, **kwargs: Any) -> None:
        member = self._thread.resetting
        is_watched = member and member.flow and member.flow.stages.are_watched
        if member and member.flow and member.stage and member.has_workers and is_watched:
            reporter = member.flow.stages.reporter
            if member.in_processes:
                map_fn = WorkerFunction(reporter.connection.address, reporter.key, member.stage.name, map_fn)
            else:
                map_fn = member.stage.function(map_fn)
        original(iterator, source, map_fn, *args, **kwargs)

    @transparent
    def _pin_all(self, original: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
        self._thread.pinning = self._pinning.get(id(source))
        return original(source, *args, **kwargs)

    @transparent
    def _pin(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        pin, stage = partial(original, *args, **kwargs), self._thread.pinning
        return stage.run(pin) if stage else pin()

    def _meet(self, node: Any, is_reset: bool) -> _Member | None:
        if this_process.is_worker or compiler.is_tracing():
            return None
        self._watcher.guarded(partial(self._find_graph, node, is_reset))
        return self._members.get(id(node))

    def _find_graph(self, node: Any, is_reset: bool) -> None:
        """A node of no watched graph is remembered too, so that its next call reads no stack."""
        outermost = [node, *graph.nodes_on_stack()][-1]
        is_new_or_root = outermost is node or id(outermost) not in self._members
        if is_new_or_root and not graph.is_in_a_librarys_thread():
            self._watcher.meet(outermost, is_reset)
        if id(node) not in self._members:
            outer = self._members.get(id(outermost))
            self._take_in(node, outer.flow if outer else None, is_root=False)

    def _take_in(self, top: Any, flow: Flow | None, is_root: bool) -> list[tuple[Any, _Member]]:
        nodes, taken = graph.nodes_under(top), []
        parts = {id(part) for node in nodes for part in graph.inner_parts(node)}
        for node in nodes:
            if not is_root and id(node) in self._members:
                continue
            is_of_a_loader = graph.is_of_a_loader(node)
            is_stage = id(node) not in parts and not is_of_a_loader
            stage = flow.add(node, is_hidden=not is_root) if flow and is_stage else None
            # The callback runs no Python code, as Python would discard a signal handler's exception raised in it.
            reference = weakref.ref(node, partial(self._members.pop, id(node)))
            traits = graph.has_threads(node), graph.workers_of(node) > 0, graph.uses_processes(node), is_of_a_loader
            member = self._members[id(node)] = _Member(reference, flow, stage, is_root and node is top, *traits)
            taken.append((node, member))
            if flow and stage:
                self._prepare(node, flow, stage)
        return taken

    def _prepare(self, node: Any, flow: Flow, stage: Stage) -> None:
        flow.stages.of_nodes.set(node, flow.stages.waiting if graph.has_threads(node) else stage)
        if graph.pins(node):
            self._pinning[id(attributes(node).get("source"))] = stage
        if (graph.pins(node) and not self._times_pinning) or (graph.workers_of(node) and not self._times_workers):
            flow.note_gap(_UNTIMED.format(stage.name))

    def _join(self, node: Any, flow: Flow, stage: Stage) -> None:
        fields = attributes(graph.running_mapper(node))
        inbox, outbox = fields.get("_in_q"), fields.get("_intermed_q")
        if type(inbox) is Queue and type(outbox) is Queue:
            join_threads(inbox, outbox, stage, flow, self._patches)
        elif fields or graph.pins(node):
            flow.note_gap(_OLDER.format(stage.name))
