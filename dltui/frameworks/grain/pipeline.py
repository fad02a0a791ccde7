"""Describing a Grain pipeline as stages and queues, and giving each of its nodes a route to its stage."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, countOf
from typing import Any

from dltui.frameworks.by_id import ById
from dltui.frameworks.grain.nodes import function_of, inputs_of, kind_of, label_of, only_passes_on
from dltui.frameworks.grain.routes import (
    Reads,
    Route,
    Run,
    can_follow_pools,
    make_outermost,
    pass_on,
    pools,
    routes,
    with_in_thread,
)
from dltui.frameworks.grain.spec import DATA_LOADERS, DATASETS
from dltui.frameworks.stage import Stage
from dltui.frameworks.stages import Stages
from dltui.probe.safety.inspecting import attributes, is_a
from dltui.probe.transport.reporter import Reporter

_OWN = "own dataset"
_MOST_NODES = 2000
_MP_PREFETCH = "end the pipeline with `.mp_prefetch(grain.MultiprocessingOptions(num_workers={n}))`"
_IN_PROCESSES = f"To load in processes, {_MP_PREFETCH}."
_IN_ONE_THREAD = (
    f"It runs in one thread. Move it ahead of to_iter_dataset(), where num_threads run it, or {_MP_PREFETCH}."
)
_WITHOUT_A_POOL = "Read it with `grain.ReadOptions(num_threads={n}, prefetch_buffer_size={n})`."
_WITHOUT_WORKERS = "Give the grain.DataLoader `worker_count={n}`, so that processes load."
_AFTER_THE_WORKERS = "Move it ahead of mp_prefetch, so that the worker processes run it."
_UNSEEN_WORKERS = "The stages in its worker processes are not timed, and their lines are not seen."
_UNSEEN_THREADS = "This release of Grain is not built as dltui expects, so what its threads read is not timed."
_UNSEEN_OWN = "An iterator class of the job's own is not timed where a prefetch thread calls it directly."

reporters_of_workers: ById[Reporter] = ById()
"""By the dataset that a worker process is given."""


@dataclass(frozen=True)
class _Place:
    """The threads that run a node, and the way for its user to get more."""

    threads: int = 1
    setting: str = ""
    advice: str = _IN_ONE_THREAD
    limits: dict[str, int] | None = None
    is_in_workers: bool = False
    reads: Reads | None = None


def _ready_futures(iterator: Any, capacity: int) -> tuple[int, int]:
    """`Future.done` would take a lock of the job's."""
    return countOf(map(attrgetter("_state"), tuple(vars(iterator).get("_buffer") or ())), "FINISHED"), capacity


def _queued(iterator: Any) -> tuple[int, int]:
    buffer = vars(iterator)["_buffer"]
    return len(buffer.queue), buffer.maxsize


def _queued_from_workers(iterator: Any) -> tuple[int, int] | None:
    in_use = tuple(vars(iterator)["_iterators_in_use"])
    levels = [_queued(each) for each in in_use if kind_of(each) == "thread_prefetch"]
    return (sum(items for items, _ in levels), sum(capacity for _, capacity in levels)) if levels else None


def _worker_datasets(node: Any) -> list[Any]:
    """`mp_prefetch` interleaves one dataset for each worker."""
    if kind_of(node) == "process_prefetch":
        return inputs_of(node)
    shards = attributes(node).get("_datasets")
    if type(shards) is list and all(kind_of(each) == "process_prefetch" for each in shards):
        return [dataset for each in shards for dataset in inputs_of(each)]
    return []


