"""A job that `dltui run` has started: its output and its end. The engine is not its parent, and never signals it."""

from __future__ import annotations

import asyncio
import signal

from dltui.engine.futures import first_of, settle
from dltui.engine.job.relayed_output import RelayedOutput
from dltui.engine.job.watch import GONE_FOR_S, Job
from dltui.engine.server import Engine
from dltui.engine.system.job_process import STARTED_JOB, JobProcess
from dltui.model.waiting import in_thread
from dltui.protocol.records import Envelope

_LAST_RECORDS_S = 0.15
_SIGNALS_THAT_STOP = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP, 130, 143)


class StartedJob(Job):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._process: JobProcess | None = None
        self._output = RelayedOutput(engine)
        self._gone_since: float | None = None
        self._is_time_up = False
        self._status: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        engine.on_tick.append(self._notice_end)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def _take(self, envelope: Envelope, probe: asyncio.StreamWriter) -> None:
        record = envelope["record"]
        if record["type"] == "job":
            self._note(JobProcess(**record["process"]))
        elif record["type"] == "exit":
            settle(self._status, record["status"])
        elif record["type"] == "time_is_up":
            self._is_time_up = True
            self.end_all("stopped")
        elif not self._is_time_up:
            super()._take(envelope, probe)

    def _note(self, process: JobProcess | None) -> None:
        """In the session too, so that it can be found and stopped if it outlives this engine."""
        if process and not self._process:
            self._process = process
            in_thread(lambda: process.record(self.engine.log))

    def _notice_end(self) -> None:
        """For when the command's parent has been killed or stopped, and does not report its end."""
        self._note(self._process or JobProcess.read(self.engine.runtime / STARTED_JOB))
        if self._may_be_running():
            self._gone_since = None
            return
        now = self.engine.recorder.now()
        self._gone_since = self._gone_since or now
        status = self._process.uncollected_status() if self._process else None
        if status is not None or now - self._gone_since > GONE_FOR_S:
            settle(self._status, status)

    def _may_be_running(self) -> bool:
        """While a viewer is there, a job whose process is not known yet may still be starting."""
        if self._process:
            return self._process.is_running()
        return bool(self.engine.viewers)

    async def run(self) -> int | None:
        """Returns the command's exit status, if it is known."""
        await first_of(self._status)
        await asyncio.sleep(_LAST_RECORDS_S)
        status = self._status.result()
        if status == 0:
            self.end_all("done")
        elif status is None or status in _SIGNALS_THAT_STOP:
            self.end_all("stopped")
        else:
            self.end_all("failed", f"the command ended with status {status}")
        await self._output.finish()
        return status
