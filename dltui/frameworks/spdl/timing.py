"""Hooks on SPDL. The user's own hooks and queue classes stay in place, and see what they always saw."""

from __future__ import annotations

import contextlib
import copy
import inspect
import sys
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter_ns
from typing import Any

from dltui.frameworks.looks import Looks
from dltui.frameworks.spdl.queues import QueueMeter
from dltui.frameworks.spdl.spec import SPDL_MODULE
from dltui.frameworks.stage import Stage
from dltui.probe.measure import stack_marks
from dltui.probe.measure.thread_times import PipelineThreads
from dltui.probe.safety.inspecting import attributes, class_attribute
from dltui.probe.safety.patching import Patches, hide_hooks, transparent
from dltui.probe.transport.reporter import Reporter

_TAP = "_dltui_tap"


def _timed_generator(stage: Stage, op: Callable[[Any], Any]) -> Callable[[Any], Iterator[Any]]:
    @transparent
    def timed(item: Any) -> Iterator[Any]:
        try:
            yield from stage.steps(stage.run(op, item, item=item), item, calls_each=0)
        except BaseException as error:
            hide_hooks(error)
            raise

    return timed


class _TaskHook:
    """For coroutines and other processes, whose CPU time cannot be told apart. It includes waiting for a thread."""

    def __init__(self, reporter: Reporter, stage: Stage, threads: PipelineThreads) -> None:
        self._reporter, self._stage = reporter, stage
        self._threads = threads

    @contextlib.asynccontextmanager
    async def stage_hook(self) -> AsyncIterator[None]:
        self._threads.include_caller()  # The event loop's thread does most of the handing over.
        yield

    @contextlib.asynccontextmanager
    async def task_hook(self, input_item: Any = None) -> AsyncIterator[None]:
        began, calls = perf_counter_ns(), 1
        try:
            yield
        except StopAsyncIteration:
            calls = 0
            raise
        except Exception as error:
            self._stage.fail(error, input_item)
            raise
        finally:
            self._reporter.add_span((self._stage.name, began, perf_counter_ns() - began, None, calls, 1))


class _TimedSource:
    def __init__(self, source: Any, stage: Stage) -> None:
        self._source, self._stage = source, stage

    @transparent
    def __iter__(self) -> Iterator[Any]:
        return self._stage.steps(iter(self._source))

    def __repr__(self) -> str:
        return repr(self._source)


def _is(op: Any, *tests: Callable[[Any], bool]) -> bool:
    return any(test(each) for test in tests for each in (op, type(op).__call__))


def _with(config: Any, **changes: Any) -> Any:
    """The user's configuration may be built again, so it is not touched."""
    changed = copy.copy(config)
    vars(changed).update(changes)
    return changed


