"""A session that watches a user's command. The engine is not its parent, and never signals it."""

from __future__ import annotations

import asyncio
import signal
from dataclasses import dataclass
from pathlib import Path

from dltui.engine.core import Engine
from dltui.engine.feed import Feed
from dltui.engine.job_process import JobProcess
from dltui.engine.output import OutputFollower
from dltui.engine.trials import first_of, settle
from dltui.model.events import Event
from dltui.session.store import output_file
from dltui.workloads.loader_knobs import LIVE_KNOBS

_LAST_WORDS_S = 0.15
_GONE_FOR_S = 2
_SIGNALS_THAT_STOP = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP, 130, 143)


@dataclass
class Watched:
    feed: Feed
    pid: int
    gone_since: float | None = None
    answer: asyncio.Future[Event] | None = None


class Job:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.loaders: dict[str, Watched] = {}
        self._log = Path(engine.order["log"])
        self._process: JobProcess | None = None
        self._output = OutputFollower(output_file(self._log), engine.output, engine.recorder)
        self._gone_since: float | None = None
        self._status: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        engine.on_stray = self._take
        engine.on_tick += [self._output.read, self._notice_exits, self._notice_end]

    def _take(self, record: Event, probe: asyncio.StreamWriter) -> None:
        if record["type"] == "loader":
            self._begin(record, probe)
        elif record["type"] == "job":
            self._process = JobProcess(**record["process"])
        elif record["type"] == "exit":
            settle(self._status, record["status"])

    def _begin(self, record: Event, probe: asyncio.StreamWriter) -> None:
        engine, channel, pid = self.engine, record["channel"], record["pid"]
        earlier = self.loaders.get(channel)
        if earlier:
            self._end(channel, "done")
        trial = engine.recorder.begin_trial(
            source=record["source"],
            kind=record["kind"],
            rank=record["rank"],
            loader=record["name"],
            knobs=record["knobs"],
            declared=[knob.pack() for knob in LIVE_KNOBS if knob.name in record["knobs"]],
            cores=record["cores"] and min(record["cores"], engine.machine.cgroup.quota or record["cores"]),
        )
        feed = engine.feeds[channel] = Feed(engine.recorder, trial, lambda later: self._on_record(channel, later))
        feed.record("described", detail="")
        feed.consumer, feed.batch_cost = probe, earlier.feed.batch_cost if earlier else None
        self.loaders[channel] = Watched(feed, pid, answer=earlier.answer if earlier else None)
        meter = next((meter for meter in engine.sampler.meters if meter.root == pid), None) or engine.sampler.watch(pid)
        meter.feeds = [*(each for each in meter.feeds if not each.trial.is_over), feed]

    def _on_record(self, channel: str, record: Event) -> None:
        watched = self.loaders[channel]
        if record["type"] == "answer" and watched.answer:
            settle(watched.answer, record)
        elif record["type"] == "measuring":
            for meter in self.engine.sampler.meters:
                if meter.root == watched.pid:
                    self.engine.sampler.table.refresh()
                    meter.sweep_memory()

    def _end(self, channel: str, status: str, error: str | None = None) -> None:
        feed = self.loaders.pop(channel).feed
        feed.flush()
        feed.record("end", status=status, error=error)
        del self.engine.feeds[channel]

    def _notice_exits(self) -> None:
        """A process that ends is given a moment: if the whole command ends with it, its status says how."""
        sampler, now = self.engine.sampler, self.engine.recorder.now()
        sampler.meters[:] = [meter for meter in sampler.meters if sampler.table.get(meter.root)]
        for channel, watched in tuple(self.loaders.items()):
            if sampler.table.get(watched.pid) is None:
                watched.gone_since = watched.gone_since or now
                if now - watched.gone_since > _GONE_FOR_S:
                    self._end(channel, "done")

    def _notice_end(self) -> None:
        """For when the command's parent has been killed or stopped, and does not report its end."""
        process = self._process = self._process or JobProcess.recorded(self._log)
        if process.is_running() if process else self.engine.viewers:
            self._gone_since = None
            return
        now, status = self.engine.recorder.now(), process.uncollected_status() if process else None
        self._gone_since = self._gone_since or now
        if status is not None or now - self._gone_since > _GONE_FOR_S:
            settle(self._status, status)

    async def run(self) -> Event:
        """Returns what the session closes with."""
        await first_of(self._status)
        await asyncio.sleep(_LAST_WORDS_S)
        self.engine.guarded(lambda: self._output.read(to_the_end=True))
        status = self._status.result()
        outcome = "done" if status == 0 else "stopped" if status is None or status in _SIGNALS_THAT_STOP else "failed"
        for channel in tuple(self.loaders):
            self._end(channel, outcome, f"the command ended with status {status}" if outcome == "failed" else None)
        return {"exit_status": status}
