"""One trial, inside the measured process: build the source, time it, say how it ended."""

from __future__ import annotations

import random
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dltui.frameworks.contract import Framework
from dltui.frameworks.discovery import frameworks_in_job
from dltui.frameworks.trial_hooks import TrialHooks, trial_hooks_of
from dltui.guard import presence
from dltui.model.errors import UsageError, message_of, one_line
from dltui.model.knobs import Knob
from dltui.model.plan import Limits
from dltui.probe.measure.collector import NO_METER, CollectorGauge, stop_timing_collections, turn
from dltui.probe.measure.sightings import SightingsGauge, tell_of_process
from dltui.probe.measure.spans import set_process_reporter
from dltui.probe.measure.stacks import StackGauge
from dltui.probe.safety.installing import LibraryHooks
from dltui.probe.safety.patching import Patches
from dltui.probe.safety.source import note_fresh_start
from dltui.probe.transport.connection import Connection
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.commands import TrialSpec
from dltui.protocol.errors import ErrorCode
from dltui.protocol.events import Described, End, ObstacleToWorkers, Spelling
from dltui.trial.missing_packages import PROFILING_PACKAGES, advice_for_source
from dltui.trial.timing_loop import TIMING_BUDGET, NothingMeasured, Stop, TimingLoop
from dltui.workloads.contract import COMMON_KNOBS, Context, Workload

if TYPE_CHECKING:
    from dltui.probe.safety.installing import Hookable

_PROGRESS_EVERY_S = 0.2

Speller = Callable[[], dict[str, Spelling]]
"""Finds how a command's user types its loader's settings."""


def _failed(error: str, code: ErrorCode | None = None) -> End:
    outcome: End = {"type": "end", "status": "failed", "error": error}
    if code:
        outcome["code"] = code
    return outcome


