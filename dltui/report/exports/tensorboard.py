"""TensorBoard events: the whole job's, and a run for each trial under the tags of SPDL's statistics example."""

from __future__ import annotations

import contextlib
import functools
import math
import shutil
import tempfile
from pathlib import Path

from dltui.model.secrets import Redactor
from dltui.protocol import events
from dltui.report.exports import markdown_parts
from dltui.report.exports.contents import Contents, Writers
from dltui.report.exports.event_file import EventFile
from dltui.report.figures import quotient
from dltui.report.summary import queue_figures
from dltui.report.whole_run import RunVerdict
from dltui.session.fold import MALFORMED
from dltui.session.reading import Entry, Session
from dltui.session.state import Node, Trial
from dltui.session.totals import QueueTotals, StageTotals, Totals, add_into, added

DEFAULT_INTERVAL_S = 1.0
_MOST_POINTS = 10_000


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


class _Points:
    """One trial's points. Each covers the time since the one before."""

    def __init__(self, path: Path, interval_s: float) -> None:
        self.file = EventFile(path)
        self._interval_s = interval_s
        self._step = 0
        self._due: float | None = None

    def falls_due(self, trial: Trial, t: float) -> bool:
        """Whether a point is due by now. If so, the next one is scheduled."""
        if self._due is None and trial.measuring_since is not None:
            self._due = trial.measuring_since + self._interval_s
        if self._due is None or t < self._due:
            return False
        self._due += self._interval_s
        if self._due <= t:  # Nothing came for a while.
            self._due = t + self._interval_s
        return True

    def add(self, entry: Entry, t: float, lap: Totals) -> None:
        self._step += 1
        self.file.add_scalars(entry.node.started + t, self._step, _scalars(entry.trial, lap))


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
        self._points: dict[int, _Points] = {}
        self._before: dict[int, Totals] = {}
        """The totals at the last point of each trial that goes on."""

    def update(self, session: Session) -> None:
        for entry in session.entries():
            with contextlib.suppress(OSError):  # A full disk must not end the measuring.
                if entry.number not in self._points:
                    path = self._folder / _name(entry.number, entry.node, self._several)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    self._points[entry.number] = _Points(path, self._interval_s)
                    self._before[entry.number] = Totals()
                if entry.number in self._before:
                    self._update(entry, self._points[entry.number])

    def _update(self, entry: Entry, points: _Points) -> None:
        trial, t = entry.trial, entry.node.t
        if points.falls_due(trial, t) or (trial.is_over and trial.measuring_since is not None):
            before, self._before[entry.number] = self._before[entry.number], added(trial.totals())
            points.add(entry, t, add_into(added(trial.totals()), before, sign=-1))
            points.file.flush()
        if trial.is_over:
            del self._before[entry.number]


class _Lap:
    """Adds up only what the scalars need. Folding whole events, with their histograms, takes many times as long."""

    KINDS = ("calls", "work", "failures", "queues", "usage")

    def __init__(self, trial: Trial, redact: Redactor) -> None:
        self._redact = redact
        self._stages = trial.totals().stages
        self._queues = trial.levels
        self.totals = Totals()
        self.until: float | None = None
        """The time of its last event."""

    def take(self, event: events.Event, t: float) -> None:
        if event["type"] == "calls" and not event["warmup"]:
            self._take_calls(event)
        elif event["type"] == "work":
            for name, calls, wall_ns, *_ in event["stages"]:
                stage = self._stage(name)
                stage.calls += calls
                stage.wall_ns += wall_ns
        elif event["type"] == "failures":
            for name, count in event["counted"].items():
                self._stage(name).failures += count
        elif event["type"] == "queues" and not event["warmup"]:
            for queue in event["queues"]:
                self._take_queue(queue)
        elif event["type"] == "usage" and event["counted"]:
            self.totals.usage.seconds += t - event["since"]
            self.totals.usage.cpu_s += event["cpu_s"]
        else:
            return
        self.until = t

    def _take_calls(self, event: events.Calls) -> None:
        totals = self.totals
        in_calls_ns, *_, counts = event["latency"]
        totals.latency.count += sum(counts)
        totals.latency.total += in_calls_ns
        totals.samples += sum(part[0] for part in event["parts"])
        totals.ns += event["ns"]
        totals.wait_ns += event["wait_ns"]

    def _stage(self, name: str) -> StageTotals:
        name = self._redact(name)
        if name not in self._stages:  # The session has more names than it keeps.
            name = "other"
        return self.totals.stages.get(name) or self.totals.stages.setdefault(name, StageTotals())

    def _take_queue(self, reading: events.QueueReading) -> None:
        name = self._redact(reading["name"])
        if name not in self._queues:
            return
        queue = self.totals.queues.get(name) or self.totals.queues.setdefault(name, QueueTotals())
        queue.seconds += reading["seconds"]
        queue.occupied_s += reading["occupied"] * reading["seconds"]
        queue.puts += reading.get("puts", 0)
        queue.put_ns += reading.get("put_ns", 0)
        queue.gets += reading.get("gets", 0)
        queue.get_ns += reading.get("get_ns", 0)