class Pipeline:
    """Nodes with one label share a stage, as the branches of a mixture and the copies in workers must."""

    def __init__(self, stages: Stages, sees_workers: bool = False) -> None:
        self._stages, self._sees_workers = stages, sees_workers
        self._by_label: dict[str, Stage] = {}
        self._last: Stage | None = None
        self._waiting = stages.waiting
        self._workers_setting = "num_workers"
        self._nodes_left = _MOST_NODES

    def describe(self, iterator: Any) -> None:
        place, self._stages.instead_of_threads = _Place(), _IN_PROCESSES
        if type(iterator).__module__ == DATA_LOADERS:
            self._workers_setting = "worker_count"
            self._stages.settings["worker_count"] = 0
            place, self._stages.instead_of_threads = _Place(advice=_WITHOUT_WORKERS), _WITHOUT_WORKERS
        try:
            self._visit(iterator, place)
        finally:
            make_outermost(iterator, self._stages)
        if not (self._by_label or self._stages.unexposed):
            self._stages.unexposed = "It has no stage that dltui can time."

    def adopt(self, iterator: Any, place: _Place | None = None) -> None:
        routes.set(iterator, Route(pass_on))
        self._nodes_left = _MOST_NODES
        self._stages.reporter.connection.guarded(partial(self._visit, iterator, place or _Place()))

    def _visit(self, node: Any, place: _Place) -> bool:
        """Returns whether a class of the job's own runs in it. Such a class counts for the stage that calls it."""
        self._nodes_left -= 1
        if self._nodes_left < 0:
            self._stages.unexposed = f"Only the first {_MOST_NODES} of its datasets are timed."
            return False
        kind = kind_of(node)
        if datasets := _worker_datasets(node):
            self._workers(node, datasets)
        elif kind == "multiprocess_prefetch":
            self._unseen_workers(vars(node)["_multiprocessing_options"].num_workers, node)
        elif kind == "prefetch":
            return self._pool(node, place)
        elif kind == "thread_prefetch":
            self._thread(node, place)
        elif kind == "interleave":
            self._interleave(node, place)
        else:
            has_own = self._visit_inputs(node, place)
            if not kind or only_passes_on(node):
                self._route(node, pass_on)
                return has_own or not kind
            stage = self._stage(f"{_OWN} + " * has_own + label_of(node), place, function_of(node))
            self._route(node, stage.run)
            self._stages.of_nodes.set(node, stage)
            if place.reads is not None:
                place.reads.stages[id(node)] = stage
        return False

    def _visit_inputs(self, node: Any, place: _Place) -> bool:
        return sum(self._visit(each, place) for each in inputs_of(node)) > 0

    def _route(self, node: Any, run: Run) -> None:
        if is_a(node, DATASETS, "DatasetIterator"):
            routes.set(node, Route(run))

    def _only_waits(self, node: Any) -> None:
        self._route(node, self._waiting.wait)
        self._stages.of_nodes.set(node, self._waiting)

    def _stage(self, label: str, place: _Place, function: Any = None) -> Stage:
        if label not in self._by_label:
            self._by_label[label] = self._stages.add(
                label,
                place.threads,
                setting=place.setting,
                advice=place.advice,
                limits=place.limits,
                runs_in="processes" if place.is_in_workers else "python",
                function=function,
            )
        self._last = self._by_label[label]
        return self._last

    def _queue(self, node: Any, level: Callable[[Any], tuple[int, int] | None], setting: str) -> None:
        """A dataset has none, as only its iterator in a worker holds the elements."""
        owner = weakref.ref(node)
        if self._last and is_a(node, DATASETS, "DatasetIterator"):
            self._stages.add_queue(self._last, lambda: None if (live := owner()) is None else level(live), setting)

    def _pool(self, node: Any, place: _Place) -> bool:
        given = vars(node)["_read_options"]
        threads, size = int(given.num_threads), int(given.prefetch_buffer_size)
        limits = {"num_threads": threads, "prefetch_buffer_size": size}
        self._stages.settings |= limits
        reads, has_pool = Reads(), threads > 0 and size > 0
        inner = replace(place, reads=reads, threads=place.threads * max(1, min(threads, size)))
        if not place.is_in_workers:
            advice = "" if has_pool else _WITHOUT_A_POOL
            inner = replace(inner, setting="num_threads", advice=advice, limits=limits)
        has_own = self._visit_inputs(node, inner)
        if not has_pool:
            self._route(node, partial(with_in_thread, "reads", reads, pass_on))
            return has_own
        if has_own:
            reads.rest = self._stage(_OWN, inner)
            for dataset in inputs_of(node):
                self._stages.of_nodes.set(dataset, reads.rest)
        if not can_follow_pools():
            self._stages.unexposed = _UNSEEN_THREADS
        if is_a(node, DATASETS, "DatasetIterator"):
            pools.set(node, reads)
        self._only_waits(node)
        self._queue(node, partial(_ready_futures, capacity=size), "prefetch_buffer_size")
        return False

    def _thread(self, node: Any, place: _Place) -> None:
        if self._visit_inputs(node, place) or not inputs_of(node):
            self._stages.unexposed = _UNSEEN_OWN
        self._only_waits(node)
        if getattr(attributes(node).get("_buffer"), "maxsize", 0):
            self._queue(node, _queued, "prefetch_buffer_size")

    def _interleave(self, node: Any, place: _Place) -> None:
        """It makes its iterators as it goes, each with a thread of its own."""
        cycle = self._stages.settings["cycle_length"] = int(vars(node)["_cycle_length"])
        inner = replace(place, threads=place.threads * cycle, setting=place.setting or "cycle_length")
        if not place.is_in_workers:
            advice = (
                "Give the interleave `cycle_length={n}`, which changes the order, or load in processes by mp_prefetch."
            )
            inner = replace(inner, advice=advice, limits={"cycle_length": cycle})
        for each in filter(None, attributes(node).get("_iterators_in_use", ())):
            self._visit(each, inner)
        self._only_waits(node)
        self._route(node, partial(with_in_thread, "adopt", partial(self.adopt, place=inner), self._waiting.wait))

    def _workers(self, node: Any, datasets: list[Any]) -> None:
        if self._sees_workers:
            for dataset in datasets:
                reporters_of_workers.set(dataset, self._stages.reporter)
            self._visit(datasets[0], self._in_workers(len(datasets)))
            self._only_waits(node)
        else:
            self._unseen_workers(len(datasets), node)
        if kind_of(node) == "interleave":
            is_of_dataset = self._workers_setting == "num_workers"
            self._queue(node, _queued_from_workers, "per_worker_buffer_size" if is_of_dataset else "worker_buffer_size")

    def _unseen_workers(self, count: int, node: Any) -> None:
        self._stage("workers", self._in_workers(count))
        self._only_waits(node)
        self._stages.unexposed = _UNSEEN_WORKERS

    def _in_workers(self, count: int) -> _Place:
        self._stages.settings[self._workers_setting] = count
        self._stages.instead_of_threads = _AFTER_THE_WORKERS
        return _Place(count, self._workers_setting, "", {self._workers_setting: count}, is_in_workers=True)
