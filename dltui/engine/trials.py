"""Seeing one trial of a profile through, whatever its process does."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import signal
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from dltui.engine.core import Engine
from dltui.engine.feed import Feed
from dltui.engine.guard import MemoryGuard, StallGuard
from dltui.engine.hosting import Host
from dltui.engine.usage import UsageMeter
from dltui.model.errors import UsageError
from dltui.model.events import Event
from dltui.model.plan import Limits
from dltui.session.state import Trial
from dltui.workloads.ending import STOP_SIGNAL, end_group, remove_shared_files
from dltui.workloads.sources import Source

_GUARD_EVERY_S = 0.2
_STOP_PATIENCE_S = 1.0
_EXIT_PATIENCE_S, _HURRIED_EXIT_PATIENCE_S = 2.0, 0.15
_CAUSES = {
    "shared memory": "/dev/shm is too small for these batches: lower workers, prefetch or batch_size, or enlarge it",
    "Too many open files": "the limit on open files was reached: raise it with ulimit -n, or lower workers or prefetch",
}


async def first_of(*awaitables: asyncio.Future[Any], timeout: float | None = None) -> None:
    await asyncio.wait(awaitables, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)


def settle(future: asyncio.Future[Any], result: object = None) -> None:
    if not future.done():
        future.set_result(result)


class TrialRun:
    def __init__(self, engine: Engine, host: Host, source: Source, given: Mapping[str, object], limits: Limits) -> None:
        self._engine, self._host, self._has_end = engine, host, not limits.open_ended
        engine.recorder.redact.learn(given)
        known = {knob.name: knob.parse(given.get(knob.name, knob.default)) for knob in source.knobs}
        packed = [knob.pack() for knob in source.knobs]
        self.trial = engine.recorder.begin_trial(
            source=source.text,
            portable=source.portable,
            kind=source.kind.name,
            given=dict(given),
            declared=packed,
            knobs={**given, **known},
        )
        self._order: Event = {
            "channel": str(self.trial.id),
            "address": engine.probe_address,
            "body": source.kind.body,
            "location": source.location,
            "settings": dict(given),
            "knobs": packed,
            "limits": asdict(limits),
            "scratch": str(engine.runtime / f"t{self.trial.id}"),
            "cache": str(engine.runtime / "cache"),
        }
        self._feed = Feed(engine.recorder, self.trial, self._on_record)
        self._meter: UsageMeter | None = None
        loop = asyncio.get_running_loop()
        self.built: asyncio.Future[None] = loop.create_future()
        """The source has accepted the settings."""
        self._stopping: asyncio.Future[str | None] = loop.create_future()
        self._outcome: asyncio.Future[Event] = loop.create_future()
        self.finished = asyncio.ensure_future(self._run())

    def stop(self, error: str | None = None) -> None:
        settle(self._stopping, error)

    def _on_record(self, record: Event) -> None:
        if record["type"] == "described" and "detail" in record:
            settle(self.built)
        elif record["type"] == "measuring" and self._meter:
            self._engine.sampler.refresh()
            self._meter.read(counted=False)
            self._engine.hurry()
        elif record["type"] == "end":
            settle(self._outcome, record)

    async def _run(self) -> Trial:
        engine = self._engine
        engine.feeds[self._order["channel"]] = self._feed
        engine.output.tail = []
        engine.hurry()
        try:
            for folder in (self._order["scratch"], self._order["cache"]):
                os.makedirs(folder, mode=0o700, exist_ok=True)
            outcome = await self._supervise()
        except (UsageError, OSError) as error:
            outcome = {"status": "failed", "error": str(error), "refused": isinstance(error, UsageError)}
        if self._meter:
            engine.sampler.meters.remove(self._meter)
        self._host.read_output()
        engine.output.flush(final=True)
        self._feed.flush()
        del engine.feeds[self._order["channel"]]
        self._feed.record("end", **self._explained(outcome))
        engine.flush()
        await asyncio.to_thread(shutil.rmtree, self._order["scratch"], ignore_errors=True)
        return self.trial

    async def _supervise(self) -> Event:
        host = self._host
        if host.process is None and not host.is_caller:
            self._feed.record("progress", text="Importing libraries")
        await host.send(self._order)
        answer = asyncio.ensure_future(host.receive())
        await first_of(answer, self._stopping)
        if not answer.done() and self._stopping.result() is None:
            await first_of(answer, host.unwanted, timeout=20)  # the next trial would only have to import it all again
        if not answer.done() or (started := answer.result()) is None:
            answer.cancel()
            status = host.close()
            return {"status": "stopped"} if self._stopping.done() else self._crash(status)
        self._feed.record("progress", text="Building the source")
        pid = started["pid"]
        self._meter = self._engine.sampler.watch(pid, sharing=host.process.pid if host.process else None)
        self._meter.feeds.append(self._feed)
        exited = asyncio.ensure_future(host.receive())
        try:
            return await self._watch(pid, self._meter, exited)
        finally:
            await self._release(pid, exited)

    async def _watch(self, pid: int, meter: UsageMeter, exited: asyncio.Future[Event | None]) -> Event:
        guard = MemoryGuard(self._engine.machine, meter, self._engine.order.get("max_memory"))
        stalls = StallGuard(self.trial, meter, self._engine.order.get("timeout"))
        while not (self._outcome.done() or exited.done() or self._stopping.done()):
            await first_of(self._outcome, exited, self._stopping, timeout=_GUARD_EVERY_S)
            if not self._host.is_caller and (danger := guard.check()):
                self._signal(-pid, signal.SIGKILL)
                return {"status": "failed", "error": danger}
            if self._has_end and not self._host.is_caller and (stall := stalls.check(self._engine.recorder.now())):
                self.stop(stall)
            if self._engine.recorder.problem:
                self.stop(self._engine.recorder.problem)
        if not (self._outcome.done() or exited.done()):
            self._signal(pid, STOP_SIGNAL)
        if not self._outcome.done():  # a last word may still be on its way
            await first_of(self._outcome, timeout=0.1 if exited.done() else _STOP_PATIENCE_S)
        if not exited.done():
            self._engine.sampler.refresh()
            if self.trial.measuring_since is not None and not (self._stopping.done() and self.trial.memory_peak):
                await meter.sweep_memory()
            meter.read(counted=self._outcome.done())
        if self._stopping.done() and self._stopping.result():
            return {"status": "failed", "error": self._stopping.result()}
        if self._outcome.done():
            return {name: self._outcome.result().get(name) for name in ("status", "error", "refused", "traceback")}
        if self._stopping.done():
            return {"status": "stopped"}
        reply = exited.result()
        return self._crash(reply["status"] if reply else self._host.close())

    async def _release(self, pid: int, exited: asyncio.Future[Event | None]) -> None:
        if self._host.is_caller:
            await self._host.send({"released": True})
            await exited
            return
        pids = [pid, *self._feed.workers]
        if not exited.done():
            self._signal(pid, STOP_SIGNAL)
            await first_of(exited, timeout=_HURRIED_EXIT_PATIENCE_S if self._stopping.done() else _EXIT_PATIENCE_S)
        if not exited.done() or exited.result() is None:
            await asyncio.to_thread(end_group, pid)
            await first_of(exited, timeout=_EXIT_PATIENCE_S)
        if not exited.done() or exited.result() is None:  # stuck in the kernel, or the host itself was killed
            exited.cancel()
            self._host.close()
        remove_shared_files(pids)

    def _signal(self, pid: int, number: int) -> None:
        if not self._host.is_caller:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def _crash(self, status: int | None) -> Event:
        self._host.read_output()
        self._engine.output.flush(final=True)
        if status is not None and status < 0:
            name = {number.value: number.name for number in signal.Signals}.get(-status, f"signal {-status}")
            hint = ", which is also how the kernel ends a process for want of memory" * (name == "SIGKILL")
            return {"status": "failed", "error": f"the workload was killed by {name}{hint}"}
        last_words = "".join(f": {line}" for line in self._engine.output.tail[-1:])
        return {"status": "failed", "error": f"the workload's process ended with status {status}{last_words}"}

    def _explained(self, outcome: Event) -> Event:
        outcome = {name: value for name, value in outcome.items() if value is not None}
        trial, totals = self.trial, self.trial.totals()
        if trial.failures and not totals.samples and not outcome.get("refused"):
            every = totals.failures and outcome["status"] == "done"
            if every or outcome.get("error") in ("every sample failed", "the source gave no items"):
                return {"status": "failed", "error": f"every sample failed; the first: {trial.failures[0]}"}
        if "error" in outcome:
            said = " ".join([outcome["error"], *self._engine.output.tail]).replace("(shm)", "shared memory")
            said = said.replace("unable to write to file </torch_", "shared memory")
            causes = [cause for sign, cause in _CAUSES.items() if sign in said]
            outcome["error"] = f"{causes[0]} ({outcome['error']})" if causes else outcome["error"]
        return outcome
