"""A session that watches a job which was already running. It ends when its viewers leave, and the job goes on."""

from __future__ import annotations

import asyncio
import contextlib
import math
import signal
import time
from typing import NamedTuple

from dltui.engine.attach import spy
from dltui.engine.attach.entering import HOW_TO_GET_IN, Call, Claims, is_shut_in
from dltui.engine.attach.hook import Hook, missing_hook
from dltui.engine.attach.loop_watch import LoopWatch
from dltui.engine.attach.rank import AttachedRank
from dltui.engine.attach.sampling import StackSampling
from dltui.engine.futures import first_of, settle
from dltui.engine.job.retune import Retuner
from dltui.engine.job.watch import Job
from dltui.engine.outside.observer import Rounds
from dltui.engine.server import Engine
from dltui.engine.system import procfs
from dltui.engine.system.containers import shared_memory_of
from dltui.engine.system.training_jobs import TrainingJob, find_jobs, job_of
from dltui.model.errors import UsageError
from dltui.model.resources import package_for_jobs
from dltui.model.text import script_of
from dltui.protocol.commands import AttachTask, Enter
from dltui.protocol.events import Level
from dltui.report.containers import about_container
from dltui.report.hook import how_to_install, installed_in

WHAT_ENTERING_DOES = "dltui's probe is loaded into the job's processes, and leaves when you do."
_ENTRY_PATIENCE_S = 10
_ANSWER_S = 0.7
_LAST_STACKS_S = 2.5
_REDISCOVER_EVERY_S = 5
_SETTLED_AFTER_S = 60
_TAKEN = "another dltui session is inside it, or on its way in"
_INSIDE_ADDS = "samples, latency, queues and tuning"
_RATE_DUE_S = 5
_NO_RATE = "No batches could be counted."
_IN_ITS_CONTAINER = f"For {_INSIDE_ADDS}, run dltui in the job's container."
_STACKS_ADD = "--level stacks adds the wait and the line at fault"


class _Hint(NamedTuple):
    """How to see more of the job."""

    on_dashboard: str = ""
    in_summary: str = ""
    """A printed summary has no keys to press, and has given any reason as a note already."""


