"""Profiles: one trial after another, as a sweep lists them or as the user changes settings."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dltui.analysis.ranking import ranked
from dltui.analysis.tuning import DEFAULT_BUDGET_S
from dltui.engine.core import Engine
from dltui.engine.hosting import Host
from dltui.engine.trials import TrialRun, first_of, settle
from dltui.engine.tuning import tune
from dltui.model.errors import UsageError
from dltui.model.events import Event
from dltui.model.knobs import parse_settings, show_settings
from dltui.model.plan import Limits, sweep_cases
from dltui.model.secrets import HIDDEN
from dltui.session.reading import Entry
from dltui.session.state import Trial
from dltui.workloads.sources import Source, resolve

_SWEEP_SECONDS = 4.0
_CARRIED_OVER = ("step_ms",)  # it describes the user's model, not the dataset


class Ended(Exception):
    """The user has ended the session, or the sweep or tune in it."""


class Profiler:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.host = Host(engine)
        self.running: TrialRun | None = None
        self.interrupted = False
        engine.commands["stop"] = self._stop_command

    async def _stop_command(self, request: Event) -> str:
        self.end()
        return "Stopping."

    def interrupt(self) -> None:
        self.interrupted = True
        if self.running:
            self.running.stop()

    def end(self) -> None:
        settle(self.host.unwanted)
        self.interrupt()

    def check_interrupted(self) -> None:
        if self.interrupted or self.engine.recorder.problem:
            raise Ended

    def start(self, source: Source, given: Mapping[str, object], limits: Limits) -> TrialRun:
        self.check_interrupted()
        self.running = TrialRun(self.engine, self.host, source, given, limits)
        return self.running

    async def sweep(self, source: Source, cases: list[dict[str, Any]], limits: Limits) -> list[Trial]:
        """A failed trial does not end it. Bad usage does, as soon as it is known."""
        trials: list[Trial] = []
        for number, case in enumerate(cases, 1):
            self.engine.recorder.record("activity", activity=f"sweep {number} of {len(cases)}" * (len(cases) > 1))
            run = self.start(source, case, limits)
            await first_of(run.built, run.finished)
            if number == 1 and run.built.done():
                try:
                    for later in cases:
                        parse_settings(run.trial.declared_knobs(), later)
                except UsageError:
                    run.stop()
                    await run.finished
                    raise
            trials.append(await run.finished)
            if "unknown knob" in (run.trial.error or "") and all(trial.refused for trial in trials):
                break
        if all(trial.refused for trial in trials):
            raise UsageError(trials[0].error)
        return trials


@dataclass
class Change:
    source: Source
    given: dict[str, Any]
    search: Callable[[], Awaitable[dict[str, Any] | None]] | None = None
    """A sweep or a tune to run first. It returns the settings to go on with."""
    answer: asyncio.Future[str | None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())
    """Why it was refused, or None."""


class LiveProfiler(Profiler):
    """An open-ended trial that lasts until the next change."""

    def __init__(self, engine: Engine, source: Source, lists: Mapping[str, list[Any]]) -> None:
        super().__init__(engine)
        self._accepted: Change | None = None
        self._wanted = self._plan(source, {}, lists)
        self._changed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._searching = self._over = False
        engine.commands |= {"set": self._set, "tune": self._tune}
        engine.on_deserted = self._deserted

    def end(self) -> None:
        super().end()
        self._over = True
        self._wake()

    def _wake(self) -> None:
        self.interrupt()
        settle(self._changed)

    def _deserted(self) -> None:
        if not (self._searching or self._wanted.search):
            self.end()

    def _plan(self, source: Source, kept: Mapping[str, Any], lists: Mapping[str, list[Any]]) -> Change:
        cases = [{**kept, **case} for case in sweep_cases(lists)]
        latest = self.running and self.running.trial
        for case in cases:
            source.check(case)
            if self._accepted and self._accepted.source == source and latest and latest.status == "measuring":
                parse_settings(latest.declared_knobs(), case)

        async def sweep() -> dict[str, Any]:
            trials = await self.sweep(source, cases, Limits(seconds=_SWEEP_SECONDS))
            self.check_interrupted()
            best, case = max(zip(trials, cases, strict=False), key=lambda pair: pair[0].rate or 0)
            swept = show_settings({name: case[name] for name in lists if len(lists[name]) > 1})
            node = self.engine.recorder.node
            tied = ranked(Entry(trial.id, trial, node) for trial in trials)[0].tied
            tie = " Others are within noise of it." if tied else ""
            self.engine.recorder.notice(f"The sweep is done. Its fastest was trial {best.id}: {swept}.{tie}")
            return case

        return Change(source, cases[0], sweep if len(cases) > 1 else None)

    async def request(self, change: Change) -> str:
        settle(self._wanted.answer, "a later change took its place")
        self._wanted = change
        self._wake()
        if refusal := await asyncio.shield(change.answer):
            raise UsageError(refusal)
        return "Started." if change.search else f"Trial {len(self.engine.recorder.node.trials)} has started."

    async def _set(self, request: Event) -> str:
        source, kept = self._wanted.source, self._wanted.given
        if request.get("source") not in (None, source.portable):
            source = await asyncio.to_thread(resolve, request["source"])
            alike = source.kind == self._wanted.source.kind and not source.kind.declares_later
            kept = {name: value for name, value in kept.items() if alike or name in _CARRIED_OVER}
        lists = {name: values for name, values in request["settings"].items() if values != [HIDDEN]}
        if request.get("exactly"):
            kept = {name: value for name, value in kept.items() if request["settings"].get(name) == [HIDDEN]}
        return await self.request(self._plan(source, kept, lists))

    async def _tune(self, request: Event) -> str:
        source, given = self._wanted.source, self._wanted.given
        if self._searching:
            await self.request(Change(source, given))
            return "The search was stopped, and the settings are as they were."
        await self.request(Change(source, given, lambda: tune(self, source, given, DEFAULT_BUDGET_S, ())))
        return "Searching for the best settings. Press t again to stop."

    async def run(self) -> None:
        while not self._over:
            change, self.interrupted = self._wanted, False
            self._changed = asyncio.get_running_loop().create_future()
            if change.search:
                await self._search(change)
            else:
                await self._profile(change)
        settle(self._wanted.answer, "the session has ended")

    async def _search(self, change: Change) -> None:
        search, change.search, self._searching = change.search, None, True
        assert search is not None
        settle(change.answer)
        try:
            change.given = await search() or change.given
        except Ended:
            pass
        except UsageError as error:
            self._refuse(change, str(error))
        finally:
            self._searching = False
            self.engine.recorder.record("activity", activity="")
        self._over = self._over or not self.engine.viewers

    async def _profile(self, change: Change) -> None:
        try:
            run = self.start(change.source, change.given, Limits())
        except Ended:
            settle(change.answer, self.engine.recorder.problem)
        else:
            await first_of(run.built, run.finished)
            if run.trial.refused:
                self._refuse(change, run.trial.error or "")
                return
            settle(change.answer, run.trial.error)
            if run.built.done():
                self._accepted = change
            await run.finished
        await self._changed

    def _refuse(self, change: Change, reason: str) -> None:
        """Go back to the last settings that worked."""
        if self._accepted is None and change is self._wanted and len(self.engine.recorder.node.trials) <= 1:
            raise UsageError(reason)
        settle(change.answer, reason)
        if change is self._wanted:
            if self._accepted in (None, change):
                self._accepted = None
                self._wanted = Change(resolve("sample:images"), {})
            else:
                self._wanted = self._accepted or change
