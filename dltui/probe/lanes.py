"""A loader in a user's job, across its epochs and however often it is made anew."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from dltui.probe.batches import OrderReader, count_samples
from dltui.probe.channel import Channel
from dltui.probe.patching import transparent
from dltui.probe.stacks import StackGauge
from dltui.probe.stages import set_process_channel

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "LOCAL_RANK")


def rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return next((int(value) for name in _RANK_VARIABLES if (value := os.environ.get(name, "")).isdigit()), 0)


def weakly(value: Any) -> Callable[[], Any]:
    return weakref.ref(value) if type(value).__weakrefoffset__ else lambda: None


class Lane:
    """Accounts for the consumer's calls. Its callers guard it, so a fault here never reaches the job."""

    def __init__(self, channel: Channel, name: str, source: str, kind: str) -> None:
        self.channel = channel
        self.name = name
        self.owner: Callable[[], Any] = lambda: None
        self.in_call_since: int | None = None
        self.between_epochs = True
        self.effort_due = 0
        self.epoch_calls: int | None = None
        """Lightning stops after so many, without waiting to be told that the epoch has ended."""
        self.count: Callable[[Any], int] = count_samples
        self.asked: Callable[[], list[int] | None] = lambda: None
        self._about = {"name": name, "source": source, "kind": kind, "pid": os.getpid()}
        self._knobs: dict[str, Any] | None = None
        self._warmup = 1
        self._epoch_began: int | None = None
        self._calls_made = self._epochs = 0
        self._epoch_is_whole = False
        self._order = OrderReader(None)
        self._stacks = StackGauge(lambda: self.in_call_since).watch(channel)

    def announce(self, knobs: dict[str, Any], warmup: int = 1, **facts: Any) -> None:
        """Begin a trial, unless one with these settings is running."""
        if knobs == self._knobs:
            return
        with self.channel.lock:
            if self._knobs is not None:
                self.channel.flush(final=True)
                self.channel.calls.count = 0
            self._knobs, self._warmup, self._epoch_is_whole, self.channel.measuring = knobs, warmup, False, False
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
            self.channel.emit("loader", **self._about, rank=rank(), knobs=knobs, cores=cores, **facts)

    @property
    def epoch_is_over(self) -> bool:
        return self.between_epochs or self._calls_made == self.epoch_calls

    def begin_epoch(self, began: int, opened: int) -> None:
        """`iter()` took from `began` to `opened`. What the job did since the last epoch is not this loader's time."""
        with self.channel.lock:
            self.channel.calls.resume(began)
            self.channel.calls.waited(began, opened)
        self.channel.add_arrivals(None)
        self._epoch_began, self._calls_made, self._epochs = began, 0, self._epochs + 1
        self._epoch_is_whole, self.between_epochs = self.channel.measuring, False
        self._stacks.consumer = threading.get_ident()

    def called(self, start: int, item: Any) -> None:
        end, channel = perf_counter_ns(), self.channel
        if self.between_epochs:
            self.begin_epoch(start, start)
        if not self._calls_made:
            self._order = OrderReader(item)
            channel.add_epoch_start(end - (self._epoch_began or start), first=self._epochs == 1)
        self._calls_made += 1
        channel.calls.buffer.extend((start, end, self.count(item)))
        self._order.note(item, self.asked(), channel.add_arrivals)
        set_process_channel(channel)
        if self._calls_made == self.epoch_calls:
            self._count_epoch(end)
        if self._warmup:
            self._warmup -= 1
            if not self._warmup:
                channel.begin_measuring()

    def exhausted(self, start: int) -> None:
        if self.between_epochs:
            return
        end, self.between_epochs = perf_counter_ns(), True
        with self.channel.lock:
            self.channel.calls.waited(start, end)
        self._count_epoch(end)

    def _count_epoch(self, end: int) -> None:
        if self._epoch_is_whole and self._epoch_began:
            self.channel.add_epoch(end - self._epoch_began)
        self._epoch_is_whole = False

    @transparent
    def timed(
        self, advance: Callable[..., Any], *args: Any, ends: type[BaseException] = StopIteration, **kwargs: Any
    ) -> Any:
        """One call. Whatever `advance` returns or raises passes through."""
        link = self.channel.link
        if link.lost:
            return advance(*args, **kwargs)
        start = perf_counter_ns()
        try:
            self.in_call_since = start
            item = advance(*args, **kwargs)
        except ends:
            link.guarded(lambda: self.exhausted(start))
            raise
        except Exception:
            link.guarded(self.asked)
            raise
        finally:
            self.in_call_since = None
        try:
            self.called(start, item)
        except Exception as error:
            link.report_fault(error)
        return item
