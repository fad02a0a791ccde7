"""The loaders that a job's probes report, each as a trial."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field, replace

from dltui.engine.job.ledger import ChangeLedger
from dltui.engine.recording.ingest import TrialIngest
from dltui.engine.recording.pauses import PauseFinder, ProcessLoop
from dltui.engine.server import Engine
from dltui.model.loader_names import VALIDATION, LoaderName
from dltui.protocol.events import Ending
from dltui.protocol.records import Envelope, GpuChoice, Loader, Record
from dltui.workloads.dataloader_knobs import live_knobs

GONE_FOR_S = 2
_SANITY_CALLS, _SANITY_S = 8, 45  # past either, it is an evaluation or it hangs
_KEPT_IF_EARLY = ("setup", "hazard", "labels", "rewrite", "failures", "unprobed")
_MOST_EARLY = 10_000


@dataclass
class Watched:
    ingest: TrialIngest
    pid: int
    loop: ProcessLoop
    gone_since: float | None = None
    changes: ChangeLedger = field(default_factory=ChangeLedger)
    unprobed: frozenset[int] = frozenset()
    """Its workers that are older than the probe."""


@dataclass
class _Held:
    record: Loader
    probe: asyncio.StreamWriter
    since: float
    calls: int = 0
    envelopes: list[Envelope] = field(default_factory=list)


class Job:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.loaders: dict[str, Watched] = {}
        self._early: list[Envelope] = []
        """What came before its loader was announced, as workers may be at work while `iter()` still runs."""
        self._held: dict[str, _Held] = {}
        engine.on_other_record = self._take
        engine.on_tick += [self._notice_exits, self._release_overdue]

    def named(self, name: str) -> list[Watched]:
        """That loader on each rank that still runs."""
        return [each for each in self.loaders.values() if each.ingest.trial.loader == name and not each.gone_since]

    def _take(self, envelope: Envelope, probe: asyncio.StreamWriter) -> None:
        record = envelope["record"]
        if record["type"] == "loader":
            self._announce(envelope["reporter"], record, probe)
        elif held := self._held.get(envelope["reporter"]):
            held.envelopes.append(envelope)
            if record["type"] == "calls":
                held.calls += sum(record["latency"][-1])
            if held.calls > _SANITY_CALLS or record["type"] in ("failures", "end"):
                self._release(envelope["reporter"])
        elif record["type"] in _KEPT_IF_EARLY and len(self._early) < _MOST_EARLY:
            self._early.append(envelope)

    def _announce(self, reporter: str, record: Loader, probe: asyncio.StreamWriter) -> None:
        """A framework tries a few validation batches before it trains. Their trial comes after the training's."""
        pid, node = record["pid"], self.engine.recorder.node
        if reporter in self._held:
            self._release(reporter)
        is_first = node.attached is None and all(each.pid != pid for each in self.loaders.values())
        name = LoaderName.parse(record["name"])
        if is_first and name.label == VALIDATION and name.details:
            self._held[reporter] = _Held(record, probe, self.engine.recorder.now())
            return
        self._begin(reporter, record, probe)
        for other in [other for other, held in self._held.items() if held.record["pid"] == pid]:
            self._release(other)

    def _release(self, reporter: str) -> None:
        held = self._held.pop(reporter)
        self._begin(reporter, held.record, held.probe)
        for envelope in held.envelopes:
            self.engine.ingests[reporter].take(envelope["record"], envelope["at"])

    def _release_overdue(self) -> None:
        now = self.engine.recorder.now()
        for reporter in [reporter for reporter, held in self._held.items() if now - held.since > _SANITY_S]:
            self._release(reporter)

    def _begin(self, reporter: str, record: Loader, probe: asyncio.StreamWriter) -> None:
        engine, pid = self.engine, record["pid"]
        earlier = self.loaders.get(reporter)
        if earlier:
            self._end(reporter, "done")
        trial = engine.recorder.begin_trial(
            {
                "type": "trial",
                "source": record["source"],
                "kind": record["kind"],
                "rank": record["rank"],
                "pid": pid,
                "loader": record["name"],
                "knobs": record["knobs"],
                "declared": [knob.pack() for knob in live_knobs(record["knobs"])],
                "promise": record["promise"],
                "cores": record["cores"] and min(record["cores"], engine.machine.cgroup.quota or record["cores"]),
            }
        )
        ingest = engine.ingests[reporter] = TrialIngest(
            engine.recorder, trial, lambda later: self._on_record(reporter, later)
        )
        ingest.record({"type": "described", "detail": ""})
        ingest.consumer = probe
        if earlier:
            ingest.batch_cost = earlier.ingest.batch_cost
            self.loaders[reporter] = replace(earlier, ingest=ingest)
        else:
            loop = next((each.loop for each in self.loaders.values() if each.pid == pid), ProcessLoop())
            self.loaders[reporter] = Watched(ingest, pid, loop)
        ingest.pauses = PauseFinder(self.loaders[reporter].loop, record["name"], engine.recorder.seconds)
        self.loaders[reporter].changes.note_settings(record)
        self.sample_usage(ingest, pid, record["gpus"])
        if earlier:
            known = earlier.ingest.trial
            lines = {"sites": known.sites, "code": known.code, "paths": known.paths}
            ingest.record_setup({"type": "setup", "traits": known.traits, **lines})  # type: ignore[typeddict-item]
        for envelope in [each for each in self._early if each["reporter"] == reporter]:
            self._early.remove(envelope)
            ingest.take(envelope["record"], envelope["at"])

    def sample_usage(self, ingest: TrialIngest, pid: int, gpus: GpuChoice) -> None:
        sampler = self.engine.sampler
        usage = next((usage for usage in sampler.trees if usage.root == pid), None) or sampler.watch(pid)
        usage.ingests = [*(each for each in usage.ingests if not each.trial.is_over), ingest]
        usage.gpus = sampler.gpus.of_process(pid, gpus)

    def _on_record(self, reporter: str, record: Record) -> None:
        watched = self.loaders[reporter]
        if record["type"] == "answer":
            watched.changes.note_answer(record)
        elif record["type"] == "end":
            watched.changes.abandon()
            self._end(reporter, "done")
        elif record["type"] == "unprobed":
            watched.unprobed = frozenset(record["workers"])
        elif record["type"] == "measuring":
            for usage in self.engine.sampler.trees:
                if usage.root == watched.pid:
                    self.engine.sampler.table.refresh()
                    usage.sweep_memory()

    def _end(self, reporter: str, status: Ending, error: str | None = None) -> None:
        ingest = self.loaders.pop(reporter).ingest
        ingest.flush()
        ingest.record({"type": "end", "status": status, "error": error})
        del self.engine.ingests[reporter]

    def _notice_exits(self) -> None:
        """A process's trials end a moment after it does. If the whole command ends meanwhile, its status counts."""
        sampler, now = self.engine.sampler, self.engine.recorder.now()
        sampler.trees[:] = [usage for usage in sampler.trees if sampler.table.get(usage.root)]
        for reporter, watched in tuple(self.loaders.items()):
            if sampler.table.get(watched.pid) is None:
                watched.gone_since = watched.gone_since or now
                watched.changes.abandon()
                if now - watched.gone_since > GONE_FOR_S:
                    self._end(reporter, "done")

    def end_all(self, status: Ending, error: str | None = None) -> None:
        for reporter in tuple(self._held):
            self._release(reporter)
        for reporter in tuple(self.loaders):
            self._end(reporter, status, error)
