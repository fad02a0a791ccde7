"""Reading the stacks of a job that `dltui run` has started, for as long as it has used no loader."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import math
from collections.abc import Iterator

from dltui.engine.attach import spy
from dltui.engine.attach.loop_watch import LoopWatch
from dltui.engine.attach.sampling import CONSUMERS_SHARE, Lane
from dltui.engine.attach.spied_stacks import StackReader, framework_waiting_in
from dltui.engine.job.started import StartedJob
from dltui.engine.system.procfs import Stat
from dltui.engine.system.training_jobs import find_jobs

_PATIENCE_S = 3  # Many jobs have used a loader by then, and are never read from outside.
_MOST_FAILURES = 3


async def _ranks(job: StartedJob) -> list[Stat]:
    if job.pid is None:
        return []
    table = job.engine.sampler.table
    table.refresh()
    found = await asyncio.to_thread(find_jobs, [each.pid for each in table.tree(job.pid)])
    return [rank.process for each in found for rank in each.ranks]


async def _sample(job: StartedJob) -> None:
    loop, lane = LoopWatch(job.engine.recorder), Lane(math.inf)
    failures = 0
    await asyncio.sleep(_PATIENCE_S)
    for turn in itertools.count():
        if job.engine.recorder.node.trials or failures == _MOST_FAILURES:
            return
        if not (ranks := await _ranks(job)):
            await asyncio.sleep(min(1 + turn / 10, 10))
            continue
        process = ranks[turn % len(ranks)]
        try:
            stacks = await lane.record(process.pid, CONSUMERS_SHARE)
            if any(map(framework_waiting_in, {frame for stack in stacks for frame in stack.frames})):
                loop.withdraw()  # It has a loader, even if the probe has been kept out.
                return
            await loop.take(stacks, StackReader(process))
            failures = 0
        except spy.SpyFailed as error:
            failures += 1
            if failures == _MOST_FAILURES:
                loop.cannot_read(str(error))
        await lane.rest()


@contextlib.contextmanager
def sampling_until_a_loader(job: StartedJob) -> Iterator[None]:
    sampling = asyncio.ensure_future(_sample(job))

    def stop_at_a_loader() -> None:
        if job.loaders:
            sampling.cancel()

    job.engine.on_tick.append(stop_at_a_loader)
    try:
        yield
    finally:
        sampling.cancel()