class Attachment:
    def __init__(self, engine: Engine, task: AttachTask) -> None:
        self._engine = engine
        self._task = task
        self._recorder = engine.recorder
        self._found = job_of(task["job"]["pid"], task["job"]["start"])
        self._job = Job(engine)
        self._loop = LoopWatch(engine.recorder)
        self._ranks: list[AttachedRank] = []
        self._calls: dict[int, Call] = {}
        self._claims = Claims()
        self._missing_hook: Hook | None = None
        self._outer: Level = "outside"
        self._why_no_stacks = self._why_not_inside = ""
        self._shows_outside = self._may_enter = self._is_shut_in = False
        self._entering = asyncio.Lock()
        self._tasks: set[asyncio.Future[None]] = set()
        self._family, self._rediscovered_at = self._found.pids, time.perf_counter()
        self._ended: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._retuner = Retuner(self._job, task, self)
        self.what_stays = ""
        """Of the changes to the job, once the session has ended."""
        self._add_ranks(self._found)

    @property
    def is_inside(self) -> bool:
        return bool(self._ranks) and all(rank.is_probed for rank in self._ranks)

    @property
    def question(self) -> str:
        if self._may_enter:
            return ""
        return f" {WHAT_ENTERING_DOES}"

    def _add_ranks(self, found: TrainingJob) -> list[AttachedRank]:
        known, source = {rank.pid for rank in self._ranks}, script_of(found.command)
        new = [
            AttachedRank(self._job, rank, source, self._loop) for rank in found.ranks if rank.process.pid not in known
        ]
        self._ranks += new
        return new

    def _start(self, work: asyncio.Future[None]) -> None:
        self._tasks.add(work)
        work.add_done_callback(self._tasks.discard)

    async def run(self) -> bool:
        """Returns whether the job has ended."""
        engine, seconds = self._engine, self._task["seconds"]
        engine.on_stop = engine.on_last_viewer_gone = leave = lambda: settle(self._ended, False)
        engine.on_enter = self._on_enter
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, leave)
        engine.on_tick.append(self._tick)
        self._start(asyncio.ensure_future(self._observe()))
        starting = asyncio.ensure_future(self._go_as_deep_as_asked())
        await first_of(starting, self._ended)
        ends_at = time.perf_counter() + (seconds or math.inf)
        sampling = asyncio.ensure_future(self._sample_stacks(ends_at))
        try:
            await first_of(self._ended, timeout=seconds)
            if not self._ended.done():
                await first_of(sampling, self._ended, timeout=_LAST_STACKS_S)
            await self._retuner.leave()
            if starting.done():
                starting.result()
        finally:
            for task in (starting, sampling, *self._tasks):
                task.cancel()
            for call in self._calls.values():
                call.withdraw()
        has_ended = self._ended.done() and self._ended.result()
        self._finish(has_ended)
        return has_ended

    def _finish(self, has_ended: bool) -> None:
        self._engine.on_tick.remove(self._tick)
        self._show_from_outside()
        for rank in self._ranks:
            rank.end("done")
        if has_ended:
            self._recorder.notice(f"The job (pid {self._found.process.pid}) has ended.")
        else:
            self.what_stays = self._retuner.what_stays()
            if self.what_stays:
                self._recorder.notice(f"dltui has stopped measuring. {self.what_stays}")
        self._job.end_all("done")

    async def _go_as_deep_as_asked(self) -> None:
        await asyncio.to_thread(package_for_jobs)  # by the time that the user goes inside, it may have been upgraded
        if (machine := self._engine.machine.machine).in_container:
            self._recorder.notice(about_container(machine, shared_memory_of(self._ranks[0].pid).size))
            self._is_shut_in = await asyncio.to_thread(is_shut_in, self._ranks[0].pid, self._engine.probe_address)
        if self._task["level"] != "outside":
            try:
                await spy.dump(self._ranks[0].pid)
                self._outer = "stacks"
            except spy.SpyFailed as error:
                self._why_no_stacks = str(error)
        if self._task["level"] == "inside":
            with contextlib.suppress(UsageError):
                await self.enter()
        if self._why_no_stacks and not self.is_inside:
            self._recorder.notice(f"Stacks cannot be read: {self._why_no_stacks}.")
        self._show_from_outside()

    def _show_from_outside(self) -> None:
        self._shows_outside = True
        for rank in self._ranks:
            if not (rank.is_probed or rank.is_seen_from_outside or rank.observer.is_gone):
                rank.begin(self._outer)
        self._tell_reach()

    def _lacks_a_rate(self) -> bool:
        observers = [rank.observer for rank in self._ranks if rank.is_seen_from_outside]
        return any(not each.has_counted and time.perf_counter() - each.began > _RATE_DUE_S for each in observers)

    def _hint(self) -> _Hint:
        if self.is_inside:
            return _Hint()
        if self._loop.is_shown:
            return _Hint()  # Going inside would find no loader either.
        if self._why_not_inside:
            return _Hint(on_dashboard=f"Cannot go inside: {self._why_not_inside}.")
        if self._is_shut_in:
            no_stacks = f"No stacks: {self._why_no_stacks}. " if self._why_no_stacks else ""
            return _Hint(no_stacks + _IN_ITS_CONTAINER, _IN_ITS_CONTAINER)
        if self._why_no_stacks:
            return _Hint(f"No stacks: {self._why_no_stacks}. Press i to go inside.", "--level inside goes inside.")
        if self._outer == "stacks" and self._lacks_a_rate():
            return _Hint(f"{_NO_RATE} Press i to go inside, and count them.", f"{_NO_RATE} --level inside counts them.")
        if self._outer == "stacks":
            return _Hint(
                f"Press i to go inside, for {_INSIDE_ADDS}.", f"--level inside goes inside, for {_INSIDE_ADDS}."
            )
        return _Hint(f"{_STACKS_ADD}; i goes inside.", f"{_STACKS_ADD}.")

    def _tell_reach(self) -> None:
        level: Level = "inside" if self.is_inside else self._outer
        node, hint = self._recorder.node, self._hint()
        is_told = node.level == level and node.how_to_see_more == self._recorder.redact(hint.on_dashboard)
        can_enter = self.is_inside or not (self._is_shut_in or self._why_not_inside)
        if self._ranks and not (is_told and node.can_enter == can_enter):
            self._recorder.record(
                {
                    "type": "reach",
                    "level": level,
                    "more": hint.on_dashboard,
                    "more_by_option": hint.in_summary,
                    "can_enter": can_enter,
                }
            )

    async def _observe(self) -> None:
        rounds = Rounds()
        while True:
            self._engine.guarded(lambda: rounds.make([rank.observer for rank in self._ranks if rank.needs_watching]))
            await asyncio.sleep(rounds.pause_s)

    async def _sample_stacks(self, ends_at: float) -> None:
        def failed(reason: str) -> None:
            self._recorder.notice(f"Stacks can no longer be read: {reason}.")

        if self._outer == "stacks":
            await StackSampling(lambda: self._ranks, ends_at, failed).run()

    def _tick(self) -> None:
        self._engine.sampler.is_frugal = not self.is_inside  # the model needs fresh readings for each trial
        for rank in tuple(self._ranks):
            if not rank.needs_watching:
                rank.observer.poll()
            if rank.is_probed or rank.observer.is_gone:
                rank.end("done")
            if rank.observer.is_gone:
                self._ranks.remove(rank)
            else:
                rank.report()
        head = procfs.stat(self._found.process.pid)
        if not (head and head.is_alive and head.start == self._found.process.start):
            if not self._ranks:
                settle(self._ended, True)
        elif self._shows_outside:
            self._find_new_ranks()
        if self._shows_outside:
            self._tell_reach()

    def _find_new_ranks(self) -> None:
        """A launcher may still be starting them, or start them again after a failure."""
        if time.perf_counter() - self._rediscovered_at < _REDISCOVER_EVERY_S:
            return
        self._rediscovered_at = time.perf_counter()
        head = self._found.process.pid
        family = frozenset(each.pid for each in self._engine.sampler.table.tree(head))
        known = {pid for rank in self._ranks for crew in rank.observer.crews for pid in crew.pids}
        has_strangers = bool(family - known - self._family)
        self._family &= family
        if has_strangers:
            found = next((job for job in find_jobs(family) if job.process.pid == head), None)
            self._family = frozenset(
                pid for pid in family if (stat := procfs.stat(pid)) and stat.age_s > _SETTLED_AFTER_S
            )
            if found and self._add_ranks(found):
                self._show_from_outside()
                if self._may_enter:
                    self._start(asyncio.ensure_future(self._enter_if_possible()))

    async def _enter_if_possible(self) -> None:
        with contextlib.suppress(UsageError):
            await self.enter()

    async def _install_hook(self) -> str:
        if self._missing_hook is None:
            raise UsageError("the job's environment is not known to lack the hook")
        await asyncio.to_thread(self._missing_hook.install)
        self._recorder.notice(text := installed_in(self._missing_hook.folder))
        self._why_not_inside = "the job began before the hook was installed"
        return text

    async def _on_enter(self, request: Enter) -> str:
        if request.get("install_hook"):
            return await self._install_hook()
        if self.is_inside:
            return "dltui is inside the job already."
        if not (self._may_enter or request.get("consent")):
            raise UsageError.question(f"Go inside the running job? {WHAT_ENTERING_DOES}")
        await self.enter()
        return "dltui is inside the job."

    async def enter(self) -> None:
        """Call with the user's consent. Raises UsageError unless every rank has taken the probe in."""
        async with self._entering:
            self._may_enter = True
            ranks = [rank for rank in self._ranks if not rank.is_probed]
            is_free = self._claims.take(rank.pid for rank in ranks)
            reason, hook = _TAKEN, None
            if is_free:
                reason = await self._call(ranks)
                if unheard := [rank.pid for rank in ranks if self._calls[rank.pid].is_unheard]:
                    hook = await asyncio.to_thread(missing_hook, unheard[0])
            self._missing_hook = hook
            if reason and hook:
                reason = f"the job has no hook. {how_to_install(hook.python)}"
            self._why_not_inside = reason
            self._engine.guarded(self._tick)
            if reason:
                self._recorder.notice(f"Cannot go inside: {reason}.")
                raise UsageError(f"cannot go inside the job: {reason}", code="no_hook" if hook else None)

    async def _call(self, ranks: list[AttachedRank]) -> str:
        """Why they have not all taken the probe in, if they have not."""
        for rank in ranks:
            call = self._calls[rank.pid] = Call(rank.process, self._engine.probe_address)
            await asyncio.to_thread(call.make)
        called_at = time.perf_counter()
        while (reason := self._why_not_in(ranks, called_at)) is None:
            await asyncio.sleep(0.05)
        self._claims.release(rank.pid for rank in ranks if not self._calls[rank.pid].is_open)
        return reason

    def _why_not_in(self, ranks: list[AttachedRank], called_at: float) -> str | None:
        """Empty once all are in, and None while it is too early to tell."""
        outside = [(rank, self._calls[rank.pid]) for rank in ranks if not (rank.is_probed or rank.observer.is_gone)]
        for rank, call in outside:
            if problem := call.why_it_failed():
                return problem
            if (
                call.is_unheard
                and (rank.observer.asked_at or 0) > called_at + 2 * _ANSWER_S
                and rank.observer.longest_gap_s < _ANSWER_S
            ):
                call.withdraw()
                return f"the job has no hook, and sys.remote_exec needs Python 3.14 and leave to trace. {HOW_TO_GET_IN}"
        if outside and time.perf_counter() - called_at > _ENTRY_PATIENCE_S:
            if all(call.was_heard or call.is_sure_to_be_heard for _, call in outside):
                return "the job has not asked a loader for a batch yet; dltui goes in when it does"
            return f"the job has not called a loader that the hook knows, or has no hook. {HOW_TO_GET_IN}"
        if outside:
            return None
        return ""
