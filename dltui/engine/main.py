"""The engine's process. It has no terminal, so nothing that happens to one can disturb it."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path

from dltui.engine.attach.session import Attachment
from dltui.engine.attach.started_loop import sampling_until_a_loader
from dltui.engine.client.launch import clear_abandoned
from dltui.engine.job.retune import Retuner
from dltui.engine.job.started import StartedJob
from dltui.engine.job.tracker_figures import feeding_a_tracker
from dltui.engine.profile.live import LiveProfile
from dltui.engine.profile.runner import Ended, TrialRunner
from dltui.engine.profile.tune import tune
from dltui.engine.recording.error_file import ErrorFile
from dltui.engine.recording.source_text import finish_looking_up
from dltui.engine.server import Engine
from dltui.model.errors import UsageError, one_line
from dltui.model.plan import Limits
from dltui.model.waiting import in_thread
from dltui.protocol.commands import EngineStart, ProfileTask
from dltui.protocol.events import Closed
from dltui.session.store import address_file, beside
from dltui.sources.resolving import Source


async def _profile(engine: Engine, task: ProfileTask) -> None:
    source = Source.unpack(task["source"])
    runner = TrialRunner(engine, task["options"])
    live = None
    end = runner.end
    if task["mode"] == "live":
        live = LiveProfile(runner, source, task["lists"])
        end = live.end
    engine.on_stop = end
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, end)
    try:
        if live:
            await live.run()
        else:
            engine.on_last_viewer_gone = end
        if task["mode"] == "tune":
            await tune(runner, source, task["given"], task["budget"], task["also"])
        elif task["mode"] == "bench":
            sources = [source, *map(Source.unpack, task.get("other_sources", []))]
            await runner.sweep(sources, task["cases"], Limits(**task["limits"]))
    except Ended:
        pass
    finally:
        await runner.close()


async def _serve(engine: Engine) -> None:
    start, task = engine.start, engine.start["task"]
    closed: Closed = {"type": "closed"}
    for warning in start["warnings"]:
        engine.recorder.notice(warning)
    engine.guarded(lambda: clear_abandoned(engine.runtime.parent))
    async with engine.serving():
        try:
            if task["mode"] == "run":
                job = StartedJob(engine)
                Retuner(job, task)
                with sampling_until_a_loader(job), feeding_a_tracker(job, task.get("report_to")):
                    closed["exit_status"] = await job.run()
            elif task["mode"] == "attach":
                attachment = Attachment(engine, task)
                closed["job_ended"] = await attachment.run()
                closed["what_stays"] = attachment.what_stays
            else:
                await _profile(engine, task)
        except UsageError as error:
            closed["refusal"] = str(error)
        except Exception as error:
            engine.output.feed(traceback.format_exc().encode())
            engine.recorder.notice(f"The engine failed: {one_line(error)}", error=True)
        await asyncio.gather(finish_looking_up(), engine.surroundings.finish())
        engine.output.flush(final=True)
        engine.flush()
        engine.recorder.record(closed)
        engine.tell_of_end()
        engine.recorder.close(patience_s=0)
        # Storage that hangs may come back. Viewers are told of the wait, and do not share it.
        await asyncio.wrap_future(in_thread(engine.recorder.wait_until_written))
        await asyncio.wrap_future(in_thread(lambda: _clear(start)))
        await asyncio.sleep(0.01)  # time for the last reply to be sent


def _clear(start: EngineStart) -> None:
    shutil.rmtree(start["runtime"], ignore_errors=True)
    with contextlib.suppress(OSError):
        address_file(Path(start["log"])).unlink()


def main() -> None:
    start: EngineStart = json.load(sys.stdin)
    signal.signal(signal.SIGHUP, lambda *_: None)  # a handler, unlike SIG_IGN, is not inherited by workloads
    engine = Engine(start)
    errors = ErrorFile(beside(engine.log, "engine", ".txt"), engine.recorder.redact)
    status = 0
    try:
        asyncio.run(_serve(engine))
    except BaseException:
        traceback.print_exc()
        status = 1
    _clear(start)
    errors.finish()
    os._exit(status)
