"""Looking at a consumer that may not be the training, as it is another thread than the main one, or a subprocess."""

from __future__ import annotations

import multiprocessing
import threading
from collections.abc import Callable
from time import perf_counter_ns
from types import FrameType

from dltui.probe.measure.loader_meter import LoaderMeter
from dltui.probe.safety.frames import module_of, outward
from dltui.probe.safety.snapshot import innermost_frames
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.counters import CounterName

_WAITING_PACKAGES = ("threading", "queue", "selectors", "concurrent", "multiprocessing")
_LEARNING = ("torch.autograd.graph", "torch.optim.")
_LEARNING_DEPTH = 8
_IN_USE_NS = 2 * 10**9


def _is_parked(frame: FrameType | None) -> bool:
    """Whether it stands in a queue, a future or a lock of the standard library."""
    return frame is not None and module_of(frame).partition(".")[0] in _WAITING_PACKAGES


def _is_held(frame: FrameType | None) -> bool:
    """Whether it is parked, and not by torch, which waits so for its workers to end."""
    caller = next((each for each in outward(frame) if not _is_parked(each)), None)
    return _is_parked(frame) and caller is not None and not module_of(caller).startswith("torch.")


def _learns(frame: FrameType | None) -> bool:
    innermost = zip(range(_LEARNING_DEPTH), outward(frame), strict=False)
    return any(module_of(each).startswith(_LEARNING) for _, each in innermost)


class AsideGauge:
    """It does nothing for a loader that the main thread of the job's first process calls."""

    def __init__(self, reporter: Reporter, meter: LoaderMeter, consumer: Callable[[], int]) -> None:
        self._reporter = reporter
        self._meter = meter
        self._consumer = consumer
        self._main = threading.main_thread().ident or 0
        self._is_subprocess = multiprocessing.parent_process() is not None
        self._held = 0.0
        self._held_at = 0, 0
        reporter.gauges.append(self)

    def _count_holds(self) -> None:
        """A consumer that was held until another took its batch goes on with its epoch. One that ends does not."""
        meter = self._meter
        position = meter.epochs_begun, meter.calls_in_epoch
        if position == self._held_at:
            return
        if self._held and meter.epochs_begun == self._held_at[0]:
            self._reporter.add_count("aside.held", self._held)
        self._held, self._held_at = 0, position

    def sample(self) -> None:
        meter, consumer = self._meter, self._consumer()
        is_in_call = meter.in_call_since is not None
        if not self._reporter.measuring or (consumer == self._main and not self._is_subprocess):
            return
        self._count_holds()
        if not is_in_call and (meter.between_epochs or perf_counter_ns() - meter.last_end > _IN_USE_NS):
            return
        if not (frames := innermost_frames()):
            return
        own = None if is_in_call else frames.get(consumer)
        if _is_held(own):
            self._held += self._reporter.connection.periods_passed
        seen: dict[CounterName, bool] = {"aside.learns": _learns(own)}
        if consumer == self._main:
            seen["aside.process_looks"] = True
        else:
            seen["aside.thread_looks"] = True
            seen["aside.main_waits"] = _is_parked(frames.get(self._main))
            seen["aside.main_learns"] = _learns(frames.get(self._main))
        del frames, own  # They hold batches.
        for name, is_so in seen.items():
            if is_so:
                self._reporter.add_count(name, self._reporter.connection.periods_passed)

    def report(self, reporter: Reporter) -> None:
        pass
