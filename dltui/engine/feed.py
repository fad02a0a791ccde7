"""One trial's records, from all of its processes, on their way into the log."""

from __future__ import annotations

import asyncio
import heapq
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from dltui.analysis.room import BatchCost
from dltui.engine.hazards import Hazards
from dltui.engine.recorder import Recorder
from dltui.model.events import Event
from dltui.model.histogram import Histogram
from dltui.session.state import Trial

_AS_THEY_COME = ("progress", "described", "flow", "first_sample", "order", "epochs")
_SLOWEST_PER_TICK = 4
_NAMED_PER_TRIAL = 200
_LONGEST_ERROR, _LONGEST_INDEX = 500, 80
_ENVELOPE = ("type", "channel", "at")


class Feed:
    """Workers' records are merged once a tick, so the log does not grow with their number."""

    def __init__(self, recorder: Recorder, trial: Trial, on_record: Callable[[Event], None]) -> None:
        self.recorder = recorder
        self.trial = trial
        self.workers: dict[int, Event] = {}
        """The latest word of each worker, by its pid."""
        self.consumer: asyncio.StreamWriter | None = None
        """The consumer's connection. It makes a new one if the job closes its descriptors."""
        self.batch_cost: BatchCost | None = None
        """The most that was seen, in the warm-up too."""
        self._on_record = on_record
        self._pending: list[Event] = []
        self._counts_from = self._counts_until = math.inf
        self._hazards = Hazards()
        self._named: set[tuple[Any, ...]] = set()

    def record(self, kind: str, /, t: float | None = None, **fields: Any) -> None:
        self.recorder.record(kind, t, trial=self.trial.id, **fields)

    def take(self, record: Event) -> None:
        recorder, kind = self.recorder, record["type"]
        t = recorder.seconds(record["at"])
        fields = {name: value for name, value in record.items() if name not in _ENVELOPE}
        if kind == "calls":
            kept = recorder.keep_calls(self.trial.id, record["warmup"], record["kept"])
            since, until = recorder.seconds(record["since"]), recorder.seconds(fields.pop("until"))
            self.record(kind, until, **fields | {"kept": kept, "since": since})
        elif kind in ("work", "samples", "failures"):
            self._pending.append(record)
            self._note_batch_cost(record.get("counts", {}))
        elif kind == "queues":
            self.record(kind, t, **fields, warmup=not self._counts(record["at"]))
        elif kind == "timeline":
            recorder.keep_slices(self.trial.id, record["slices"])
        elif kind in ("fingerprints", "generators"):
            if (hazard := self._hazards.take(record)) and hazard[0] not in self.trial.hazards:
                self.record("hazard", t, cause=hazard[0], facts=hazard[1])
        elif kind == "worker":
            self.workers[record["pid"]] = record
        elif kind == "measuring":
            self._counts_from = record["at"]
            self.record(kind, t)
        elif kind == "end":
            self._counts_until = record["at"]
        elif kind == "waiting":
            self.record(
                kind, t, since=record.get("since") and recorder.seconds(record["since"]), stacks=record["stacks"]
            )
        elif kind in _AS_THEY_COME:
            recorder.redact.learn(fields.get("knobs", {}))
            self.record(kind, t, **fields)
        self._on_record(record)

    def flush(self) -> None:
        pending, self._pending = self._pending, []
        # A slice that began in the warm-up is left out whole.
        counted = [record for record in pending if "since" in record and self._counts(record["since"])]
        if counted:
            self.record("work", **self._merged(counted))
        failures = [each for record in pending if record["type"] == "failures" for each in record["failures"]]
        if failures:
            self._record_failures(failures)

    def _shortened(self, value: Any, length: int) -> Any:
        """Secrets are hidden first: one that was cut in two could not be recognised."""
        return self.recorder.redact(value)[:length] if isinstance(value, str) else value

    def _note_batch_cost(self, counts: dict[str, float]) -> None:
        if batches := counts.get("handoff.batches"):
            known = self.batch_cost or BatchCost()
            self.batch_cost = BatchCost(
                max(known.bytes, counts["handoff.bytes"] / batches),
                max(known.descriptors, counts.get("handoff.descriptors", 0) / batches),
            )

    def _counts(self, at: int) -> bool:
        return self._counts_from <= at < self._counts_until

    def _record_failures(self, failures: list[Event]) -> None:
        counted = Counter(failure["stage"] for failure in failures if self._counts(failure["at"]))
        named = []
        for failure in failures:
            identity = (failure["error"], str(failure["index"]), failure["path"])
            if failure["error"] and identity not in self._named and len(self._named) < _NAMED_PER_TRIAL:
                self._named.add(identity)
                shortened = {"error": self._shortened(failure["error"], _LONGEST_ERROR)}
                shortened["index"] = self._shortened(failure["index"], _LONGEST_INDEX)
                named.append({"stage": failure["stage"], **shortened, "path": failure["path"]})
        if counted or named:
            self.record("failures", counted=dict(counted), named=named)

    def _merged(self, records: list[Event]) -> Event:
        stages: dict[str, list[Any]] = {}
        counts: Counter[str] = Counter()
        lines: Counter[str] = Counter()
        sample_times, slowest = Histogram(), []
        for record in records:
            if record["type"] == "samples":
                sample_times.merge(Histogram.unpack(record["times"]))
                slowest += record["slowest"]
                continue
            counts.update(record["counts"])
            lines.update(record.get("lines", {}))
            for name, calls, wall_ns, cpu_ns, times in record["stages"]:
                stage = stages.setdefault(name, [name, 0, 0, None, Histogram()])
                stage[1] += calls
                stage[2] += wall_ns
                stage[3] = stage[3] if cpu_ns is None else (stage[3] or 0) + cpu_ns
                stage[4].merge(Histogram.unpack(times))
        merged: Event = {"stages": [[*stage[:4], stage[4].pack()] for stage in stages.values()]}
        merged |= {name: dict(amounts) for name, amounts in (("counts", counts), ("lines", lines)) if amounts}
        if sample_times.count:
            worst = heapq.nlargest(_SLOWEST_PER_TICK, slowest, key=lambda sample: sample[0])
            merged["sample_times"] = sample_times.pack()
            merged["slowest"] = [[ns, self._shortened(index, _LONGEST_INDEX), path] for ns, _, index, path in worst]
        return merged
