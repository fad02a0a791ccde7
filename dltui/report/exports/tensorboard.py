"""TensorBoard events, under the tags of SPDL's statistics example."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from dltui.report.summary import queue_figures
from dltui.session.history import replayed
from dltui.session.reading import Session
from dltui.session.state import Node, Trial
from dltui.session.totals import Totals, add_into

DEFAULT_INTERVAL_S = 1.0
_MOST_POINTS = 10_000


def _scalars(trial: Trial, lap: Totals) -> dict[str, float | None]:
    scalars: dict[str, float | None] = {}
    if lap.calls > 0 and lap.ns > 0:
        scalars["loader/samples_per_s"] = lap.samples / lap.seconds
        scalars["loader/wait_share"] = lap.wait_share
        scalars["loader/cpu_cores"] = lap.cpu_cores
    for name, stage in lap.stages.items():
        scalars[f"pipeline_task/ave_time/{name}"] = stage.wall_ns / stage.calls / 1e9 if stage.calls else None
        scalars[f"pipeline_task/num_invocations/{name}"] = stage.calls
        scalars[f"pipeline_task/num_failures/{name}"] = stage.failures
    for name in lap.queues:
        queue = queue_figures(name, trial, lap)
        scalars[f"pipeline_queue/qps/{name}"] = queue["qps"]
        scalars[f"pipeline_queue/occupancy_rate/{name}"] = queue["occupancy_rate"]
        for side in ("put", "get"):
            scalars[f"pipeline_queue/ave_{side}_time/{name}"] = queue[f"{side}_ms"] and queue[f"{side}_ms"] / 1000
    return scalars


class TrialLog:
    """Each point covers the time since the one before."""

    def __init__(self, path: Path, interval_s: float) -> None:
        self._writer: Any = RecordWriter(str(path.absolute()))
        self._writer.write(Event(file_version="brain.Event:2").SerializeToString())
        self._interval_s = interval_s
        self._before, self._step = Totals(), 0
        self._due: float | None = None
        self.closed = False

    def update(self, trial: Trial, node: Node, final: bool = False) -> None:
        if self.closed:
            return
        if trial.measuring_since is not None:
            self._due = self._due or trial.measuring_since + self._interval_s
        if self._due and (node.t >= self._due or final or trial.is_over):
            self._due = max(self._due + self._interval_s, node.t)
            lap = add_into(copy.deepcopy(trial.totals()), self._before, sign=-1)
            self._before, self._step = copy.deepcopy(trial.totals()), self._step + 1
            event = Event(wall_time=node.started + node.t, step=self._step)
            for tag, value in _scalars(trial, lap).items():
                if value is not None:
                    event.summary.value.add(tag=tag.encode(errors="replace").decode(), simple_value=value)
            self._writer.write(event.SerializeToString())
            self._writer.flush()
        if final or trial.is_over:
            self._writer.close()
            self.closed = True


def _name(number: int, node: Node, several: bool) -> str:
    return f"trial-{number}/" * several + f"events.out.tfevents.{node.started:.6f}.dltui"


class LiveLog:
    """Follows a running session from the command's own process, which is off the measured path."""

    def __init__(self, folder: Path, interval_s: float, several: bool) -> None:
        self._folder, self._interval_s, self._several = folder, interval_s, several
        self._logs: dict[int, TrialLog] = {}

    def update(self, session: Session) -> None:
        for entry in session.entries():
            with contextlib.suppress(OSError):  # a full disk must not end the measuring
                if entry.number not in self._logs:
                    path = self._folder / _name(entry.number, entry.node, self._several)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    self._logs[entry.number] = TrialLog(path, self._interval_s)
                self._logs[entry.number].update(entry.trial, entry.node)


def files(session: Session) -> dict[str, Callable[[Path], object]]:
    def writer(trial_id: int, node: Node) -> Callable[[Path], None]:
        def write(path: Path) -> None:
            log = TrialLog(path, max(DEFAULT_INTERVAL_S, node.t / _MOST_POINTS))
            then = node
            for then in replayed(session, node, trial_id):
                log.update(then.trials[trial_id - 1], then)
                if log.closed:
                    return
            log.update(then.trials[trial_id - 1], then, final=True)

        return write

    entries = session.entries()
    return {_name(each.number, each.node, len(entries) > 1): writer(each.trial.id, each.node) for each in entries}
