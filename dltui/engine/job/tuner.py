"""Tuning a running job: the model proposes a change, it is made and measured, and undone if it did not help."""

from __future__ import annotations

import asyncio
import contextlib
import time
from typing import NamedTuple

from dltui.analysis import job as analysis
from dltui.analysis.findings import Finding, findings_of
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.intervals import Estimate
from dltui.analysis.job_tuning import (
    JobTuning,
    Settings,
    Step,
    differences,
    is_measured,
    judge,
    propose,
    rate_of,
    settings_in,
)
from dltui.engine.job.changing import Changer, Refused, Unanswered
from dltui.engine.job.watch import Job
from dltui.model.errors import UsageError, one_line
from dltui.model.knobs import show_settings
from dltui.protocol.promises import MEANINGS, Promise, at_least, weakest
from dltui.report.promises import options_for, promise_words
from dltui.report.verdicts import job_tuning_lines
from dltui.session.reading import Entry
from dltui.session.state import Trial

_OF_SETTINGS = ("too_few_workers", "io_wait", "short_prefetch")  # their advice is what has just been tried
_LOOK_EVERY_S = 0.2
_UNDISTURBED_PATIENCE_S = 12
_RATE_LASTS_S = 30
_LEAST_PATIENCE_S = 180  # longer than the probe gives new workers


class _Reading(NamedTuple):
    trials: list[int]
    at: float
    rate: Estimate


class _Over(Exception):
    """The search cannot go on. Its text is a sentence that says why."""