class Measurement:
    def __init__(
        self,
        spec: TrialSpec,
        connection: Connection,
        build: Callable[[Context], Workload],
        owns_process: bool = True,
        spell: Speller | None = None,
    ) -> None:
        """A process that is the caller's, and not the trial's own, keeps its seeds and its threads."""
        self._spec = spec
        self._build = build
        self._owns_process = owns_process
        self._spell = spell
        self._reporter = Reporter(connection, spec["reporter"])
        self._frameworks = [each for each in frameworks_in_job(spec["plug_ins"]) if each.trial_hooks]
        self._trial_hooks: dict[Hookable, TrialHooks] = {}
        self._hooks: LibraryHooks | None = None
        self._context: Context | None = None
        self._workload: Workload | None = None
        self._loop: TimingLoop | None = None
        self._progress_at = 0.0
        self._is_ending = False

    def measure(self) -> End:
        """Run to the end, and return how it ended."""
        limits = Limits(**self._spec["limits"])
        try:
            for _ in range((limits.init_runs or 1) - 1):
                self._reporter.emit({"type": "first_sample", "seconds": self._open(afresh=True).first_sample_s()})
                self.close()
            self._open(afresh=limits.init_runs is not None).run(limits)
        except (Stop, KeyboardInterrupt):
            return {"type": "end", "status": "stopped"}
        except UsageError as error:
            if error.code == "needs_download":
                return {**_failed(str(error), error.code), "download": error.download}
            if self._loop is None:
                return {**_failed(str(error), error.code), "refused": True}
            return _failed(message_of(error))
        except NothingMeasured as error:
            return _failed(str(error), error.code)
        except ModuleNotFoundError as error:
            return self._missing_module(error)
        except (Exception, SystemExit) as error:
            return {**_failed(one_line(error)), "traceback": _users_traceback(error)}
        return {"type": "end", "status": "done"}

    def _missing_module(self, error: ModuleNotFoundError) -> End:
        message = one_line(error)
        if self._owns_process:
            if error.name in PROFILING_PACKAGES:  # The code is not at fault, so a traceback would not help.
                return {**_failed(advice_for_source(error.name)), "refused": self._loop is None}
            message += f"; {sys.executable} lacks it, and --python PATH uses another"
        return {**_failed(message), "traceback": _users_traceback(error)}

    def stop_between_calls(self) -> None:
        self._is_ending = True

    def report(self, outcome: End) -> None:
        if self._loop is None and self._context is not None:
            self._reporter.emit(_described(self._context))
        self._reporter.loads_in_consumer = False
        self._reporter.flush(final=True)
        self._reporter.emit(outcome)
        self._reporter.connection.drain()

    def close(self) -> None:
        loop, workload = self._loop, self._workload
        self._loop = self._workload = None
        if loop is not None:
            loop.release()
        if self._hooks:
            self._hooks.remove()
        set_process_reporter(None)
        self._reporter.gauges.clear()
        self._reporter.loads_in_consumer = False
        stop_timing_collections()
        turn.meter = NO_METER
        if workload is not None and workload.close is not None:
            workload.close()

    def _open(self, afresh: bool) -> TimingLoop:
        spec = self._spec
        context = self._context = Context(
            source=spec["location"],
            scratch=Path(spec["scratch"]),
            cache=None if afresh else Path(spec["cache"]),
            progress=self._progress,
            warn=self._reporter.notice,
            given=spec["settings"],
        )
        note_fresh_start()
        context.declare(*map(Knob.unpack, spec["knobs"]))
        set_process_reporter(self._reporter)
        self._prepare_libraries(context.knobs)
        self._reporter.connection.start()
        opened = time.perf_counter_ns()
        step_ns = int(context.knobs["step_ms"] * 1e6)
        StackGauge(lambda: (self._reporter.calls.last_end or opened) + step_ns).watch(self._reporter)

        began = time.perf_counter()
        workload = self._build(context)
        if not hasattr(workload, "iterable"):
            raise UsageError(f"the kind's build() must return a Workload, but returned {type(workload).__name__}")
        self._workload = workload
        setup_s = time.perf_counter() - began
        context.check_names()
        loader = next(filter(None, (hooks.take_up(workload.iterable) for hooks in self._trial_hooks.values())), None)
        epoch_calls = loader.batches_in_epoch() if loader else None
        described = _described(context)
        described.update({"detail": workload.detail, "data": context.described})
        self._reporter.emit({**described, "setup_s": setup_s, "epoch_calls": epoch_calls})
        if spec.get("begins_tuning"):
            self._judge(workload)
            self._reporter.connection.guarded(self._tell_of_spellings)
        self._reporter.loads_in_consumer = loader is None
        CollectorGauge(self._reporter, lambda: True)
        self._reporter.connection.guarded(lambda: tell_of_process(self._reporter))
        SightingsGauge(self._reporter)
        self._loop = TimingLoop(workload, self._reporter, loader, context.knobs["step_ms"], lambda: self._is_ending)
        return self._loop

    def _tell_of_spellings(self) -> None:
        if self._spell:
            self._reporter.tell_of(traits={"spellings": self._spell()})

    def _judge(self, workload: Workload) -> None:
        for hooks in self._trial_hooks.values():
            loader = hooks.loader_in(workload.iterable)
            if loader is not None and (obstacle := hooks.obstacle_to_workers(loader, presence.descriptors)):
                found = ObstacleToWorkers(
                    reason=obstacle.reason, remedy=obstacle.remedy, is_users_loader=not _is_built_by_dltui(loader)
                )
                self._reporter.tell_of(traits={"obstacle_to_workers": found})

    def hook(self, framework: Hookable, module: str, patches: Patches) -> None:
        self._trial_hooks[framework].install(module, patches)

    def report_fault(self, error: BaseException) -> None:
        self._reporter.connection.report_fault(error)

    def _make_hooks(self, framework: Framework) -> None:
        self._trial_hooks[framework] = trial_hooks_of(framework)(self._reporter, TIMING_BUDGET)

    def _prepare_libraries(self, knobs: dict[str, Any]) -> None:
        self._trial_hooks = {}
        for framework in self._frameworks:
            self._reporter.connection.guarded(partial(self._make_hooks, framework))
        hooks = self._hooks = LibraryHooks(self._trial_hooks, lambda: self)

        def on_import(module: str, action: Callable[[Any], object]) -> None:
            guarded = self._reporter.connection.guarded
            hooks.imports.when_imported(module, lambda: guarded(lambda: action(sys.modules[module])))

        if self._owns_process:
            random.seed(knobs["seed"])
            on_import("numpy.random", lambda module: module.seed(knobs["seed"]))
            on_import("torch", lambda module: _prepare_torch(module, knobs))

    def _progress(self, text: str) -> None:
        if time.monotonic() - self._progress_at >= _PROGRESS_EVERY_S:
            self._progress_at = time.monotonic()
            self._reporter.emit({"type": "progress", "text": text})


def _described(context: Context) -> Described:
    common = {knob.name for knob in COMMON_KNOBS}
    own_first = sorted(context.declared.values(), key=lambda knob: knob.name in common)
    return {"type": "described", "declared": [knob.pack() for knob in own_first], "knobs": context.knobs}


def _is_built_by_dltui(loader: Any) -> bool:
    builder = sys.modules.get("dltui.workloads.dataloaders")  # Importing it would import torch.
    return builder is not None and loader in builder.BUILT


def _prepare_torch(torch: Any, knobs: dict[str, Any]) -> None:
    warnings.filterwarnings("ignore", "This DataLoader will create")  # The findings say if there are too many.
    torch.manual_seed(knobs["seed"])
    torch.set_num_threads(knobs["torch_threads"])


def _users_traceback(error: BaseException) -> str:
    """The traceback from the first frame that is not dltui's or the import system's."""
    frames = error.__traceback__
    while frames and frames.tb_next:
        module = frames.tb_frame.f_globals.get("__name__", "")
        if not module.startswith(("dltui.", "importlib")):
            break
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