class _Replay:
    """Writes all of a session's trials in one pass over its logs, into a folder from which they are then moved."""

    def __init__(self, contents: Contents) -> None:
        self._history = contents.history
        self._entries = contents.entries
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._left = len(self._entries)

    def _write_all(self, folder: Path) -> None:
        redact = self._history.session.redact
        points = {entry.number: _Points(folder / str(entry.number), _interval_s(entry.node)) for entry in self._entries}
        laps = {entry.number: _Lap(entry.trial, redact) for entry in self._entries}
        for entry, t, event in self._history.unredacted(*_Lap.KINDS):
            if entry is None or entry.number not in laps:
                continue
            lap = laps[entry.number]
            if points[entry.number].falls_due(entry.trial, t) and lap.until is not None:
                points[entry.number].add(entry, lap.until, lap.totals)
                lap = laps[entry.number] = _Lap(entry.trial, redact)
            with contextlib.suppress(*MALFORMED):  # The session's gaps name such a line.
                lap.take(event, t)
        for entry in self._entries:
            if (lap := laps[entry.number]).until is not None:
                points[entry.number].add(entry, lap.until, lap.totals)
            points[entry.number].file.flush()

    def write(self, number: int, path: Path) -> None:
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(prefix=".", dir=path.parent)
            self._write_all(Path(self._folder.name))
        shutil.move(Path(self._folder.name, str(number)), path)
        self._left -= 1
        if not self._left:
            self._folder.cleanup()


def _interval_s(node: Node) -> float:
    return max(DEFAULT_INTERVAL_S, (node.t - node.since) / _MOST_POINTS)


def _write_job(contents: Contents, verdict: RunVerdict, path: Path) -> None:
    """Its points stand at the training's steps, as the job's own do."""
    file, timeline = EventFile(path), contents.timeline
    file.add_text(verdict.started, "job/verdict", "\n\n".join(map(markdown_parts.text, contents.verdict_lines)))
    if account := verdict.account:
        shares = {f"job_time_share/{part.name}": part.share for part in account.parts}
        file.add_scalars(verdict.started + account.until_s, account.batches, shares)
    for number, (t, step, samples, tokens, wait) in enumerate(timeline.at_most(_MOST_POINTS).rows()):
        scalars = {"job/samples_per_s": samples, "job/tokens_per_s": tokens, "job/wait_share": wait}
        file.add_scalars(verdict.started + t, number if math.isnan(step) else int(step), scalars)
    file.flush()


def files(contents: Contents) -> Writers:
    writers: Writers = {}
    if verdict := contents.verdict:
        name = _name(0, contents.session.nodes[0], several=False)
        writers[f"{name}.job"] = functools.partial(_write_job, contents, verdict)
    replay, several = _Replay(contents), len(contents.session.entries()) > 1
    for entry in contents.entries:
        writers[_name(entry.number, entry.node, several)] = functools.partial(replay.write, entry.number)
    return writers
