"""The calls that graphs make back into Python, by `numpy_function`, `py_function` and `from_generator`."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import perf_counter_ns, thread_time_ns
from typing import Any

from dltui.frameworks.stage import Stage
from dltui.probe.measure.sampling import Sampling
from dltui.probe.measure.thread_times import PipelineThreads
from dltui.probe.safety.patching import transparent

_OPERATIONS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
_TIMING_COST_NS = 20_000
_BUDGET, _LONGEST_STRIDE = 0.001, 200


def tokens_in(graph: Any, depth: int = 0) -> Iterator[str]:
    """TensorFlow's names for the Python functions that this graph calls."""
    for operation in graph.get_operations():
        if operation.type in _OPERATIONS:
            yield operation.get_attr("token").decode()
    for function in getattr(graph, "_functions", {}).values() if depth < 2 else ():
        if (inner := getattr(function, "graph", None)) is not None:
            yield from tokens_in(inner, depth + 1)


@dataclass
class InPython:
    """The part of a stage's time that is spent in Python, which is the only part whose CPU time is known."""

    stage: Stage
    threads: PipelineThreads
    wall_ns: int = 0
    cpu_ns: int = 0
    stage_ns: int = 0
    sampling: Sampling = field(default_factory=lambda: Sampling(_BUDGET, _LONGEST_STRIDE))

    def begin(self, weight: int) -> tuple[int, int]:
        """Reads the clocks for a call that stands for so many."""
        self.sampling.note_cost(weight, _TIMING_COST_NS)  # It comes first, or calls that overlap would all be timed.
        self.threads.include_caller()
        return perf_counter_ns(), thread_time_ns()

    def end(self, weight: int, began: int, cpu_before: int) -> None:
        wall_ns, cpu_ns = perf_counter_ns() - began, thread_time_ns() - cpu_before
        self.wall_ns += wall_ns * weight
        self.cpu_ns += cpu_ns * weight

    def take_cpu(self, stage_ns: int) -> int | None:
        """Returns the new CPU time, or None for a stage that is mostly a graph, which would seem to be idle."""
        # A timed call also stands for some of the last reading's, so what does not fit is kept for the next.
        cpu_ns = min(self.cpu_ns, stage_ns)
        self.cpu_ns = min(self.cpu_ns - cpu_ns, stage_ns)
        self.stage_ns += stage_ns
        is_mostly_python = 2 * self.wall_ns >= self.stage_ns
        self.stage.facts["runs_in"] = "python" if is_mostly_python else "native"
        return cpu_ns if is_mostly_python else None


class PythonCalls:
    def __init__(self) -> None:
        self.by_token: weakref.WeakValueDictionary[str, InPython] = weakref.WeakValueDictionary()
        self.by_thread: dict[int, InPython] = {}

    @transparent
    def call(self, original: Any, functions: Any, token: Any, *args: Any, **kwargs: Any) -> Any:
        if (part := self.by_token.get(token)) is None:
            return original(functions, token, *args, **kwargs)
        thread, weight = threading.get_ident(), part.sampling.next_weight()
        began, cpu_before = part.begin(weight) if weight else (0, 0)
        try:
            self.by_thread[thread] = part
            return original(functions, token, *args, **kwargs)
        finally:
            self.by_thread.pop(thread, None)
            if weight:
                part.end(weight, began, cpu_before)

    def stages_at_work(self, threads: PipelineThreads) -> dict[int, str]:
        """By thread, for the pipeline that has these threads."""
        return {ident: part.stage.name for ident, part in self.by_thread.copy().items() if part.threads is threads}
