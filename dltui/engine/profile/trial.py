"""Running one trial of a profile to its end, even if its process crashes or hangs."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import signal
from collections.abc import Mapping

from dltui.engine.futures import first_of, settle
from dltui.engine.profile.fork_client import ForkClient
from dltui.engine.profile.limits import MemoryLimit, StallLimit
from dltui.engine.recording.ingest import TrialIngest
from dltui.engine.server import Engine
from dltui.engine.system.sampler import TreeUsage
from dltui.frameworks.discovery import plug_ins_for_job
from dltui.model.errors import UsageError
from dltui.model.plan import Limits
from dltui.protocol.commands import TrialSpec
from dltui.protocol.errors import ErrorCode
from dltui.protocol.events import End
from dltui.protocol.guarding import TOO_LARGE_TO_COPY, Ending
from dltui.protocol.records import Record
from dltui.session.state import Trial
from dltui.sources.command import KIND as COMMAND
from dltui.sources.resolving import Source
from dltui.trial.process_group import STOP_SIGNAL, end_group, remove_shared_files

_STOP_PATIENCE_S, _IMPORT_PATIENCE_S = 1.0, 20
_COMMANDS_PATIENCE_S = 6  # one that is killed has to be run again from its start
_EXIT_PATIENCE_S, _HURRIED_EXIT_PATIENCE_S = 2.0, 0.15
# A loader that writes files may finish its batch. After 5 s torch would end its workers, unknown to the guard.
_WRITERS_PATIENCE_S = 4.5
# torch reports these in words alone, often from a worker that has since died. They only add an explanation.
_CAUSES = {
    "/dev/shm is too small for these batches: lower workers, prefetch or batch_size, or enlarge it": (
        "shared memory",
        "(shm)",
        "unable to write to file </torch_",
    ),
    "the limit on open files was reached: raise it with ulimit -n, or lower workers or prefetch": (
        "Too many open files",
    ),
    "dltui guards an existing file that is opened for writing: open it to read, or name it with --allow-writes": (
        TOO_LARGE_TO_COPY,
        "attempt to write a readonly database",  # SQLite notices that it was given a copy.
    ),
}
_STOPPED: End = {"type": "end", "status": "stopped"}


def _failed(error: str) -> End:
    return {"type": "end", "status": "failed", "error": error}


def _stopped_by_guard(ending: Ending) -> End:
    return {**_failed(ending["reason"]), "code": "no_loader", "refused": ending.get("never_started", False)}


class TrialRun:
    def __init__(
        self,
        engine: Engine,
        forks: ForkClient,
        source: Source,
        given: Mapping[str, object],
        limits: Limits,
        begins_tuning: bool = False,
    ) -> None:
        self._engine = engine
        self._forks = forks
        self._has_end = not limits.open_ended
        self._source = source
        engine.recorder.redact.learn(given)
        known = {knob.name: knob.parse(given.get(knob.name, knob.default)) for knob in source.knobs}
        packed = [knob.pack() for knob in source.knobs]
        self.trial = engine.recorder.begin_trial(
            {
                "type": "trial",
                "source": source.text,
                "portable": source.portable,
                "kind": source.kind.name,
                "given": dict(given),
                "declared": packed,
                "knobs": {**given, **known},
            }
        )
        self.error_code: ErrorCode | None = None
        self.started_at: float | None = None
        """When its process was there, with its libraries."""
        self._spec: TrialSpec = {
            "reporter": str(self.trial.id),
            "address": engine.probe_address,
            "body": source.kind.body,
            "location": source.location,
            "settings": dict(given),
            "knobs": packed,
            "limits": limits.pack(),
            "scratch": str(engine.runtime / f"t{self.trial.id}"),
            "cache": str(engine.runtime / "cache"),
            "plug_ins": plug_ins_for_job(),
            "begins_tuning": begins_tuning,
        }
        self._ingest = TrialIngest(engine.recorder, self.trial, self._on_record)
        self._usage: TreeUsage | None = None
        loop = asyncio.get_running_loop()
        self.built: asyncio.Future[None] = loop.create_future()
        """The source has accepted the settings."""
        self._stopping: asyncio.Future[str | None] = loop.create_future()
        self._outcome: asyncio.Future[End] = loop.create_future()
        self.finished = asyncio.ensure_future(self._run())

    def stop(self, error: str | None = None) -> None:
        settle(self._stopping, error)

    def _on_record(self, record: Record) -> None:
        if record["type"] == "described" and "detail" in record:
            settle(self.built)
        elif record["type"] == "measuring" and self._usage:
            self._engine.sampler.refresh()
            self._usage.read(counted=False)
            self._engine.hurry()
        elif record["type"] == "end":
            settle(self._outcome, record)

    async def _run(self) -> Trial:
        engine = self._engine
        engine.ingests[self._spec["reporter"]] = self._ingest
        engine.output.tail = []
        engine.hurry()
        try:
            for folder in (self._spec["scratch"], self._spec["cache"]):
                os.makedirs(folder, mode=0o700, exist_ok=True)
            outcome = await self._supervise()
        except (UsageError, OSError) as error:
            outcome = _failed(str(error))
            outcome["refused"] = isinstance(error, UsageError)
        if self._usage:
            engine.sampler.trees.remove(self._usage)
        self._forks.read_output()
        engine.output.flush(final=True)
        self._ingest.flush()
        del engine.ingests[self._spec["reporter"]]
        self._ingest.record(self._explained(outcome))
        engine.flush()
        await asyncio.to_thread(shutil.rmtree, self._spec["scratch"], ignore_errors=True)
        return self.trial

    async def _supervise(self) -> End:
        forks = self._forks
        forks.prepare_for(self._source)
        is_command = self.trial.kind == COMMAND.name
        if forks.process is None and not forks.is_caller:
            text = "Running the command up to its training loader" if is_command else "Importing libraries"
            self._ingest.record({"type": "progress", "text": text})
        answer = asyncio.ensure_future(forks.start_trial(self._source, self._spec))
        await first_of(answer, self._stopping)
        if not answer.done() and self._stopping.result() is None:
            # Ending the server now would waste the imports that it has done.
            await first_of(answer, forks.unwanted, timeout=None if is_command else _IMPORT_PATIENCE_S)
        if not answer.done() or (pid := answer.result()) is None:
            answer.cancel()
            if self._stopping.done():
                forks.close()
                return _STOPPED
            ending = await forks.ending()
            if is_command:
                return self._no_loader(ending)
            return self._crash(ending)
        self.started_at = self._engine.recorder.now()
        self._ingest.record({"type": "progress", "text": "Building the source"})
        self._usage = self._engine.sampler.watch(pid)
        self._usage.ingests.append(self._ingest)
        exited = asyncio.ensure_future(forks.exit_status())
        try:
            return await self._watch(pid, self._usage, exited)
        finally:
            await self._release(pid, exited)

    async def _watch(self, pid: int, usage: TreeUsage, exited: asyncio.Future[int | None]) -> End:
        memory_limit = MemoryLimit(self._engine.machine, usage, self._forks.options.get("max_memory"))
        stall_limit = StallLimit(self.trial, usage, self._forks.options.get("timeout"))
        while not (self._outcome.done() or exited.done() or self._stopping.done()):
            await first_of(self._outcome, exited, self._stopping, timeout=memory_limit.pause_s)
            if not self._forks.is_caller and (danger := memory_limit.check()):
                self._forks.guard.end_group(pid)
                self._signal(-pid, signal.SIGKILL)
                return _failed(danger)
            if (
                self._has_end
                and not self._forks.is_caller
                and (stall := stall_limit.check(self._engine.recorder.now()))
            ):
                self.stop(stall)
            if self._engine.recorder.problem:
                self.stop(self._engine.recorder.problem)
        if not (self._outcome.done() or exited.done()):
            self._signal(pid, STOP_SIGNAL)
            await first_of(self._outcome, exited, timeout=await self._patience(_STOP_PATIENCE_S))
        if not self._outcome.done():  # its last record may still be on its way
            await first_of(self._outcome, timeout=0.1)
        if not exited.done():
            self._engine.sampler.refresh()
            if self.trial.measuring_since is not None and not (self._stopping.done() and self.trial.memory_peak):
                await usage.sweep_memory()
            usage.read(counted=self._outcome.done())
        if self._stopping.done() and (reason := self._stopping.result()):
            return _failed(reason)
        if self._outcome.done():
            return self._outcome.result()
        if self._stopping.done():
            return _STOPPED
        status = exited.result()
        if status is None:
            return self._crash(await self._forks.ending())
        return self._crash({"status": status})

    async def _patience(self, usual_s: float) -> float:
        if await asyncio.to_thread(self._forks.guard.has_written):
            return _WRITERS_PATIENCE_S
        return usual_s

    def _exit_patience_s(self) -> float:
        if self._forks.is_command:
            return _COMMANDS_PATIENCE_S
        if self._stopping.done():
            return _HURRIED_EXIT_PATIENCE_S
        return _EXIT_PATIENCE_S

    def _last_words(self) -> str:
        """The last line of output, to go after an error."""
        if not self._engine.output.tail:
            return ""
        return f": {self._engine.output.tail[-1]}"

    async def _release(self, pid: int, exited: asyncio.Future[int | None]) -> None:
        if self._forks.is_caller:
            self._forks.send({"released": True})
            await exited
            return
        pids = [pid, *self._ingest.workers]
        if not exited.done():
            patience_s = await self._patience(self._exit_patience_s())
            self._signal(pid, STOP_SIGNAL)
            await first_of(exited, timeout=patience_s)
        if (not exited.done() or exited.result() is None) and not self._forks.is_command:
            await asyncio.to_thread(end_group, pid, self._forks.guard)
            await first_of(exited, timeout=_EXIT_PATIENCE_S)
        if not exited.done() or exited.result() is None:  # stuck in the kernel, or the fork server itself was killed
            exited.cancel()
            self._forks.close()
        if self._usage:
            pids += self._usage.ended_pids()
        remove_shared_files(pids)

    def _signal(self, pid: int, number: int) -> None:
        if not self._forks.is_caller:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def _no_loader(self, ending: Ending) -> End:
        if "reason" in ending:
            return _stopped_by_guard(ending)
        status = ending.get("status")
        self._engine.output.flush(final=True)
        error = f"the command ended with status {status} before it iterated a training loader"
        if status:
            error += self._last_words()
        if status == 0:
            error += "; --loader names another, and FILE.py:FUNCTION measures a function that returns batches"
        return {**_failed(error), "code": "no_loader"}

    def _crash(self, ending: Ending) -> End:
        if "reason" in ending:
            return _stopped_by_guard(ending)
        status = ending.get("status")
        self._forks.read_output()
        self._engine.output.flush(final=True)
        if status is not None and status < 0:
            name = {number.value: number.name for number in signal.Signals}.get(-status, f"signal {-status}")
            error = f"the workload was killed by {name}"
            if name == "SIGKILL":
                error += ", which is also how the kernel ends a process for want of memory"
            return _failed(error)
        return _failed(f"the workload's process ended with status {status}{self._last_words()}")

    def _explained(self, outcome: End) -> End:
        """The outcome as it is logged, with the likely cause of an error put first."""
        trial, totals = self.trial, self.trial.totals()
        self.error_code = outcome.get("code")
        if trial.failures and not totals.samples and not outcome.get("refused"):
            every = totals.failures and outcome["status"] == "done"
            if every or self.error_code == "nothing_loaded":
                return _failed(f"every sample failed; the first: {trial.failures[0]}")
        if self.error_code != "needs_download":  # no reader of the log needs the other codes
            outcome.pop("code", None)
        if error := outcome.get("error"):
            said = " ".join([error, *self._engine.output.tail])
            cause = next((cause for cause, signs in _CAUSES.items() if any(sign in said for sign in signs)), None)
            if cause:
                outcome["error"] = f"{cause} ({error})"
        return outcome
