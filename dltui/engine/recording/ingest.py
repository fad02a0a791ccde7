"""One trial's records, from all of its processes, on their way into the log."""

from __future__ import annotations

import asyncio
import heapq
import math
from collections import Counter
from collections.abc import Callable

from dltui.analysis.resource_fit import BatchCost
from dltui.engine.recording.drift import DriftFinder
from dltui.engine.recording.duplicates import DuplicateFinder
from dltui.engine.recording.labels import LabelTally
from dltui.engine.recording.lanes import LaneBuilder
from dltui.engine.recording.merging import merged_stages
from dltui.engine.recording.pauses import PauseFinder
from dltui.engine.recording.reads import ReadComparer
from dltui.engine.recording.recorder import Recorder
from dltui.engine.recording.source_text import look_up
from dltui.engine.recording.traces import TraceComparer
from dltui.model.histogram import Histogram
from dltui.model.stack_samples import STEP_AREAS, StackSample
from dltui.protocol import events, records
from dltui.protocol.counters import CounterName, Counts
from dltui.session.state import Trial

_SLOWEST_PER_TICK = 4
_ADDED_WORKERS_REPORT_NS = 3 * 10**9  # They report more often than this.
_NAMED_PER_TRIAL = 200
_LONGEST_ERROR = 500
_LONGEST_INDEX = 80
_LONGEST_CODE = 200


