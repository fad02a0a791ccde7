"""The probe in a process of a user's job. `boot/sitecustomize.py` starts it; it sleeps until a loader is used."""

from __future__ import annotations

import atexit
import multiprocessing.util
import os
import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from dltui.model.events import WATCH_VARIABLE, Event
from dltui.probe import pipelines, worker
from dltui.probe.channel import Channel
from dltui.probe.job_loaders import JobLoaders, LoaderLane
from dltui.probe.lanes import Lane, weakly
from dltui.probe.link import Link
from dltui.probe.origins import Origin
from dltui.probe.patching import Patches, transparent
from dltui.probe.stages import set_process_channel

L = TypeVar("L", bound=Lane)
_MOST_LANES = 64
_EXIT_PATIENCE_S = 0.5


class Watcher:
    def __init__(self, address: str) -> None:
        self.link = Link(address, on_command=self._command)
        self.patches = Patches()
        self.loaders = JobLoaders(self)
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)
        atexit.register(self._finish)

    def _start_afresh(self) -> None:
        """A forked rank has loaders of its own."""
        self._lanes: list[tuple[Hashable, Any]] = []
        self._lock = threading.RLock()
        self.link.reporters.clear()
        self.loaders.forget_lanes()
        set_process_channel(None)

    def lane(self, kind: type[L], key: Hashable, is_free: Callable[[L], bool], name: str, *about: str) -> L | None:
        """The lane of an earlier loader like this one that is no longer used, or a new one."""
        with self._lock:
            if lane := next((lane for known, lane in self._lanes if known == key and is_free(lane)), None):
                return lane
            if len(self._lanes) >= _MOST_LANES:
                self.link.report_fault(OverflowError(f"only the first {_MOST_LANES} loaders of a process are watched"))
                return None
            if not self._lanes:  # multiprocessing's children leave without atexit
                multiprocessing.util.Finalize(None, self._finish, exitpriority=0)
            alike = sum(known == key or lane.name == name for known, lane in self._lanes)
            channel = Channel(self.link, f"{os.getpid()}/{len(self._lanes)}")
            self._lanes.append((key, kind(channel, f"{name} {alike + 1}" if alike else name, *about)))
            self.link.start()
            return self._lanes[-1][1]

    def _finish(self) -> None:
        for _, lane in self._lanes:
            self.link.guarded(lambda lane=lane: lane.channel.flush(final=True))  # type: ignore[misc]
        if self._lanes:
            self.link.drain(_EXIT_PATIENCE_S)

    def _command(self, command: Event) -> None:
        for _, lane in tuple(self._lanes):
            if lane.channel.key == command["channel"] and isinstance(lane, LoaderLane):
                when, reason = lane.request(command["settings"])
                lane.channel.emit("answer", when=when, reason=reason)

    def hook_pipelines(self) -> None:
        def is_free(lane: Lane) -> bool:
            pipeline = lane.owner()
            return pipeline is None or lane.between_epochs or not pipeline._finalizer.alive

        def channel_for(config: Any) -> Channel | None:
            origin = Origin.here()
            role, source = origin.role or origin.setting or "pipeline", f"SPDL pipeline at {origin.site}"
            lane = self.lane(Lane, origin.chain, is_free, f"{role} (SPDL, {origin.site})", source, "pipeline")
            if lane is None:
                return None
            lane.owner, lane.between_epochs = lambda: None, True
            lane.announce({})
            return lane.channel

        def lane_of(pipeline: Any) -> Lane | None:
            tap = None if worker.in_worker else pipelines.tap_of(pipeline)
            for _, lane in self._lanes:
                if tap and lane.channel is tap.channel:
                    lane.owner = weakly(pipeline)
                    return lane
            return None

        @transparent
        def get_item(original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> Any:
            if (lane := lane_of(pipeline)) is None:
                return original(pipeline, *args, **kwargs)
            return lane.timed(original, pipeline, *args, ends=EOFError, **kwargs)

        def guarded_channel(config: Any) -> Channel | None:
            found: list[Channel | None] = [None]
            if not worker.in_worker:
                self.link.guarded(lambda: found.append(channel_for(config)))
            return found[-1]

        pipelines.hook_pipelines(self.patches, guarded_channel)
        self.patches.wrap(sys.modules[pipelines.MODULE].Pipeline, "get_item", get_item)


_watcher: Watcher | None = None


def watcher() -> Watcher | None:
    global _watcher
    if _watcher is None and os.environ.get(WATCH_VARIABLE):
        _watcher = Watcher(os.environ[WATCH_VARIABLE])
    return _watcher
