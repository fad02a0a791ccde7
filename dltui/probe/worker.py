"""Setting the probe up inside a DataLoader worker, under fork, spawn or forkserver."""

from __future__ import annotations

import multiprocessing.queues
import multiprocessing.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dltui.probe.channel import Channel
from dltui.probe.fetching import FetchMeter, TimedFetcher
from dltui.probe.link import Link
from dltui.probe.stages import Span, current, set_process_channel

in_worker = False
"""Loaders that a worker makes for itself are part of its work, not loaders of their own."""


@dataclass
class WorkerSetup:
    """A picklable `worker_init_fn` that runs the user's own first."""

    address: str
    key: str
    budget: float
    users_own: Callable[[int], None] | None

    def __call__(self, worker: int) -> None:
        global in_worker
        in_worker = True
        link = Link(self.address)
        channel = Channel(link, self.key)
        current.channel = current.span = None
        set_process_channel(channel)
        if self.users_own is not None:
            self.users_own(worker)
        link.guarded(lambda: self._install(channel, worker))

    def _install(self, channel: Channel, worker: int) -> None:
        data = sys.modules["torch.utils.data"]
        meter = FetchMeter(channel, data.get_worker_info().dataset, self.budget, worker)
        create = data._DatasetKind.create_fetcher

        def create_timed(kind: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
            channel.link.guarded(channel.flush_work)  # an epoch begins, and with it maybe the measurement
            fetcher = create(kind, dataset, *args, **kwargs)
            return timed_or_plain(fetcher, meter) if dataset is meter.dataset else fetcher

        data._DatasetKind.create_fetcher = staticmethod(create_timed)
        _time_handoff(channel)
        # Workers leave through os._exit, which skips atexit but not multiprocessing's finalizers.
        multiprocessing.util.Finalize(None, channel.link.drain, args=(0.05,), exitpriority=0)
        channel.link.start()


def timed_or_plain(fetcher: Any, meter: FetchMeter) -> Any:
    try:
        return TimedFetcher(fetcher, meter)
    except Exception as error:
        meter.channel.link.report_fault(error)
        return fetcher


def _time_handoff(channel: Channel) -> None:
    """A queue's feeder thread pickles each batch, which is when its tensors move to shared memory."""
    pickler: Any = vars(multiprocessing.queues)["_ForkingPickler"]

    class TimedPickler(pickler):
        @classmethod
        def dumps(cls, message: Any, *args: Any, **kwargs: Any) -> Any:
            if not (type(message) is tuple and len(message) == 2 and type(message[0]) is int):
                return pickler.dumps(message, *args, **kwargs)
            with Span(channel, "handoff"):
                return pickler.dumps(message, *args, **kwargs)

    vars(multiprocessing.queues)["_ForkingPickler"] = TimedPickler
