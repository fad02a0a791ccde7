"""TensorBoard events, under the tags of SPDL's statistics example."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
import shutil
import struct
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dltui.report.figures import quotient
from dltui.report.summary import queue_figures
from dltui.session.gaps import Gap
from dltui.session.history import replayed
from dltui.session.reading import Session
from dltui.session.state import Node, Trial
from dltui.session.totals import Totals, add_into

DEFAULT_INTERVAL_S = 1.0
_MOST_POINTS = 10_000


@functools.cache
def _library() -> tuple[Any, Callable[[bytes], int]]:
    """tensorboardX's event class and checksum. It would import torch if it could, which takes 600 MiB."""
    hidden = [name for name in ("torch", "boto3", "comet_ml", "visdom") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import masked_crc32c
    finally:
        for name in hidden:
            del sys.modules[name]
    return Event, masked_crc32c


def _scalars(trial: Trial, lap: Totals) -> dict[str, float | None]:
    scalars: dict[str, float | None] = {}
    if lap.calls > 0 and lap.ns > 0:
        scalars["loader/samples_per_s"] = lap.samples / lap.seconds
        scalars["loader/wait_share"] = lap.wait_share
        scalars["loader/cpu_cores"] = lap.cpu_cores
    for name, stage in lap.stages.items():
        scalars[f"pipeline_task/ave_time/{name}"] = quotient(quotient(stage.wall_ns, stage.calls), 1e9)
        scalars[f"pipeline_task/num_invocations/{name}"] = stage.calls
        scalars[f"pipeline_task/num_failures/{name}"] = stage.failures
    for name in lap.queues:
        queue = queue_figures(name, trial, lap)
        scalars[f"pipeline_queue/qps/{name}"] = queue["qps"]
        scalars[f"pipeline_queue/occupancy_rate/{name}"] = queue["occupancy_rate"]
        for side in ("put", "get"):
            scalars[f"pipeline_queue/ave_{side}_time/{name}"] = quotient(queue[f"{side}_ms"], 1000)
    return scalars


class TrialLog:
    """Each point covers the time since the one before."""

    def __init__(self, path: Path, interval_s: float) -> None:
        self._path = path
        self._event, self._checksum = _library()
        path.touch(exist_ok=False)
        self._append(self._event(file_version="brain.Event:2"))
        self._interval_s = interval_s
        self._before, self._step = Totals(), 0
        self._due: float | None = None
        self.closed = False

    @property
    def due(self) -> float:
        """When its next point is to be written."""
        if self.closed or self._due is None:
            return math.inf
        return self._due

    def _append(self, event: Any) -> None:
        """The file is opened for each record, as a session may have more trials than a process may have files."""
        data = event.SerializeToString()
        with self._path.open("ab") as file:
            for part in (struct.pack("<Q", len(data)), data):
                file.write(part + struct.pack("<I", self._checksum(part)))

    def update(self, trial: Trial, node: Node, final: bool = False) -> None:
        if self.closed:
            return
        if trial.measuring_since is not None:
            self._due = self._due or trial.measuring_since + self._interval_s
        if self._due and (node.t >= self._due or final or trial.is_over):
            self._due = max(self._due + self._interval_s, node.t)
            lap = add_into(copy.deepcopy(trial.totals()), self._before, sign=-1)
            self._before, self._step = copy.deepcopy(trial.totals()), self._step + 1
            event = self._event(wall_time=node.started + node.t, step=self._step)
            for tag, value in _scalars(trial, lap).items():
                if value is not None:
                    event.summary.value.add(tag=tag.encode(errors="replace").decode(), simple_value=value)
            self._append(event)
        if final or trial.is_over:
            self.closed, self._before = True, Totals()


def _name(number: int, node: Node, several: bool) -> str:
    name = f"events.out.tfevents.{node.started:.6f}.dltui"
    if several:
        return f"trial-{number}/{name}"
    return name


class LiveLog:
    """Follows a running session from the command's own process, which is off the measured path."""

    def __init__(self, folder: Path, interval_s: float, several: bool) -> None:
        self._folder = folder
        self._interval_s = interval_s
        self._several = several
        self._logs: dict[int, TrialLog] = {}

    def update(self, session: Session) -> None:
        for entry in session.entries():
            with contextlib.suppress(OSError):  # a full disk must not end the measuring
                if entry.number not in self._logs:
                    path = self._folder / _name(entry.number, entry.node, self._several)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    self._logs[entry.number] = TrialLog(path, self._interval_s)
                self._logs[entry.number].update(entry.trial, entry.node)


class _Replay:
    """Writes all of a session's trials in one pass over its logs, into a folder from which they are then moved."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._left = len(session.entries())

    def _write_all(self, folder: Path) -> None:
        entries = self._session.entries()
        for node in self._session.nodes:
            interval_s = max(DEFAULT_INTERVAL_S, node.t / _MOST_POINTS)
            logs = [TrialLog(folder / str(each.number), interval_s) for each in entries if each.node is node]
            next_due = math.inf
            for then, trial in replayed(self._session, node):
                touched = []
                if then.t >= next_due:
                    touched = then.trials
                    next_due = math.inf
                elif trial:
                    touched = [trial]
                for each in touched:
                    log = logs[each.id - 1]
                    log.update(each, then)
                    next_due = min(next_due, log.due)
            for log, trial in zip(logs, node.trials, strict=True):
                log.update(trial, node, final=True)

    def write(self, number: int, path: Path) -> None:
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(prefix=".", dir=path.parent)
            self._write_all(Path(self._folder.name))
        shutil.move(Path(self._folder.name, str(number)), path)
        self._left -= 1
        if not self._left:
            self._folder.cleanup()


def files(session: Session, gaps: list[Gap]) -> dict[str, Callable[[Path], object]]:
    entries, replay = session.entries(), _Replay(session)
    return {
        _name(each.number, each.node, len(entries) > 1): functools.partial(replay.write, each.number)
        for each in entries
    }
