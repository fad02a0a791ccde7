"""`--gpu-events`: for how long the GPU has nothing to do while the consumer is in a call.

An event is put on the job's stream before the call and another after it. The first is reached when the kernels that
were queued have run, and the second at once, so the time between them is the time for which the stream stood empty.
"""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Mapping
from time import perf_counter_ns
from typing import Any

from dltui.model.errors import one_line
from dltui.probe.job.gpu_copies import CopyEvents
from dltui.probe.safety.compiling import compiler
from dltui.probe.safety.faults import raise_if_the_jobs
from dltui.probe.safety.forks import keep_in_forks
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.records import GpuChoice

_MOST_PENDING = 16
_CALLS_BETWEEN_SEARCHES = 8


def gpu_choice(environment: Mapping[str, str], pid: int) -> GpuChoice:
    """A script may set these itself, so the engine cannot read them from outside."""
    names = ["LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"]
    if environment.get("SLURM_TASK_PID") == str(pid):  # All the ranks that one task starts inherit its number.
        names.append("SLURM_LOCALID")
    local = next((int(value) for name in names if (value := environment.get(name, "")).isdigit()), None)
    in_bus_order = environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    return {"visible": environment.get("CUDA_VISIBLE_DEVICES"), "in_bus_order": in_bus_order, "local_rank": local}


class GpuEvents:
    """Times the GPU round some calls, from the main thread: a query from another would break a graph's capture."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._device: int | None = None
        self._calls = 0
        self._pid = os.getpid()
        self._has_failed = False
        self._open: list[tuple[Any, Any, int]] = []
        """The first event, the stream and the start of the call that is under way, if there is one."""
        self._pending: deque[tuple[Any, Any, int]] = deque()
        self._free: list[Any] = []
        self._copies = CopyEvents(reporter, self._give_up)
        keep_in_forks((self._open, self._pending, self._free), owner=self)

    def _usable_cuda(self) -> Any:
        cuda = sys.modules.get("torch.cuda")
        is_main = threading.get_ident() == threading.main_thread().ident
        if self._has_failed or not is_main or cuda is None or not cuda.is_initialized() or compiler.is_tracing():
            return None
        if self._device is None and self._calls % _CALLS_BETWEEN_SEARCHES == 0:
            # Asking for the current device or stream would create a context where the job has none.
            reserved = {device: cuda.memory_reserved(device) for device in range(cuda.device_count())}
            self._device = max(reserved, key=reserved.__getitem__) if any(reserved.values()) else None
        self._calls += 1
        if self._device is None or cuda.is_current_stream_capturing():
            return None
        return cuda

    def _recorded(self, cuda: Any, stream: Any) -> Any:
        event = self._free.pop() if self._free else cuda.Event(enable_timing=True)
        event.record(stream)
        return event

    def _collect(self) -> None:
        while self._pending and self._pending[0][1].query():
            before, after, waited_ns = self._pending.popleft()
            self._reporter.add_count("gpu.wait", waited_ns)
            self._reporter.add_count("gpu.idle", min(waited_ns, round(before.elapsed_time(after) * 1e6)))
            self._free += before, after

    def before_call(self) -> None:
        if os.getpid() != self._pid:
            return
        self._open.clear()
        try:
            if cuda := self._usable_cuda():
                self._copies.end_step()
                self._copies.collect()
                self._collect()
                if len(self._pending) < _MOST_PENDING:
                    stream = cuda.current_stream(self._device)
                    self._open.append((self._recorded(cuda, stream), stream, perf_counter_ns()))
        except Exception as error:
            self._give_up(error)

    def after_call(self) -> None:
        if self._open and os.getpid() == self._pid:
            try:
                (before, stream, began), cuda = self._open.pop(), sys.modules["torch.cuda"]
                self._pending.append((before, self._recorded(cuda, stream), perf_counter_ns() - began))
                self._copies.begin_step(cuda, self._device)
            except Exception as error:
                self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        raise_if_the_jobs(error)
        self._has_failed = True
        self._reporter.notice(f"GPU events are no longer taken: {one_line(error)}")
