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

from dltui.frameworks.spdl.queues import QueueMeter
from dltui.frameworks.spdl.spec import SPDL_MODULE
from dltui.probe.measure import stack_marks
from dltui.probe.measure.spans import Span, current
from dltui.probe.measure.thread_times import PipelineThreads
from dltui.probe.safety.inspecting import as_path, attributes, class_attribute, describe_error
from dltui.probe.safety.patching import Patches, hide_hooks, transparent
from dltui.probe.transport.reporter import Reporter

_TAP = "_dltui_tap"


def _path_in(item: Any) -> str | None:
    return as_path(attributes(item).get("path", item))


class _Stage:
    """SPDL's task time includes waiting for a thread, so where it can be, the operation itself is timed."""

    def __init__(self, reporter: Reporter, name: str, threads: PipelineThreads) -> None:
        self._reporter = reporter
        self._name = name
        self._threads = threads

    @transparent
    def _run(self, work: Callable[[Any], Any], argument: Any, item: Any, calls: int = 1) -> Any:
        self._threads.include_caller()
        outer, current.reporter = current.reporter, self._reporter
        timing = Span(self._reporter, self._name, calls)
        thread, began = threading.current_thread().name, perf_counter_ns()
        self._reporter.busy[threading.get_ident()] = f"{self._name} ({thread})", began
        try:
            with timing:
                try:
                    return work(argument)
                except StopIteration:
                    timing.calls = 0
                    raise
        except Exception as error:
            if not isinstance(error, StopIteration):
                self._fail(error, item)
            raise
        finally:
            self._reporter.busy.pop(threading.get_ident(), None)
            self._reporter.add_slice(thread, self._name, began)
            current.reporter = outer

    def _fail(self, error: Exception, item: Any) -> None:
        index = item if type(item) is int else None
        self._reporter.connection.guarded(
            lambda: self._reporter.add_failure(self._name, describe_error(error), index, _path_in(item))
        )

    def function(self, op: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @transparent
        def timed(item: Any) -> Any:
            try:
                return self._run(op, item, item)
            except BaseException as error:
                hide_hooks(error)
                raise

        return timed

    def generator(self, op: Callable[[Any], Any]) -> Callable[[Any], Iterator[Any]]:
        @transparent
        def timed(item: Any) -> Iterator[Any]:
            try:
                yield from _TimedSteps(self._run(op, item, item), self, item, calls_each=0)
            except BaseException as error:
                hide_hooks(error)
                raise

        return timed

    @contextlib.asynccontextmanager
    async def stage_hook(self) -> AsyncIterator[None]:
        yield

    @contextlib.asynccontextmanager
    async def task_hook(self, input_item: Any = None) -> AsyncIterator[None]:
        """For coroutines and other processes, whose CPU time cannot be told apart."""
        began, calls = perf_counter_ns(), 1
        try:
            yield
        except StopAsyncIteration:
            calls = 0
            raise
        except Exception as error:
            self._fail(error, input_item)
            raise
        finally:
            self._reporter.add_span((self._name, began, perf_counter_ns() - began, None, calls, 1))


class _TimedSteps:
    """An iterator with its steps timed. It has the other attributes of the real one, such as `close`."""

    def __init__(self, iterator: Iterator[Any], stage: _Stage, item: Any = None, calls_each: int = 1) -> None:
        self._timed = iterator, stage, item, calls_each

    def __iter__(self) -> _TimedSteps:
        return self

    @transparent
    def __next__(self) -> Any:
        iterator, stage, item, calls_each = self._timed
        try:
            return stage._run(next, iterator, item, calls_each)
        except BaseException as error:
            hide_hooks(error)
            raise

    @transparent
    def __getattr__(self, name: str) -> Any:
        return getattr(self._timed[0], name)


class _TimedSource:
    def __init__(self, source: Any, stage: _Stage) -> None:
        self._source, self._stage = source, stage

    @transparent
    def __iter__(self) -> Iterator[Any]:
        return _TimedSteps(iter(self._source), self._stage)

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
        self._threads = PipelineThreads()
        self._announced = False

    def instrument(self, node: Any) -> _Stage | None:
        """Returns a task hook for the node, if it needs one."""
        config, kind = node.cfg, type(node.cfg).__name__
        wanted = "source" if kind == "SourceConfig" else str(node.info.stage_name)
        name = next(each for each in (wanted, *(f"{wanted} {n}" for n in range(2, 999))) if each not in self.flow)
        self.flow[name], stage = node.info.concurrency or 1, _Stage(self.reporter, name, self._threads)
        if hasattr(node, "output_queue"):
            self._queues.append(QueueMeter(f"{name}_queue", node.output_queue, kind == "SinkConfig"))
        if kind == "SourceConfig":
            self.repeats = self.repeats or getattr(config, "continuous", False)
            if not class_attribute(type(config.source), "__aiter__"):
                node.cfg = _with(config, source=_TimedSource(config.source, stage))
        elif kind == "PipeConfig":
            op, executor = config._args.op, config._args.executor
            # A subclass, such as the interpreter pool, may pickle the operation and run it elsewhere.
            in_threads = executor is None or type(executor) is ThreadPoolExecutor
            if in_threads and not _is(op, inspect.iscoroutinefunction, inspect.isasyncgenfunction):
                timed = stage.generator(op) if _is(op, inspect.isgeneratorfunction) else stage.function(op)
                node.cfg = _with(config, _args=_with(config._args, op=timed))
                return None
        return stage

    def sample(self) -> None:
        pass

    def report(self, reporter: Reporter) -> None:
        if not self._announced:
            self._announced = True
            reporter.emit({"type": "flow", "flow": self.flow})
        self._threads.report(reporter)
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
