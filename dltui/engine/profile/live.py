"""The dashboard's profile: an open-ended trial that lasts until the user changes a setting."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dltui.analysis.intervals import in_tokens
from dltui.analysis.sweep_ranking import ranked
from dltui.analysis.tuning import DEFAULT_BUDGET_S
from dltui.engine.futures import first_of, settle
from dltui.engine.profile.runner import Ended, TrialRunner
from dltui.engine.profile.tune import tune
from dltui.model.errors import UsageError
from dltui.model.knobs import parse_settings, show_settings
from dltui.model.plan import Limits, sweep_cases
from dltui.model.secrets import HIDDEN
from dltui.protocol.commands import Set, Tune
from dltui.session.reading import Entry
from dltui.sources.resolving import Source, resolve

_SWEEP_SECONDS = 4.0
_CARRIED_OVER = ("step_ms",)  # it describes the user's model, so it outlasts a change of dataset


@dataclass
class Change:
    source: Source
    given: dict[str, Any]
    search: Callable[[], Awaitable[dict[str, Any] | None]] | None = None
    """A sweep or a tune to run first. It returns the settings to go on with."""
    answer: asyncio.Future[UsageError | None] = field(
        default_factory=lambda: asyncio.get_running_loop().create_future()
    )

    def reply(self, refusal: str | None) -> None:
        settle(self.answer, UsageError(refusal) if refusal else None)


class LiveProfile:
    def __init__(self, runner: TrialRunner, source: Source, lists: Mapping[str, list[Any]]) -> None:
        self._runner, self.engine = runner, runner.engine
        self._accepted: Change | None = None
        self._wanted = self._plan(source, {}, lists)
        self._changed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._searching = self._over = False
        self.engine.on_set, self.engine.on_tune = self._set, self._tune
        self.engine.on_last_viewer_gone = self._end_unless_searching

    def end(self) -> None:
        self._runner.end()
        self._over = True
        self._wake()

    def _wake(self) -> None:
        self._runner.interrupt()
        settle(self._changed)

    def _end_unless_searching(self) -> None:
        if not (self._searching or self._wanted.search):
            self.end()

    def _plan(self, source: Source, kept: Mapping[str, Any], lists: Mapping[str, list[Any]]) -> Change:
        cases = [{**kept, **case} for case in sweep_cases(lists)]
        latest = self._runner.running and self._runner.running.trial
        for case in cases:
            source.check(case)
            if self._accepted and self._accepted.source == source and latest and latest.status == "measuring":
                parse_settings(latest.declared_knobs(), case)

        async def sweep() -> dict[str, Any]:
            trials = await self._runner.sweep([source], cases, Limits(seconds=_SWEEP_SECONDS))
            self._runner.check_interrupted()
            by_tokens = in_tokens(trials)
            rates = [(trial.tokens_per_s if by_tokens else trial.rate) or 0 for trial in trials]
            fastest = rates.index(max(rates))
            best, case = trials[fastest], cases[fastest]
            swept = show_settings({name: case[name] for name in lists if len(lists[name]) > 1})
            node = self.engine.recorder.node
            tied = ranked(Entry(trial.id, trial, node) for trial in trials)[0].tied
            tie = " Others are within noise of it." if tied else ""
            self.engine.recorder.notice(f"The sweep is done. Its fastest was trial {best.id}: {swept}.{tie}")
            return case

        if len(cases) == 1:
            return Change(source, cases[0])
        return Change(source, cases[0], sweep)

    async def request(self, change: Change) -> str:
        settle(self._wanted.answer, UsageError("a later change took its place", code="superseded"))
        self._wanted = change
        self._wake()
        if refusal := await asyncio.shield(change.answer):
            raise refusal
        if change.search:
            return "Started."
        return f"Trial {len(self.engine.recorder.node.trials)} has started."

    async def _set(self, request: Set) -> str:
        source, kept = self._wanted.source, self._wanted.given
        if (wanted := request.get("source")) and wanted != source.portable:
            source = await asyncio.to_thread(resolve, wanted)
            alike = source.kind == self._wanted.source.kind and not source.kind.declares_later
            kept = {name: value for name, value in kept.items() if alike or name in _CARRIED_OVER}
        lists = {name: values for name, values in request["settings"].items() if values != [HIDDEN]}
        if request.get("exactly"):
            kept = {name: value for name, value in kept.items() if request["settings"].get(name) == [HIDDEN]}
        return await self.request(self._plan(source, kept, lists))

    async def _tune(self, request: Tune) -> str:
        source, given = self._wanted.source, self._wanted.given
        if self._searching:
            await self.request(Change(source, given))
            return "The search was stopped, and the settings are as they were."
        await self.request(Change(source, given, lambda: tune(self._runner, source, given, DEFAULT_BUDGET_S, ())))
        return "Searching for the best settings. Press t again to stop."

    async def run(self) -> None:
        while not self._over:
            change, self._runner.interrupted = self._wanted, False
            self._changed = asyncio.get_running_loop().create_future()
            if change.search:
                await self._search(change)
            else:
                await self._profile(change)
        self._wanted.reply("the session has ended")

    async def _search(self, change: Change) -> None:
        search, change.search = change.search, None
        self._searching = True
        assert search is not None
        change.reply(None)
        try:
            change.given = await search() or change.given
        except Ended:
            pass
        except UsageError as error:
            self._refuse(change, str(error))
        finally:
            self._searching = False
            self.engine.recorder.record({"type": "activity", "activity": ""})
        self._over = self._over or not self.engine.viewers

    async def _profile(self, change: Change) -> None:
        try:
            run = self._runner.start(change.source, change.given, Limits())
        except Ended:
            change.reply(self.engine.recorder.problem)
        else:
            await first_of(run.built, run.finished)
            if run.trial.refused:
                self._refuse(change, run.trial.error or "")
                return
            change.reply(run.trial.error)
            if run.built.done():
                self._accepted = change
            await run.finished
        await self._changed

    def _refuse(self, change: Change, reason: str) -> None:
        """Go back to the last settings that worked."""
        if self._accepted is None and change is self._wanted and len(self.engine.recorder.node.trials) <= 1:
            raise UsageError(reason)
        change.reply(reason)
        if change is self._wanted:
            if self._accepted in (None, change):
                self._accepted = None
                self._wanted = Change(resolve("sample:images"), {})
            else:
                self._wanted = self._accepted or change
