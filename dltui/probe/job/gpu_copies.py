"""`--gpu-events`: how long the GPU takes to receive a step's tensors, how large they are, and whether they are pinned.

`Tensor.to` cannot be wrapped, as tensor subclasses know it by its identity. So in a few steps, Python's profiling hook
tells of each such call between the loader and the model, and an event is put on the stream before and after it.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from os import getpid
from time import perf_counter_ns
from types import FrameType
from typing import Any, NamedTuple

from dltui.probe.measure.device_waits import COPYING_METHODS
from dltui.probe.measure.sampling import Sampling
from dltui.probe.measure.sizes import array_bytes
from dltui.probe.measure.stack_reading import MODULE_CALL
from dltui.probe.safety.forks import keep_in_forks
from dltui.probe.safety.fragile import may_be_fragile, must_not_be_traced
from dltui.probe.safety.frames import module_of, outward
from dltui.probe.safety.inspecting import is_dense_on_the_host, is_pinned
from dltui.probe.safety.tracers import is_anyone_tracing
from dltui.probe.transport.reporter import Reporter

_BUDGET = 0.002  # The share of the job's time that the hook may take.
_LONGEST_STRIDE = 1000
_MOST_HOOK_CALLS = 20_000  # A step that never calls a model must not run under the hook to its end.
_HOOK_CALL_NS = 1000  # This is assumed, as timing each call of the hook would add to its cost.
_MOST_PENDING_STEPS = 4
_MOST_COPIES = 1024
_BEGINS_THE_MODEL = (MODULE_CALL, "torch._dynamo", "torch.autograd", "torch.cuda.graphs")
_BEGINS_A_CALL = "dltui.probe.job.gpu_events"  # It may be another loader's, whose wait the hook must not lengthen.
# Python 3.10 writes a frame's variables back after every hook, which could undo another thread's assignment.
_IS_HOOK_SAFE = sys.version_info >= (3, 11)


class _Copy(NamedTuple):
    before: Any
    after: Any
    bytes: int
    is_pinned: bool
    allocated: int
    """What the job held on the device before. Only a rise tells that the call went there."""


def _may_set_the_hook() -> bool:
    """The hook is told of each function that starts, but not of those that already run, such as the loop's."""
    if not _IS_HOOK_SAFE or is_anyone_tracing():
        return False
    return not any(must_not_be_traced(frame.f_code) for frame in outward(sys._getframe()))


class CopyEvents:
    """It runs in the main thread. An error in its hook goes to `on_fault`, and one elsewhere to the caller."""

    def __init__(self, reporter: Reporter, on_fault: Callable[[Exception], None]) -> None:
        self._reporter, self._on_fault = reporter, on_fault
        self._sampling = Sampling(_BUDGET, _LONGEST_STRIDE)
        self._pid = getpid()
        self._cuda: Any = None
        self._device: int | None = None
        self._weight = 0
        self._cost_ns = self._hook_calls = 0
        self._is_on = False
        self._open: list[_Copy] = []
        self._steps: deque[list[_Copy]] = deque()
        keep_in_forks((self._open, self._steps), owner=self)

    def begin_step(self, cuda: Any, device: int | None) -> None:
        weight = self._sampling.next_weight()
        if not weight or len(self._steps) >= _MOST_PENDING_STEPS or not _may_set_the_hook():
            return
        self._cuda, self._device = cuda, device
        self._weight = weight
        self._cost_ns = self._hook_calls = 0
        self._steps.append([])
        self._is_on = True
        sys.setprofile(self._on_event)

    def end_step(self) -> None:
        """A hook that the job has set meanwhile stays."""
        if getattr(sys.getprofile(), "__self__", None) is self:
            sys.setprofile(None)
        if self._is_on:
            self._is_on = False
            self._open.clear()
            self._sampling.note_cost(self._weight, self._cost_ns + self._hook_calls * _HOOK_CALL_NS)

    def collect(self) -> None:
        """Counts the steps whose copies the GPU has done."""
        count = self._reporter.add_count
        while self._steps and all(each.after.query() for each in self._steps[0]):
            copies = self._steps.popleft()
            count("copy.steps", 1)
            count("copy.wall", round(sum(each.before.elapsed_time(each.after) for each in copies) * 1e6))
            count("copy.bytes", sum(each.bytes for each in copies))
            count("copy.pinned", sum(each.bytes for each in copies if each.is_pinned))

    def _on_event(self, frame: FrameType, event: str, callee: Any) -> None:
        try:
            self._hook_calls += 1
            if getpid() != self._pid:  # A forked worker inherits the hook, and must not touch CUDA.
                sys.setprofile(None)
            elif not self._is_on or self._hook_calls > _MOST_HOOK_CALLS:
                self.end_step()
            elif event == "call":
                if may_be_fragile(frame.f_code) or module_of(frame).startswith((*_BEGINS_THE_MODEL, _BEGINS_A_CALL)):
                    self.end_step()
            elif event == "c_call" and callee.__name__ in COPYING_METHODS:
                self._before_copy(callee.__self__)
            elif event == "c_return" and self._open and callee.__name__ in COPYING_METHODS:
                self._after_copy()
        except Exception as error:
            self.end_step()
            self._on_fault(error)

    def _before_copy(self, tensor: Any) -> None:
        cuda, began = self._cuda, perf_counter_ns()
        self._open.clear()
        if not is_dense_on_the_host(tensor) or cuda.is_current_stream_capturing():
            return
        before, after = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        copy = _Copy(before, after, array_bytes(tensor), is_pinned(tensor), cuda.memory_allocated(self._device))
        self._open.append(copy)
        before.record(cuda.current_stream(self._device))
        self._cost_ns += perf_counter_ns() - began

    def _after_copy(self) -> None:
        cuda, began = self._cuda, perf_counter_ns()
        copy = self._open[0]
        copy.after.record(cuda.current_stream(self._device))
        if cuda.memory_allocated(self._device) > copy.allocated:
            self._steps[-1].append(copy)
        self._open.clear()
        self._cost_ns += perf_counter_ns() - began
        if len(self._steps[-1]) >= _MOST_COPIES:
            self.end_step()
