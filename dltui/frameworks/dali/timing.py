"""The stages of DALI's pipelines: the user's Python callbacks, and the native operators as one."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter_ns
from typing import Any

from dltui.frameworks.dali import threads
from dltui.frameworks.dali.advice import IN_PROCESSES, advice_for, limits_of
from dltui.frameworks.dali.calls import is_built, pipelines_of
from dltui.frameworks.dali.graph import FUNCTION, SETUP, SOURCE, Callback, callbacks_of
from dltui.frameworks.dali.spec import (
    FUNCTION_MODULE,
    PACKAGE,
    PIPELINE_MODULE,
    SOURCE_MODULE,
    TORCH_MODULE,
    WORKER_MODULE,
)
from dltui.frameworks.dali.workers import Signpost, Worker
from dltui.frameworks.stage import Stage
from dltui.frameworks.stages import Stages
from dltui.probe.job.naming import Origin
from dltui.probe.measure import stack_marks
from dltui.probe.safety import this_process
from dltui.probe.safety.inspecting import if_imported
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.safety.source import SourceLine

_CALLERS = {
    PACKAGE: (
        (SOURCE, SOURCE_MODULE, "_ExternalSourceGroup", "get_batch"),
        (SETUP, PIPELINE_MODULE, "Pipeline", "_iter_setup"),
        (FUNCTION, FUNCTION_MODULE, "PythonFunction", "_function_wrapper_cpu"),
        (FUNCTION, FUNCTION_MODULE, "PythonFunction", "_function_wrapper_gpu"),
        (FUNCTION, FUNCTION_MODULE, "DLTensorPythonFunction", "_function_wrapper_dlpack"),
    ),
    TORCH_MODULE: ((FUNCTION, TORCH_MODULE, "TorchPythonFunction", "torch_wrapper"),),
}
"""The methods that call each kind of callback, by the module that brings them."""
_UNEXPOSED = "DALI does not tell each operator's time, the time spent on storage or a GPU, or how full its queues are."
_NO_POOL = " Its CPU operators' threads cannot be timed here."
_NO_WORKERS = " Workers that were spawned, or were forked before dltui came, show only as the wait for them."


@dataclass
class _Seen:
    """What is known of a pipeline that was made or built under the hooks."""

    made_at: SourceLine | None = None
    older_threads: set[str] | None = None
    """Those that the process had before, while the pipeline is being built."""
    threads: set[str] | None = None
    signpost: Signpost | None = None


class PipelineTiming:
    """It keeps nothing on DALI's objects, which are copied and pickled."""

    def __init__(self, guarded: Callable[[Callable[[], object]], None]) -> None:
        self._guarded = guarded
        self._seen: weakref.WeakKeyDictionary[Any, _Seen] = weakref.WeakKeyDictionary()
        self._stages: weakref.WeakKeyDictionary[Any, Stage] = weakref.WeakKeyDictionary()
        """By DALI's object that calls the stage's function, or waits for it."""
        self._untimed: set[str] = set()
        """The kinds of callback that this release calls in another way."""
        self._worker: Worker | None = None

    def install(self, module: str, patches: Patches) -> None:
        for operator, home, name, method in _CALLERS.get(module, ()):
            if not patches.wrap_if_there(if_imported(home, name), method, self._call_back):
                self._untimed.add(operator)
        if module != PACKAGE:
            return
        stack_marks.background_loaders.add(PACKAGE)
        pipeline, group = if_imported(PIPELINE_MODULE, "Pipeline"), if_imported(SOURCE_MODULE, "_ExternalSourceGroup")
        patches.wrap_if_there(pipeline, "__init__", self._make)
        # `build` calls these two around its work. DALI calls `build` itself five times for each batch.
        if patches.wrap_if_there(pipeline, "_restore_state_from_checkpoint", self._end_build):
            patches.wrap_if_there(pipeline, "_setup_pipe_pool_dependency", self._begin_build)
        patches.wrap_if_there(group, "schedule_and_receive", self._receive)
        sources = [if_imported(WORKER_MODULE, name) for name in ("CallableSource", "IterableSource")]
        if all(patches.wrap_if_there(kind, "__call__", self._load_in_worker) for kind in sources):
            patches.wrap_if_there(pipeline, "_start_py_workers", self._start_workers)

    def describe(self, loader: Any, stages: Stages) -> None:
        """The pipelines of one iterator share their stages."""
        pipelines = pipelines_of(loader)
        first = pipelines[0]
        if not is_built(first):  # Its graph may not exist yet.
            return
        stages.unexposed = _UNEXPOSED
        stages.instead_of_threads = IN_PROCESSES
        depth = first.prefetch_queue_depth  # It is a dict where the CPU and the GPU have a queue each.
        stages.settings = {
            "num_threads": first.num_threads,
            "prefetch_queue_depth": depth if type(depth) is int else str(depth),
        }
        for callbacks in zip(*map(callbacks_of, pipelines), strict=False):
            self._add_callback(stages, pipelines, callbacks)
        self._add_operators(stages, pipelines)
        if self._untimed:
            stages.unexposed += f" In this release, {' and '.join(sorted(self._untimed))} cannot be timed."

    def _add_callback(self, stages: Stages, pipelines: list[Any], callbacks: tuple[Callback, ...]) -> None:
        first = callbacks[0]
        signposts = [self._seen.get(each, _Seen()).signpost for each in pipelines]
        is_only_awaited = first.is_parallel and not all(signposts)
        is_in_the_call = first.operator != FUNCTION and (is_only_awaited or not first.is_parallel)
        limits = limits_of(first, pipelines[0])
        stage = stages.add(
            f"wait for {first.name}" if is_only_awaited else first.name,
            1 if is_in_the_call else first.workers(pipelines[0]) * len(pipelines),
            setting="py_num_workers" if limits else "",
            advice="" if limits else advice_for(first),
            limits=limits,
            runs_in="processes" if first.is_parallel else "python",
        )
        stage.line = first.line
        if first.is_parallel:
            stages.settings["py_num_workers"] = pipelines[0].py_num_workers
            for signpost in filter(None, signposts):
                signpost.point_to(stages.reporter)
        if is_only_awaited and _NO_WORKERS not in stages.unexposed:
            stages.unexposed += _NO_WORKERS
        if is_only_awaited or not first.is_parallel:
            self._stages.update({each.caller: stage for each in callbacks})

    def _add_operators(self, stages: Stages, pipelines: list[Any]) -> None:
        count = sum(each.num_threads for each in pipelines)
        pool = self._pool_of(pipelines)
        if len(pool) != count or not threads.can_be_timed(pool):
            stages.unexposed += _NO_POOL
            return
        limits = {"num_threads": pipelines[0].num_threads}
        stage = stages.add("CPU operators", count, setting="num_threads", limits=limits, runs_in="native")
        stage.line = self._seen.get(pipelines[0], _Seen()).made_at
        stages.poll(threads.PoolClock(stages.reporter, stage, pool, pipelines[0]).read)

    def _pool_of(self, pipelines: list[Any]) -> list[str]:
        """Finds their operators' threads. Without a build to go by, they are those that no other is known to own."""
        started = [self._seen.get(each, _Seen()).threads for each in pipelines]
        if None not in started:
            return threads.in_a_pool(thread for each in started for thread in each or ())
        others = [seen.threads or () for each, seen in self._seen.items() if each not in pipelines]
        return threads.in_a_pool(threads.all_threads().difference(*others))

    def _note(self, pipeline: Any, **facts: Any) -> None:
        vars(self._seen.setdefault(pipeline, _Seen())).update(facts)

    @transparent
    def _make(self, original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> None:
        original(pipeline, *args, **kwargs)
        self._guarded(partial(self._note_origin, pipeline))

    def _note_origin(self, pipeline: Any) -> None:
        self._note(pipeline, made_at=Origin.here(PACKAGE).line)

    @transparent
    def _begin_build(self, original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> Any:
        self._guarded(partial(self._note, pipeline, older_threads=threads.all_threads()))
        return original(pipeline, *args, **kwargs)

    @transparent
    def _end_build(self, original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> Any:
        self._guarded(partial(self._note_new_threads, pipeline))
        return original(pipeline, *args, **kwargs)

    def _note_new_threads(self, pipeline: Any) -> None:
        seen = self._seen.get(pipeline)
        if seen and seen.older_threads is not None:
            seen.threads, seen.older_threads = threads.all_threads() - seen.older_threads, None

    @transparent
    def _call_back(self, original: Any, caller: Any, *args: Any, **kwargs: Any) -> Any:
        stage = self._stages.get(caller)
        if stage is None:
            return original(caller, *args, **kwargs)
        return stage.run(partial(original, caller, *args, **kwargs))

    @transparent
    def _receive(self, original: Any, group: Any, *args: Any, **kwargs: Any) -> Any:
        """The wait for workers says nothing of their CPU time. It is a stage only if they cannot report themselves."""
        began = perf_counter_ns()
        batch = original(group, *args, **kwargs)
        if stage := self._stages.get(group):
            stage.add(1, perf_counter_ns() - began)
        return batch

    @transparent
    def _start_workers(self, original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> Any:
        self._guarded(partial(self._prepare_workers, pipeline))
        try:
            return original(pipeline, *args, **kwargs)
        finally:
            self._worker = None

    def _prepare_workers(self, pipeline: Any) -> None:
        callbacks = list(callbacks_of(pipeline))
        if pipeline.py_start_method == "fork" and any(each.is_parallel for each in callbacks):
            signpost = Signpost()
            self._worker = Worker(signpost, callbacks)
            self._note(pipeline, signpost=signpost)

    @transparent
    def _load_in_worker(self, original: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
        this_process.is_worker = True
        stage = None
        if worker := self._worker:
            self._guarded(worker.follow_signpost)
            stage = worker.stage_of(source)
        if stage is None:
            return original(source, *args, **kwargs)
        return stage.run(partial(original, source, *args, **kwargs))
