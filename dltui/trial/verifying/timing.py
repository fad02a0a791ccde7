"""Timing a loader that nothing holds back, over several epochs with their starts and ends."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from statistics import fmean

from dltui.frameworks.held import HeldLoader
from dltui.probe.measure.thread_times import thread_delay_ns
from dltui.protocol.baselines import Lap, Timing
from dltui.trial.verifying.limits import Limit

_ALL_LAPS_S, _LAP_S = 2.0, 0.9
_LEAST_LAPS, _MOST_LAPS = 2, 12
_FIRST_EPOCH = 2
_YARDSTICK_STEPS = 1_500_000


def _yardstick_s() -> float:
    began = time.perf_counter()
    sum(map(abs, range(_YARDSTICK_STEPS)))
    return time.perf_counter() - began


class _Crowding:
    """How long this thread stood in line for a core, at times when the loader's own workers did not take them."""

    def __init__(self) -> None:
        self._ran_s = self._queued_s = 0.0

    @property
    def factor(self) -> float:
        return 1 + self._queued_s / self._ran_s if self._ran_s else 1.0

    @contextmanager
    def measuring(self) -> Iterator[None]:
        ran_s, queued_s = time.thread_time(), _queued_s()
        yield
        self._ran_s += time.thread_time() - ran_s
        self._queued_s += _queued_s() - queued_s


def _queued_s() -> float:
    return (thread_delay_ns() or 0) / 1e9


def lap_of(arrivals: Sequence[float], total_s: float, workers: int, in_epoch: int | None) -> Lap:
    """`arrivals` count from the epoch's start. Workers deliver in waves, so the pace is taken over whole waves."""
    count, wave = len(arrivals), max(workers, 1)
    spanned = (count - 1) // wave * wave
    if spanned:
        batch_s = min((arrivals[spanned] - arrivals[0]) / spanned, total_s / count)
    else:
        batch_s = (total_s - arrivals[0]) / count
    start_s = 0.0  # An epoch of unknown length is taken to be long.
    if in_epoch:
        start_s = (total_s - count * batch_s) / max(in_epoch, count)
    return Lap(start_s=start_s, batch_s=batch_s, is_whole=in_epoch is not None and count >= in_epoch)


class _Epoch:
    """A long one is cut short in its sampler where that can be done, so that it ends as any epoch does."""

    def __init__(self, loader: HeldLoader, seconds: float) -> None:
        self._loader, self._was_cut = loader, False
        self._limit = Limit(sys.maxsize, seconds, least=2 * (loader.workers or 1) + 1)

    def _cut(self, order: Iterator[tuple[int, ...]]) -> Iterator[tuple[int, ...]]:
        for count, indices in enumerate(order):
            if self._limit.is_reached(count):
                self._was_cut = True
                return
            yield indices

    def time(self, number: int) -> Lap | None:
        began, loader = time.perf_counter(), self._loader
        arrivals: list[float] = []
        order = loader.order(number)
        with closing(loader.epoch(number, order and self._cut(order))) as batches:
            for _ in batches:
                arrivals.append(time.perf_counter() - began)
                if order is None and self._limit.is_reached(len(arrivals)):
                    self._was_cut = True
                    break
            total_s = time.perf_counter() - began
        if not arrivals:
            return None
        in_epoch = loader.batches_in_epoch if self._was_cut else len(arrivals)
        return lap_of(arrivals, total_s, loader.workers or 0, in_epoch)


def time_loader(loader: HeldLoader, world_size: int) -> Timing:
    # Ranks may wait for each other as an epoch starts, so all must start equally many.
    limit = Limit(_MOST_LAPS if world_size == 1 else _LEAST_LAPS, _ALL_LAPS_S, _LEAST_LAPS)
    laps: list[Lap | None] = []
    crowding = _Crowding()
    with crowding.measuring():
        yardsticks = [_yardstick_s()]
    while not limit.is_reached(len(laps)):
        with crowding.measuring() if loader.workers == 0 else nullcontext():
            laps.append(_Epoch(loader, _LAP_S).time(_FIRST_EPOCH + len(laps)))
        with crowding.measuring():
            yardsticks.append(_yardstick_s())
    return Timing(laps=[lap for lap in laps if lap], yardstick_s=fmean(yardsticks), crowding=crowding.factor)