class PipelineTap:
    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        self.flow: dict[str, int] = {}
        self.repeats = False
        """Whether the pipeline goes on to another epoch by itself."""
        self.pipeline: Callable[[], Any] = lambda: self
        self.stopped_at: int | None = None
        self._queues: list[QueueMeter] = []
        self.threads = PipelineThreads()
        self.looks = Looks(reporter)
        self._announced = False

    @property
    def are_watched(self) -> bool:
        return not self.reporter.connection.lost

    def instrument(self, node: Any) -> _TaskHook | None:
        """Returns a task hook for the node, if it needs one."""
        config, kind = node.cfg, type(node.cfg).__name__
        wanted = "source" if kind == "SourceConfig" else str(node.info.stage_name)
        name = next(each for each in (wanted, *(f"{wanted} {n}" for n in range(2, 999))) if each not in self.flow)
        self.flow[name], stage = node.info.concurrency or 1, Stage(self, name, 1, {})
        stage.times_every_call = True  # Its counts are to agree with SPDL's own.
        if hasattr(node, "output_queue"):
            self._queues.append(QueueMeter(f"{name}_queue", node.output_queue, kind == "SinkConfig"))
        if kind == "SourceConfig":
            self.repeats = self.repeats or getattr(config, "continuous", False)
            if not class_attribute(type(config.source), "__aiter__"):
                node.cfg = _with(config, source=_TimedSource(config.source, stage))
            else:
                self._has_work_of_unknown_cpu()
        elif kind == "PipeConfig":
            op, executor = config._args.op, config._args.executor
            # A subclass, such as the interpreter pool, may pickle the operation and run it elsewhere.
            in_threads = executor is None or type(executor) is ThreadPoolExecutor
            if in_threads and not _is(op, inspect.iscoroutinefunction, inspect.isasyncgenfunction):
                timed = _timed_generator(stage, op) if _is(op, inspect.isgeneratorfunction) else stage.function(op)
                node.cfg = _with(config, _args=_with(config._args, op=timed))
                return None
            if not str(getattr(op, "__module__", "")).startswith("spdl."):
                self._has_work_of_unknown_cpu()
        return _TaskHook(self.reporter, stage, self.threads)

    def _has_work_of_unknown_cpu(self) -> None:
        """Its CPU time could not be told from that of handing items over."""
        self.reporter.tell_of(traits={"in_larger_pieces": ""})

    def sample(self) -> None:
        pass

    def report(self, reporter: Reporter) -> None:
        if not self._announced:
            self._announced = True
            reporter.emit({"type": "flow", "flow": self.flow})
        self.threads.report(reporter)
        # The next epoch's pipeline may be running already, and time must not count for both.
        stopped_at = self.stopped_at
        reporter.emit(
            {"type": "queues", "queues": [queue.take(stopped_at or perf_counter_ns()) for queue in self._queues]}
        )
        if stopped_at or self.pipeline() is None:
            reporter.remove_gauge(self)


def tap_of(pipeline: Any) -> PipelineTap | None:
    return attributes(pipeline).get(_TAP)


def hook_pipelines(patches: Patches, reporter_for: Callable[[Any], Reporter | None]) -> None:
    """Tap each pipeline that is built from now on, if `reporter_for` its configuration gives a reporter."""
    nodes, building = sys.modules[f"{SPDL_MODULE}._components._node"], threading.local()
    stack_marks.background_loaders.add(SPDL_MODULE)

    @transparent
    def build_all(original: Any, config: Any, *args: Any, **kwargs: Any) -> Any:
        reporter = reporter_for(config)
        tap = building.tap = reporter and PipelineTap(reporter)
        try:
            node = original(config, *args, **kwargs)
        finally:
            building.tap = None
        if tap:
            tap.reporter.connection.guarded(lambda: setattr(node.output_queue, _TAP, tap))
        return node

    @transparent
    def build_one(original: Any, node: Any, *args: Any, **kwargs: Any) -> Any:
        tap: Any = getattr(building, "tap", None)
        arguments = list(args)

        def instrument() -> None:
            if node._coro is None and (hook := tap.instrument(node)):
                users_own = args[1]
                arguments[1] = lambda info: [*users_own(info), hook]

        if tap:
            tap.reporter.connection.guarded(instrument)
        return original(node, *arguments, **kwargs)

    @transparent
    def adopt(original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> None:
        original(pipeline, *args, **kwargs)
        if tap := next(filter(None, map(tap_of, args)), None):
            vars(pipeline)[_TAP], tap.pipeline = tap, weakref.ref(pipeline)
            tap.reporter.gauges.append(tap)

    @transparent
    def stop(original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> None:
        if tap := tap_of(pipeline):
            tap.stopped_at = tap.stopped_at or perf_counter_ns()
        original(pipeline, *args, **kwargs)

    patches.wrap(sys.modules[SPDL_MODULE].Pipeline, "stop", stop)
    patches.wrap(nodes, "_build_pipeline_node", build_all)
    patches.wrap(nodes, "_build_node", build_one)
    patches.wrap(sys.modules[SPDL_MODULE].Pipeline, "__init__", adopt)