class JobTuner:
    def __init__(self, job: Job, changer: Changer) -> None:
        self._job = job
        self._changer = changer
        self._recorder = job.engine.recorder
        self._task: asyncio.Future[None] | None = None
        self._name = ""
        self._patience_s = 0.0
        self._allowed: list[Promise] = []
        self._tuning = JobTuning()
        self._asked: Settings = {}
        self._asked_remedy = ""
        self._undisturbed: _Reading | None = None

    @property
    def is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    async def note_rate(self, name: str, may_wait: bool) -> None:
        """Call it before the loader is tried. That takes cores from the job, so a rate with it would be too low."""
        deadline = time.monotonic() + _UNDISTURBED_PATIENCE_S
        while True:
            trials = [each.ingest.trial for each in self._job.named(name)]
            if self._undisturbed_rate(trials):
                return
            if all(map(is_measured, trials)) and (rate := rate_of(trials)):
                self._undisturbed = _Reading([each.id for each in trials], time.monotonic(), rate)
                return
            if not may_wait or time.monotonic() > deadline:
                return
            await asyncio.sleep(_LOOK_EVERY_S)

    def _undisturbed_rate(self, trials: list[Trial]) -> Estimate | None:
        reading = self._undisturbed
        if reading and reading.trials == [each.id for each in trials] and time.monotonic() - reading.at < _RATE_LASTS_S:
            return reading.rate
        return None

    def start(self, name: str, budget_s: float, allowed: list[Promise], refusal: Refused | None = None) -> None:
        """No change is begun after the budget. One that has been is measured to its end."""
        self._name, self._allowed = name, allowed
        self._patience_s = max(budget_s, _LEAST_PATIENCE_S)
        self._tuning = JobTuning()
        self._recorder.record({"type": "activity", "activity": "tuning", "tuning": {"best": None}})
        self._task = asyncio.ensure_future(self._run(time.monotonic() + budget_s, refusal))

    async def stop(self) -> None:
        if self._task and not self._task.done():
            await asyncio.sleep(0)  # a task that has not begun would not report
            self._task.cancel()
            await asyncio.wait([self._task])

    def _trials(self) -> list[Trial]:
        if not (running := self._job.named(self._name)):
            raise _Over("It gave up: the loader is no longer in use.")
        return [each.ingest.trial for each in running]

    def _promise_in_force(self) -> Promise:
        return weakest(trial.promise or "identical" for trial in self._trials())

    def _evidence(self) -> Evidence:
        node = self._recorder.node
        job = analysis.Job(Entry(trial.id, trial, node) for trial in node.trials)
        entries = [job.entries[trial.id - 1] for trial in self._trials()]
        return Evidence(max(entries, key=lambda entry: job.measures(entry).wait), job)

    def _check_it_holds(self) -> None:
        """What was measured before the job went back by itself is no longer on offer."""
        for watched in self._job.named(self._name):
            if answer := watched.changes.gone_back:
                tuning = self._tuning
                tuning.start = tuning.best = watched.changes.expected
                tuning.refused, tuning.remedy = differences(tuning.start, self._asked), answer["remedy"]
                raise _Over(f"It went back to its own settings: {answer['reason'].removesuffix('.')}.")

    async def _measure(self, settings: Settings) -> Estimate:
        """Waits until every rank has run long enough with them."""
        deadline = time.monotonic() + self._patience_s
        while time.monotonic() < deadline:
            trials = self._trials()
            self._check_it_holds()
            is_in_force = all(settings_in(trial.knobs) == settings for trial in trials)
            if is_in_force and all(map(is_measured, trials)) and (rate := rate_of(trials)):
                return rate
            await asyncio.sleep(_LOOK_EVERY_S)
        raise _Over(f"It gave up: too few batches came in {self._patience_s:.0f} s.")

    async def _restore(self) -> None:
        """The best settings have been in force, so they are known to fit and to be allowed."""
        best = self._tuning.best
        changes = differences(self._asked, best)
        for watched in self._job.named(self._name):
            changes |= differences(watched.changes.expected, best)
        if changes:
            await self._changer.make(self._name, changes, self._allowed)
            self._asked = best

    def _refused(self, changes: Settings, refusal: Refused) -> _Over:
        self._tuning.refused, self._tuning.remedy = changes, refusal.remedy
        return _Over(f"It cannot be changed while it runs: {refusal.reason}.")

    async def _change_to(self, settings: Settings) -> None:
        """Raises UsageError if only these settings are ruled out."""
        changes, allowed = differences(self._tuning.best, settings), self._allowed
        # Persistent workers are an extra: the search goes on without them, and they may not weaken the promise.
        is_extra = "persistent" in changes
        try:
            offer = await self._changer.offer(self._name, changes)
        except Refused as refusal:
            self._check_it_holds()
            if is_extra:
                raise UsageError(refusal.reason) from None
            raise self._refused(changes, refusal) from None
        if is_extra:
            allowed = [each for each in at_least(self._promise_in_force()) if each in allowed]
            if offer.promise not in allowed:
                raise UsageError(f"it would be only {offer.promise}, which is weaker than what is in force")
        elif offer.promise not in allowed:
            self._tuning.refused, self._tuning.remedy = changes, offer.remedy
            words = promise_words(offer.promise, offer.reason)
            raise _Over(f"{show_settings(changes)} needs {options_for(offer.promise)}, or a yes. {words}")
        self._asked = settings
        self._asked_remedy = offer.remedy
        await self._changer.make(self._name, changes, allowed, is_on_trial=True)

    async def _try(self, settings: Settings, before: Estimate) -> tuple[Step, Estimate]:
        self._recorder.record({"type": "activity", "activity": f"tuning, {show_settings(settings)}"})
        try:
            await self._change_to(settings)
        except Unanswered:
            raise
        except UsageError as error:
            return Step(settings, problem=str(error)), before
        after = await self._measure(settings)
        return judge(settings, before, after, self._tuning.steps), after

    async def _search(self, deadline: float, refusal: Refused | None) -> None:
        tuning = self._tuning
        self._trials()  # This ends the search if the loader is no longer in use.
        for watched in self._job.named(self._name):
            watched.changes.gone_back = None
            tuning.start = tuning.best = self._asked = watched.changes.expected
        rate = self._undisturbed_rate(self._trials()) or await self._measure(tuning.start)
        tuning.first_rate = tuning.best_rate = rate
        while not isinstance(proposal := propose(self._evidence(), tuning.steps), str):
            if refusal:
                raise self._refused(differences(tuning.best, proposal), refusal)
            if tuning.steps and time.monotonic() > deadline:
                raise _Over("The time ran out; tuning again may gain more.")
            step, after = await self._try(proposal, rate)
            tuning.steps.append(step)
            if step.is_kept:
                self._changer.keep(self._name)
                tuning.best = proposal
                tuning.best_rate = rate = after
                tuning.remedy = self._asked_remedy
            else:
                await self._restore()
                rate = await self._measure(tuning.best)
                if not tuning.changes:
                    tuning.first_rate = tuning.best_rate = rate  # The next step's gain is reckoned from this too.
        if refusal and not self._trials()[0].traits.get("changeable"):
            raise self._refused({}, refusal)
        tuning.ending = proposal
        trials = self._trials()
        if (trials[0].traits.get("world_size") or 1) > len(trials):
            host = self._recorder.node.machine.host
            tuning.ending += f" That is as measured on {host}. If another node holds the job back now, tune again."

    async def _settle(self) -> None:
        """Leaves the job with the best settings, or records those that it has instead."""
        tuning = self._tuning
        with contextlib.suppress(asyncio.CancelledError, _Over):
            tuning.promise = self._promise_in_force()
            try:
                await self._restore()
            except UsageError as error:
                tuning.ending += f" {show_settings(tuning.best)} could not be restored: {error}"
                tuning.best = settings_in(self._trials()[0].knobs)
                self._recorder.notice(tuning.ending, error=True)
            if not tuning.changes and any(step.gain for step in tuning.steps):
                tuning.ending += f" What was tried meanwhile was {tuning.promise}: {MEANINGS[tuning.promise]}."

    def _remaining_advice(self) -> Finding | None:
        """The leading finding, of those whose cure the tuning has not just tried."""
        # An engine has only its own machine's log, so it cannot tell which ranks the session lacks.
        facts, settled = self._evidence(), ["healthy", "unseen_ranks"]
        if "workers" in facts.trial.traits.get("changeable", ()) and not facts.lacks_bandwidth:
            settled += _OF_SETTINGS
        for finding in findings_of(facts.entry, facts.job):
            if finding.cause not in settled and "workers" not in dict(finding.settings):
                return finding
        return None

    async def _run(self, deadline: float, refusal: Refused | None) -> None:
        tuning, advice = self._tuning, None
        try:
            await self._search(deadline, refusal)
            advice = self._remaining_advice()
        except asyncio.CancelledError:
            tuning.ending = "It was stopped."
        except _Over as over:
            tuning.ending = str(over)
        except UsageError as error:
            tuning.ending = f"It gave up: {str(error).removesuffix('.')}."
        except Exception as error:
            tuning.ending = f"It gave up: the engine met {one_line(error)}."
        await self._settle()
        self._report(advice)

    def _report(self, advice: Finding | None) -> None:
        tuning = self._tuning
        trial = next((each for each in reversed(self._recorder.node.trials) if each.loader == self._name), None)
        report = job_tuning_lines(tuning, trial, advice)
        best = dict(trial.knobs) if trial else {}
        if tuning.best:
            best.pop("prefetch", None)
            best |= {"persistent": False, **tuning.best}
        self._recorder.record({"type": "activity", "activity": "", "tuning": {"best": best, "report": report}})
        self._recorder.dashboard_notice(f"{report[0]} The Findings tab has the rest.")
