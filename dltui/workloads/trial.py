"""One trial, inside the measured process: build the source, time it, say how it ended."""

from __future__ import annotations

import random
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dltui.model.errors import NeedsConsent, UsageError, one_line
from dltui.model.events import Event
from dltui.model.knobs import Knob
from dltui.model.plan import Limits
from dltui.probe import dataloader, pipelines
from dltui.probe.channel import Channel
from dltui.probe.dataloader import LoaderTap, batches_in, hook_iterators
from dltui.probe.effort import ThreadsGauge
from dltui.probe.importing import ImportWatcher
from dltui.probe.link import Link
from dltui.probe.patching import Patches
from dltui.probe.stacks import StackGauge
from dltui.probe.stages import active_channel, set_process_channel
from dltui.workloads.contract import COMMON_KNOBS, Context, Workload
from dltui.workloads.loop import NothingLoaded, TimingLoop

_TIMING_BUDGET = 0.01
_PROGRESS_EVERY_S = 0.2


class Stop(BaseException):
    """The engine ends the trial. No `except Exception` in a loader catches it."""


class Trial:
    def __init__(self, order: Event, link: Link, build: Callable[[Context], Workload]) -> None:
        self._order = order
        self._build = build
        self._channel = Channel(link, order["channel"])
        self._tap: LoaderTap | None = None
        self._patches, self._imports = Patches(), ImportWatcher()
        self._context: Context | None = None
        self._workload: Workload | None = None
        self._loop: TimingLoop | None = None
        self._progress_at = 0.0

    def measure(self) -> Event:
        """Run to the end, and return how it ended."""
        limits = Limits(**self._order["limits"])
        try:
            for _ in range((limits.init_runs or 1) - 1):
                self._channel.emit("first_sample", seconds=self._open(afresh=True).first_sample_s())
                self.close()
            self._open(afresh=limits.init_runs is not None).run(limits)
        except (Stop, KeyboardInterrupt):
            return {"status": "stopped"}
        except NeedsConsent as error:
            return {"status": "failed", "error": str(error)}
        except UsageError as error:
            if self._loop is None:
                return {"status": "failed", "error": str(error), "refused": True}
            return {"status": "failed", "error": one_line(error).partition(": ")[2]}
        except NothingLoaded as error:
            return {"status": "failed", "error": str(error)}
        except (Exception, SystemExit) as error:
            return {"status": "failed", "error": one_line(error), "traceback": _users_traceback(error)}
        return {"status": "done"}

    def report(self, outcome: Event) -> None:
        if self._loop is None:
            self._describe()
        self._channel.flush(final=True)
        self._channel.emit("end", **outcome)
        self._channel.link.drain()

    def close(self) -> None:
        loop, workload, self._loop, self._workload = self._loop, self._workload, None, None
        if loop is not None:
            loop.release()
        self._imports.stop()
        self._patches.undo()
        set_process_channel(None)
        self._channel.gauges.clear()
        if workload is not None and workload.close is not None:
            workload.close()

    def _open(self, afresh: bool) -> TimingLoop:
        order = self._order
        context = self._context = Context(
            source=order["location"],
            scratch=Path(order["scratch"]),
            cache=None if afresh else Path(order["cache"]),
            progress=self._progress,
            warn=lambda text: self._channel.emit("notice", text=text),
            given=order["settings"],
        )
        context.declare(*map(Knob.unpack, order["knobs"]))
        set_process_channel(self._channel)
        self._tap = LoaderTap(self._channel, _TIMING_BUDGET)
        self._hook_libraries(context.knobs)
        self._channel.link.start()
        opened, step_ns = time.perf_counter_ns(), int(context.knobs["step_ms"] * 1e6)
        StackGauge(lambda: (self._channel.calls.last_end or opened) + step_ns).watch(self._channel)

        began = time.perf_counter()
        workload = self._workload = self._build(context)
        setup_s = time.perf_counter() - began
        context.check_names()
        loader_type = getattr(sys.modules.get(dataloader.MODULE), "DataLoader", ())
        own_tap = self._tap if isinstance(workload.iterable, loader_type) else None
        self._describe(detail=workload.detail, setup_s=setup_s, epoch_calls=own_tap and batches_in(workload.iterable))
        if own_tap is None:
            self._channel.gauges.append(ThreadsGauge("consumer").include_caller())
        self._loop = TimingLoop(workload, self._channel, own_tap, context.knobs["step_ms"])
        return self._loop

    def _hook_libraries(self, knobs: dict[str, Any]) -> None:
        def on_import(module: str, action: Callable[[], object]) -> None:
            self._imports.when_imported(module, lambda: self._channel.link.guarded(action))

        on_import(dataloader.MODULE, lambda: hook_iterators(self._patches, lambda _: self._tap))
        on_import(pipelines.MODULE, lambda: pipelines.hook_pipelines(self._patches, lambda _: active_channel()))
        if self._order.get("own_process", True):  # a caller's process keeps its own seeds and threads
            random.seed(knobs["seed"])
            on_import("numpy.random", lambda: sys.modules["numpy.random"].seed(knobs["seed"]))
            on_import("torch", lambda: _prepare_torch(sys.modules["torch"], knobs))

    def _describe(self, **built: Any) -> None:
        if self._context is not None:
            common = {knob.name for knob in COMMON_KNOBS}
            declared = [
                knob.pack() for knob in sorted(self._context.declared.values(), key=lambda each: each.name in common)
            ]
            self._channel.emit("described", declared=declared, knobs=self._context.knobs, **built)

    def _progress(self, text: str) -> None:
        if time.monotonic() - self._progress_at >= _PROGRESS_EVERY_S:
            self._progress_at = time.monotonic()
            self._channel.emit("progress", text=text)


def _prepare_torch(torch: Any, knobs: dict[str, Any]) -> None:
    warnings.filterwarnings("ignore", "This DataLoader will create")  # measuring says it better
    torch.manual_seed(knobs["seed"])
    torch.set_num_threads(knobs["torch_threads"])


def _users_traceback(error: BaseException) -> str:
    """The traceback from the first frame that is not dltui's or the import system's."""
    frames = error.__traceback__
    while (
        frames and frames.tb_next and frames.tb_frame.f_globals.get("__name__", "").startswith(("dltui.", "importlib"))
    ):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
