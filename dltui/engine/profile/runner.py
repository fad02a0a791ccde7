"""Running one trial after another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dltui.engine.futures import first_of, settle
from dltui.engine.profile.fork_client import ForkClient
from dltui.engine.profile.trial import TrialRun
from dltui.engine.server import Engine
from dltui.model.errors import UsageError
from dltui.model.knobs import parse_settings
from dltui.model.plan import Limits
from dltui.protocol.commands import TrialOptions
from dltui.session.state import Trial
from dltui.sources.resolving import Source


class Ended(Exception):
    """The user has ended the session, or the sweep or tune in it."""


class TrialRunner:
    def __init__(self, engine: Engine, options: TrialOptions) -> None:
        self.engine = engine
        self.forks = ForkClient(engine, options)
        self.running: TrialRun | None = None
        self.interrupted = False

    async def close(self) -> None:
        if self.running:
            self.running.stop()
            await self.running.finished
        self.forks.close()

    def interrupt(self) -> None:
        self.interrupted = True
        if self.running:
            self.running.stop()

    def end(self) -> None:
        settle(self.forks.unwanted)
        self.interrupt()

    def check_interrupted(self) -> None:
        if self.interrupted or self.engine.recorder.problem:
            raise Ended

    def start(
        self, source: Source, given: Mapping[str, object], limits: Limits, begins_tuning: bool = False
    ) -> TrialRun:
        self.check_interrupted()
        self.running = TrialRun(self.engine, self.forks, source, given, limits, begins_tuning)
        return self.running

    async def sweep(self, sources: Sequence[Source], cases: list[dict[str, Any]], limits: Limits) -> list[Trial]:
        """Runs each case on each source. A failed trial does not end it. Bad usage does, as soon as it is known."""
        trials: list[Trial] = []
        planned = [(source, case) for case in cases for source in sources]
        for number, (source, case) in enumerate(planned, 1):
            activity = f"sweep {number} of {len(planned)}" if len(planned) > 1 else ""
            self.engine.recorder.record({"type": "activity", "activity": activity})
            run = self.start(source, case, limits)
            await first_of(run.built, run.finished)
            if number <= len(sources) and run.built.done():
                try:
                    for later in cases:
                        parse_settings(run.trial.declared_knobs(), later)
                except UsageError:
                    run.stop()
                    await run.finished
                    raise
            trials.append(await run.finished)
            if run.error_code == "no_loader" or (
                run.error_code == "unknown_knob" and all(each.refused for each in trials)
            ):
                break
        if all(trial.refused for trial in trials):
            raise UsageError(trials[0].error)
        return trials
