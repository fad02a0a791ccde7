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

from dltui.engine.core import Engine
from dltui.engine.job import Job
from dltui.engine.launch import clear_abandoned
from dltui.engine.profiling import Ended, LiveProfiler, Profiler
from dltui.engine.retuning import Retuner
from dltui.engine.tuning import tune
from dltui.model.errors import UsageError, one_line
from dltui.model.events import Event
from dltui.model.plan import Limits
from dltui.session.store import address_file
from dltui.workloads.sources import Source, kind_named


async def _profile(engine: Engine) -> None:
    order = engine.order
    source = Source(order["source"], order["location"], kind_named(order["kind"]))
    profiler = LiveProfiler(engine, source, order["lists"]) if order["mode"] == "live" else Profiler(engine)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, profiler.end)
    try:
        if isinstance(profiler, LiveProfiler):
            await profiler.run()
        else:
            engine.on_deserted = profiler.end
            if order["mode"] == "tune":
                await tune(profiler, source, order["given"], order["budget"], order["also"])
            else:
                await profiler.sweep(source, order["cases"], Limits(**order["limits"]))
    except Ended:
        pass
    finally:
        if profiler.running:
            profiler.running.stop()
            await profiler.running.finished
        profiler.host.close()


async def _serve(order: Event) -> None:
    engine = Engine(order)
    closing: Event = {}
    for warning in order["warnings"]:
        engine.recorder.notice(warning)
    engine.guarded(lambda: clear_abandoned(engine.runtime.parent))
    async with engine.serving():
        try:
            if order["mode"] == "run":
                job = Job(engine)
                Retuner(job)
                closing = await job.run()
            else:
                await _profile(engine)
        except UsageError as error:
            closing["refusal"] = str(error)
        except Exception as error:
            engine.output.feed(traceback.format_exc().encode())
            engine.recorder.notice(f"The engine failed: {one_line(error)}", error=True)
        engine.output.flush(final=True)
        engine.flush()
        engine.recorder.record("closed", **closing)
        engine.recorder.close()
        _clear(order)
        await asyncio.sleep(0)  # lets a last reply out


def _clear(order: Event) -> None:
    shutil.rmtree(order["runtime"], ignore_errors=True)
    with contextlib.suppress(OSError):
        address_file(Path(order["log"])).unlink()


def main() -> None:
    order = json.load(sys.stdin)
    signal.signal(signal.SIGHUP, lambda *_: None)  # a handler, unlike SIG_IGN, is not inherited by workloads
    try:
        asyncio.run(_serve(order))
    finally:
        _clear(order)
    os._exit(0)
