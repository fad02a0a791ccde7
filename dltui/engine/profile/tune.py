"""Running the tuner's proposals."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from dltui.analysis.intervals import in_tokens, throughput
from dltui.analysis.tuning import OutOfTime, Proposal, Search
from dltui.engine.futures import first_of
from dltui.engine.profile.runner import TrialRunner
from dltui.model.errors import UsageError
from dltui.model.plan import Limits
from dltui.report.verdicts import tuning_lines
from dltui.session.reading import Entry
from dltui.session.state import Trial
from dltui.sources.resolving import Source

_LOOK_EVERY_S = 0.1
_LEAST_SHARE = 0.35
_OF_USERS_CODE = ("custom", "command")


def _is_hopeless(trial: Trial, proposal: Proposal) -> bool:
    if trial.totals().seconds < _LEAST_SHARE * proposal.seconds:
        return False
    rate = throughput(trial, by_tokens=in_tokens([trial]))
    return rate is not None and rate.interval is not None and rate.interval[1] < proposal.drop_below


class _Trials:
    """The budget counts from when the first trial's libraries have been imported."""

    def __init__(self, runner: TrialRunner, source: Source, given: Mapping[str, Any], budget_s: float) -> None:
        self._runner = runner
        self._source = source
        self._budget_s = budget_s
        self.given = dict(given)
        self._began: float | None = None

    @property
    def are_out_of_time(self) -> bool:
        return self._began is not None and self._runner.engine.recorder.now() - self._began >= self._budget_s

    async def measure_start(self, proposal: Proposal) -> Entry:
        """Workers that nobody asked for are taken away from a dataset that they would spoil."""
        entry = await self.measure(proposal, is_first=True)
        obstacle = entry.trial.traits.get("obstacle_to_workers")
        are_chosen = obstacle is None or obstacle["is_users_loader"] or "workers" in self.given
        if entry.trial.knobs.get("workers") and not are_chosen:
            self.given["workers"] = 0
            return await self.measure(proposal, is_first=True)
        return entry

    async def measure(self, proposal: Proposal, is_first: bool = False) -> Entry:
        runner, node = self._runner, self._runner.engine.recorder.node
        runner.engine.recorder.record({"type": "activity", "activity": f"tuning, trial {len(node.trials) + 1}"})
        given = self.given | proposal.changes
        is_judged = is_first and self._source.kind.name in _OF_USERS_CODE
        run = runner.start(self._source, given, Limits(seconds=proposal.seconds), begins_tuning=is_judged)
        while not run.finished.done():
            await first_of(run.finished, timeout=_LOOK_EVERY_S)
            self._began = self._began or run.started_at
            if self.are_out_of_time or _is_hopeless(run.trial, proposal):
                run.stop()
        runner.check_interrupted()
        if run.trial.refused and not proposal.changes:
            raise UsageError(run.trial.error)
        return Entry(run.finished.result().id, run.trial, node)


async def tune(
    runner: TrialRunner, source: Source, given: Mapping[str, Any], budget_s: float, also: Sequence[str]
) -> dict[str, Any]:
    """Returns the settings to go on with."""
    recorder = runner.engine.recorder
    steps = Search(budget_s, also).run()
    trials = _Trials(runner, source, given, budget_s)
    recorder.record({"type": "activity", "tuning": {"best": None}})
    with contextlib.closing(steps):
        first = entry = await trials.measure_start(next(steps))
        if entry.trial.status == "failed":
            return trials.given
        if not entry.trial.rate:
            recorder.notice(f"The budget of {budget_s:g} s ran out before the first batches were measured.", error=True)
            return trials.given
        try:
            proposal = steps.send(entry)
            while not trials.are_out_of_time:
                entry = await trials.measure(proposal)
                if trials.are_out_of_time and entry.trial.status == "stopped":
                    break
                proposal = steps.send(entry)
            steps.throw(OutOfTime())
        except StopIteration as finished:
            result = finished.value
    report = tuning_lines(result, source.kind.name, first.trial)
    recorder.record({"type": "activity", "activity": "", "tuning": {"best": result.knobs, "report": report}})
    if recorder.node.mode == "live":
        recorder.dashboard_notice(f"The Findings tab has the tuner's result. {report[0]}")
    return trials.given | result.changes