class TrialIngest:
    """Workers' records are merged once a tick, so the log does not grow with their number."""

    def __init__(self, recorder: Recorder, trial: Trial, on_record: Callable[[records.Record], None]) -> None:
        self.recorder = recorder
        self.trial = trial
        self.workers: dict[int, records.Worker] = {}
        """Each worker's latest record, by its pid."""
        self.consumer: asyncio.StreamWriter | None = None
        """The consumer's connection. It makes a new one if the job closes its descriptors."""
        self.batch_cost: BatchCost | None = None
        """The most that was seen, in the warm-up too."""
        self.pauses: PauseFinder | None = None
        """For a loader of a job."""
        self._on_record = on_record
        self._added_until = 0
        self._work: list[records.Work] = []
        self._samples: list[records.Samples] = []
        self._failures: list[records.Failure] = []
        self._counts_from = self._counts_until = math.inf
        self._lanes = LaneBuilder(recorder.seconds)
        self._duplicates = DuplicateFinder()
        self._drift = DriftFinder()
        self._labels = LabelTally()
        self._traces = TraceComparer()
        self._reads = ReadComparer()
        self._named: set[tuple[str | None, ...]] = set()

    def record(self, event: events.TrialEvent, t: float | None = None) -> None:
        self.recorder.record_of_trial(self.trial.id, event, t)

    def take(self, record: records.Record, at: int) -> None:
        recorder, t = self.recorder, self.recorder.seconds(at)
        match record["type"]:
            case "calls":
                self._record_calls(record)
            case "loop":
                if self.pauses:
                    self.record(self.pauses.event(record), recorder.seconds(record["until"]))
            case "work":
                self._work.append(record)
                self._note_batch_cost(record["counts"])
            case "samples":
                self._samples.append(record)
            case "reads":
                self._take_reads(record, at)
            case "failures":
                self._failures += record["failures"]
            case "queues":
                self.record({"type": "queues", "queues": record["queues"], "warmup": not self._counts(at)}, t)
            case "timeline":
                recorder.keep_slices(self.trial.id, record["slices"])
            case "lane":
                self._take_lane(record, at)
            case "fingerprints" | "generators":
                self._record_if_first(self._duplicates.take(record), t)
            case "rewrite":
                self._record_if_first(self._drift.take(record), t)
            case "labels":
                if hazard := self._labels.take(record):
                    self.record(hazard, t)
            case "trace":
                self._traces.take(record)
            case "worker":
                self._take_worker(record, at)
            case "measuring":
                self._counts_from = at
                self.record(record, t)
            case "end":
                self._counts_until = at
            case "waiting":
                self._record_waiting(record, t)
            case "hazard":
                self._record_if_first(record, t)
            case "setup":
                self.record_setup(record)
                if "source" in record:
                    look_up(record["source"], self.trial.code, self.record_setup)
            case "described":
                recorder.redact.learn(record.get("knobs", {}))
                self.record(record, t)
            case "progress" | "flow" | "first_sample" | "order" | "epochs" | "opening" | "position":
                self.record(record, t)
            case "loader" | "unprobed" | "answer" | "notice" | "dropped" | "secrets" | "sightings":
                pass  # these are not about a trial's figures
            case "job" | "time_is_up" | "exit":
                pass  # these are about the command
            case "preview":
                pass  # the user's samples are never logged
        self._on_record(record)

    def _record_if_first(self, hazard: events.Hazard | None, t: float) -> None:
        if hazard and hazard["cause"] not in self.trial.sample_faults:
            self.record(hazard, t)

    def _take_reads(self, record: records.Reads, at: int) -> None:
        self._reads.take(record, at, self._counts_from)
        if places := self._reads.places_if_new():
            self.record_setup({"type": "setup", "traits": {"places_read": places}, "sites": {}, "code": {}})

    def _take_worker(self, record: records.Worker, at: int) -> None:
        """While a change's workers load, the job's own are left out. They have the same numbers, and are idle."""
        if record.get("is_added"):
            self._added_until = at + _ADDED_WORKERS_REPORT_NS
            self.workers = {pid: each for pid, each in self.workers.items() if each.get("is_added")}
        if record.get("is_added") or at > self._added_until:
            self.workers[record["pid"]] = record

    def _take_lane(self, record: records.Lane, at: int) -> None:
        if at > self._added_until or record["name"] == events.CONSUMER or record.get("pid") in self.workers:
            self._lanes.take(record)

    def flush(self) -> None:
        # A slice of work that began in the warm-up is left out whole.
        work = [each for each in self._work if self._counts(each["since"])]
        samples = [each for each in self._samples if self._counts(each["since"])]
        for counts in (self.pauses and self.pauses.take_counts(), self._reads.take_counts()):
            if counts:
                work.append({"type": "work", "since": 0, "stages": [], "counts": counts, "stacks": {}})
        failures = self._failures
        self._work = []
        self._samples = []
        self._failures = []
        if work or samples:
            self.record(self._merged(work, samples))
        if failures:
            self._record_failures(failures)
        if lanes := self._lanes.event():
            self.record(lanes)
        if traced := self._traces.event():
            self.record(traced)

    def _counts(self, at: int) -> bool:
        return self._counts_from <= at < self._counts_until

    def _shortened(self, index: int | str) -> int | str:
        """Secrets are hidden first: one that was cut in two could not be recognised."""
        if isinstance(index, str):
            return self.recorder.redact(index)[:_LONGEST_INDEX]
        return index

    def _note_batch_cost(self, counts: Counts) -> None:
        if batches := counts.get("handoff.batches"):
            known = self.batch_cost or BatchCost()
            self.batch_cost = BatchCost(
                max(known.bytes, counts.get("handoff.bytes", 0) / batches),
                max(known.descriptors, counts.get("handoff.descriptors", 0) / batches),
            )

    def _record_waiting(self, record: records.Waiting, t: float) -> None:
        event: events.Waiting = {"type": "waiting", "since": None, "stacks": record["stacks"]}
        if record["since"] is not None:
            event["since"] = self.recorder.seconds(record["since"])
        if record["step_since"] is not None:
            event["step_since"] = self.recorder.seconds(record["step_since"])
        self.record(event, t)

    def record_setup(self, setup: events.Setup) -> None:
        """Every worker tells of the same lines, and the log needs each once."""
        new = {line: text for line, text in setup["code"].items() if text and line not in self.trial.code}
        code = {line: self.recorder.redact(text)[:_LONGEST_CODE] for line, text in new.items()}
        traits = setup["traits"].copy()
        if len(traits.get("stage_order", ())) <= len(self.trial.traits.get("stage_order", ())):
            traits.pop("stage_order", None)
        paths = {line: path for line, path in setup.get("paths", {}).items() if line not in self.trial.paths}
        if code or paths or setup["sites"] or traits:
            self.record({"type": "setup", "traits": traits, "sites": setup["sites"], "code": code, "paths": paths})

    def _record_calls(self, record: records.Calls) -> None:
        if self.pauses:
            self.pauses.note_calls(record)
        event: events.Calls = {
            "type": "calls",
            "warmup": record["warmup"],
            "since": self.recorder.seconds(record["since"]),
            "ns": record["ns"],
            "wait_ns": record["wait_ns"],
            "latency": record["latency"],
            "parts": record["parts"],
            "kept": self.recorder.keep_calls(self.trial.id, record),
            "steps": record["steps"],
        }
        self.record(event, self.recorder.seconds(record["until"]))

    def _record_failures(self, failures: list[records.Failure]) -> None:
        counted = Counter(failure["stage"] for failure in failures if self._counts(failure["at"]))
        named: list[events.NamedFailure] = []
        for failure in failures:
            error = failure["error"]
            index = failure["index"]
            path = failure["path"]
            if error and (error, str(index), path) not in self._named and len(self._named) < _NAMED_PER_TRIAL:
                self._named.add((error, str(index), path))
                error, index = self.recorder.redact(error)[:_LONGEST_ERROR], index and self._shortened(index)
                named.append({"stage": failure["stage"], "error": error, "index": index, "path": path})
        if counted or named:
            self.record({"type": "failures", "counted": dict(counted), "named": named})

    def _merged(self, work: list[records.Work], samples: list[records.Samples]) -> events.Work:
        merged: events.Work = {"type": "work", "stages": merged_stages(s for each in work for s in each["stages"])}
        counts = Counter[CounterName]()
        stacks = Counter[str]()
        lines = Counter[str]()
        sample_times, batch_times = Histogram(), Histogram()
        for record in work:
            counts.update(record["counts"])
            stacks.update(record["stacks"])
        for key, count in stacks.items():
            if (sample := StackSample.of_key(key)) and sample.is_users and sample.area not in STEP_AREAS:
                lines[sample.place] += count
        for each in samples:
            sample_times.merge(Histogram.unpack(each["times"]))
            batch_times.merge(Histogram.unpack(each["batch_times"]))
        if stacks:
            merged["stacks"] = dict(stacks)
        if batch_times.count:
            merged["batch_times"] = batch_times.pack()
        if counts:
            merged["counts"] = dict(counts)
        if lines:
            merged["lines"] = dict(lines)
        if sample_times.count:
            slowest = (sample for each in samples for sample in each["slowest"])
            worst = heapq.nlargest(_SLOWEST_PER_TICK, slowest, key=lambda sample: sample[0])
            merged["sample_times"] = sample_times.pack()
            merged["slowest"] = [(ns, self._shortened(index), path) for ns, index, path in worst]
        return merged
