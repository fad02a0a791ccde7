"""The stages of a loader that works in threads, processes or native code, as its framework describes them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from threading import get_ident
from traceback import walk_tb
from types import FrameType, FunctionType, MethodType
from typing import Any

from dltui.frameworks.by_id import ById
from dltui.frameworks.looks import Looks, SampleHooks
from dltui.frameworks.stage import Stage
from dltui.model.stack_samples import LOADING
from dltui.probe.measure.thread_times import PipelineThreads
from dltui.probe.safety.frames import is_users, owner_of
from dltui.probe.safety.inspecting import class_attribute
from dltui.probe.safety.patching import transparent
from dltui.probe.safety.source import SourceLine
from dltui.probe.transport.queue_readings import QueueReadings
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.events import LoaderTraits, RunsIn, StageFacts, Value

QueueLevel = Callable[[], "tuple[int, int] | None"]
_MOST_STAGES = 64
_METHODS_OF_NODES = ("__next__", "__getitem__")


class _ThisProcess:
    """A forked worker inherits its parent's stages, and must not report to them."""

    pid = os.getpid()


os.register_at_fork(after_in_child=lambda: setattr(_ThisProcess, "pid", os.getpid()))


class Stages:
    """Functions that are given to it run in the probe's thread. They must be quick, and hold the loader only weakly."""

    def __init__(self, reporter: Reporter, looks: Looks | None = None) -> None:
        """`looks` are those of the stages whose place these take."""
        self.reporter = reporter
        self.looks = looks or Looks(reporter)
        self.waiting = Stage(self, "", 1, {})
        """It stands for the nodes that only wait for other threads."""
        self.of_nodes: ById[Stage] = ById()
        """The stage of each object whose `__next__` or `__getitem__` runs one. Stacks tell it while hooks are off."""
        self.threads = PipelineThreads()
        self.settings: dict[str, Value] = {}
        """The loader's settings as its user spells them, such as `{"num_threads": 4}`. They are only shown."""
        self.unexposed = ""
        """A sentence on what the library does not tell, for the Stages and Workers tabs."""
        self.instead_of_threads = ""
        """A sentence on how this library loads in processes, for work that holds the GIL. It is like `advice`."""
        self._pid: int | None = os.getpid()
        self._stages: dict[str, Stage] = {}
        self._queues: dict[str, QueueLevel] = {}
        self._polls: list[Callable[[], None]] = []
        self._readings = QueueReadings()
        self._told_flow: dict[str, int] = {}
        self._told_traits: LoaderTraits = {}

    @property
    def are_watched(self) -> bool:
        return self._pid == _ThisProcess.pid and not self.reporter.connection.lost

    def add(
        self,
        name: str,
        threads: int = 1,
        *,
        setting: str = "",
        advice: str = "",
        limits: Mapping[str, int] | None = None,
        runs_in: RunsIn = "python",
        function: Any = None,
    ) -> Stage:
        """The next stage, counting from the source. A name that is taken gets a number.

        `setting` is the argument that gives it more threads. `limits` has the value of each argument that bounds them,
        if that is not just `threads`. Where raising those is not enough, `advice` is a sentence on how to get threads:
        `{n}` stands for their number, and backticks mark what to type. The first line of the user's `function` is named
        where no stack shows a better one.
        """
        names = (name, *(f"{name} {number}" for number in range(2, _MOST_STAGES + 2)))
        name = next((each for each in names if each not in self._stages), name)
        stage = Stage(self, name, threads, {"setting": setting, "advice": advice, "runs_in": runs_in})
        if limits:
            stage.facts["limits"] = {argument: int(value) for argument, value in limits.items()}
        stage.line = _first_line(function)
        if len(self._stages) < _MOST_STAGES:
            self._stages[name] = stage
        return stage

    def add_queue(self, after: Stage, level: QueueLevel, setting: str = "") -> None:
        """`level` gives the items and the capacity of the queue behind a stage, or None. `setting` sizes the queue."""
        after.facts["queue_setting"] = setting
        self._queues[f"{after.name}_queue"] = level

    def poll(self, read: Callable[[], None]) -> None:
        """Have this called before each report, to pass on what the library has measured itself."""
        self._polls.append(read)

    def sample_threads(self, threads: Callable[[], Mapping[int, str]]) -> None:
        """For threads that began before the hooks: `threads` gives each one's `ident`, with its stage's name or "".

        Their stacks give the line at fault. It must take no lock and make no system call.
        """
        self.reporter.unmarked_threads = threads

    def rest_when_quick(self, hooks: SampleHooks) -> None:
        """Has these hooks switched off while they would cost too much. The loader's calls must go through `call`."""
        self.looks.use(hooks)
        self.reporter.unhooked_stage = self._unhooked_stage

    @transparent
    def call(self, advance: Callable[[Any, Any], Any], original: Any, loader: Any) -> Any:
        """Makes one call of the loader, as `advance(original, loader)`."""
        looks = self.looks
        looks.begin_call()
        self.threads.consumer = get_ident()
        try:
            looks.is_in_call = True
            return advance(original, loader)
        except Exception as error:
            self.reporter.connection.guarded(partial(self._note_failed_call, error))
            raise
        finally:
            looks.is_in_call = False

    def _note_failed_call(self, error: Exception) -> None:
        if self.looks.is_resting and self.are_watched and not isinstance(error, StopIteration):
            frames = [frame for frame, _ in walk_tb(error.__traceback__)][::-1]
            named = (stage for stage in map(self._stage_of, frames) if stage and stage.name)
            next(named, Stage(self, LOADING, 1, {})).fail_in_a_rest(error)

    def _stage_of(self, frame: FrameType) -> Stage | None:
        if frame.f_code is Stage.run.__code__:  # A function that the library was given keeps its hook.
            stage: Stage = owner_of(frame)
            return stage if self._stages.get(stage.name) is stage else None
        return self.of_nodes.get(owner_of(frame)) if frame.f_code.co_name in _METHODS_OF_NODES else None

    def _unhooked_stage(self, frames: Sequence[FrameType]) -> tuple[str, int] | None:
        looks = self.looks
        if looks.are_short and looks.is_in_use:
            for depth, frame in enumerate(frames, 1):
                if stage := self._stage_of(frame):
                    return (stage.name, depth) if stage.name else None
        return None

    def watch(self) -> Stages:
        self.reporter.has_stages = True
        self.reporter.gauges.append(self)
        return self

    def close(self) -> None:
        """The loader has ended, or another has taken its place."""
        self._pid = None
        self.reporter.unmarked_threads = dict
        self.reporter.unhooked_stage = None
        self.reporter.remove_gauge(self)

    def sample(self) -> None:
        for name, level in tuple(self._queues.items()):
            try:
                if reading := level():
                    self._readings.add(name, *map(int, reading))
            except Exception:
                del self._queues[name]
                raise

    def report(self, reporter: Reporter) -> None:
        for read in tuple(self._polls):
            try:
                read()
            except Exception as error:
                self._polls.remove(read)
                reporter.connection.report_fault(error)
        self.looks.switch_hooks()  # The job may have gone on to a loader that only the hooks can find.
        self.tell()
        self.threads.report(reporter)
        if readings := self._readings.take():
            last = f"{next(reversed(self._stages), '')}_queue"
            for reading in readings:
                reading["feeds_consumer"] = reading["name"] == last
            reporter.emit({"type": "queues", "queues": readings})

    def tell(self) -> None:
        """Sends whatever has changed of the description."""
        stages = tuple(self._stages.values())
        flow = {stage.name: max(1, int(stage.threads)) for stage in stages}
        if flow != self._told_flow:
            self._told_flow = flow
            self.reporter.emit({"type": "flow", "flow": flow})
        facts: dict[str, StageFacts] = {
            stage.name: {**stage.facts, "line": stage.line.name if stage.line else ""} for stage in stages
        }
        traits: LoaderTraits = {
            "stages": facts,
            "settings": dict(self.settings),
            "unexposed": self.unexposed,
            "instead_of_threads": self.instead_of_threads,
        }
        if traits != self._told_traits:
            self._told_traits = traits
            self.reporter.tell_of(*(stage.line for stage in stages if stage.line), traits=traits)


def _first_line(function: Any) -> SourceLine | None:
    """Of a function, a method, a partial or an object that can be called, if the user wrote it."""
    for _ in range(8):
        if type(function) is FunctionType:
            code = function.__code__
            if is_users(code.co_filename):
                return SourceLine(code.co_filename, code.co_firstlineno)
            function = vars(function).get("__wrapped__")
        elif type(function) is MethodType:
            function = function.__func__
        elif type(function) is partial:
            function = function.func
        else:
            function = class_attribute(type(function), "__call__")
    return None
