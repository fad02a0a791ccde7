"""The commands that change a running job, and the user's consent to them."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any, Protocol

from dltui.analysis.job_tuning import Settings, differences, first_question, settings_in
from dltui.analysis.tuning import DEFAULT_BUDGET_S
from dltui.engine.job.changing import Changer, Offer, Refused
from dltui.engine.job.tuner import JobTuner
from dltui.engine.job.watch import Job
from dltui.model.errors import UsageError
from dltui.model.knobs import parse_settings, show_settings
from dltui.protocol.commands import AttachTask, ChangeFile, RunTask, Set, Tune
from dltui.protocol.promises import Promise, at_least, weakest
from dltui.report.promises import BEFORE_TRYING, promise_words
from dltui.session.state import is_training
from dltui.workloads.dataloader_knobs import LIVE_KNOBS

_WHAT_TUNING_DOES = "Its workers and their settings are changed and measured, and what does not help is undone."
_IF_IT_FAILS = "If it fails later, the job goes back to its own settings, and the Log tab says why."


def _parsed(given: Mapping[str, object]) -> Settings:
    return {name: value for name, value in parse_settings(LIVE_KNOBS, given).items() if isinstance(value, int)}


class Attachment(Protocol):
    """dltui's hold on a job that it did not start, through which the probe can be put in."""

    @property
    def is_inside(self) -> bool: ...

    @property
    def question(self) -> str:
        """What the user has yet to be told of going in."""

    async def enter(self) -> None: ...


class Retuner:
    def __init__(self, job: Job, task: RunTask | AttachTask, attachment: Attachment | None = None) -> None:
        self._job, self._engine = job, job.engine
        self._task, self._attachment = task, attachment
        self._changer = Changer(job)
        self.tuner = JobTuner(job, self._changer)
        self._relayed: set[asyncio.Future[Any]] = set()
        self._relaying = asyncio.Lock()
        self._undoing: dict[str, ChangeFile] = {}
        """By loader, what would undo the change that another machine's tuner has on trial."""
        job.engine.on_set, job.engine.on_tune = self._set, self._tune
        job.engine.on_tick.append(self._take_from_other_machines)

    def _allowed(self, request: Set | Tune) -> list[Promise]:
        """By the session's options, or by a yes to a question."""
        granted: list[Promise] = []
        if self._task["allow_changes"]:
            granted.append("same_data" if self._task["allow_reorder"] else "same_order")
        if request.get("consent"):
            granted.append(request.get("promise") or "same_order")
        if not granted:
            return []
        return at_least(weakest(granted))

    async def _go_in(self, request: Set | Tune, question: str) -> None:
        """From outside the loader cannot be tried, so this question covers both the probe and a safe change."""
        if self._attachment and not self._attachment.is_inside:
            if not self._allowed(request):
                raise UsageError.question(f"{question}{self._attachment.question} {BEFORE_TRYING}")
            await self._attachment.enter()

    def _check_consent(self, request: Set | Tune, question: str, offer: Offer) -> None:
        if offer.promise not in self._allowed(request):
            raise UsageError.question(f"{question} {promise_words(offer.promise, offer.reason)}", offer.promise)

    async def _tune(self, request: Tune) -> str:
        if self.tuner.is_running and request.get("only") == "start":
            return "The job is being tuned already."
        if self.tuner.is_running or request.get("only") == "stop":
            await self.tuner.stop()
            return "The tuning was stopped, with the best settings that it had measured."
        await self._go_in(request, f"Tune the running job? {_WHAT_TUNING_DOES}")
        name, refusal = self._chosen(request.get("loader")), None
        trials = [trial for trial in self._engine.recorder.node.trials if trial.loader == name]
        await self.tuner.note_rate(name, may_wait=bool(self._allowed(request)))
        try:
            offer = await self._changer.promise_of(name, first_question(trials))
        except Refused as refused:
            refusal = refused  # the tuner then only works out the settings for the next run
        else:
            self._check_consent(request, f"Tune {name} of the running job? {_WHAT_TUNING_DOES}", offer)
        self.tuner.start(name, request.get("budget", DEFAULT_BUDGET_S), self._allowed(request), refusal)
        if refusal:
            return f"{name} cannot be changed: {refusal.reason}."
        return f"Tuning {name}. Press t again to stop."

    def _chosen(self, wanted: str | None) -> str:
        """By default the training loader, or the one that has been used most."""
        in_use = [each.ingest.trial for each in self._job.loaders.values()]
        trials = [trial for trial in in_use if trial.kind == "dataloader" or trial.traits.get("changeable")]
        if not trials and (other := next((each for each in in_use if "loader" in each.traits), None)):
            settings = other.traits.get("settings") or other.traits.get("arguments", {}).values()
            edit = f"edit {', '.join(settings)} in the script" if settings else "edit the script"
            raise UsageError(f"the job's {other.traits['loader']} cannot be changed while it runs: {edit}, and restart")
        if not trials:
            raise UsageError("the job is not using a loader that can be changed yet")
        matching = [each for each in trials if each.loader == wanted]
        if not matching:
            matching = [each for each in trials if (wanted or "") in each.loader]
        if not matching:
            raise UsageError.unknown("loader", wanted or "", sorted({trial.loader for trial in trials}))
        return max(matching, key=lambda trial: (is_training(trial.loader), trial.totals().ns)).loader

    async def _set(self, request: Set) -> str:
        lists = request["settings"]
        if request.get("source") or not lists or lists.keys() - {knob.name for knob in LIVE_KNOBS}:
            raise UsageError(
                "only workers, prefetch and persistent can change in a running job; batch size and data never do"
            )
        if any(len(values) != 1 for values in lists.values()):
            raise UsageError("a running job takes one value for each setting, not a sweep")
        settings = _parsed({name: values[0] for name, values in lists.items()})
        if self.tuner.is_running:
            raise UsageError("the job is being tuned; t stops that")
        await self._go_in(request, f"Change the training loader of the running job to {show_settings(settings)}?")
        name = self._chosen(request.get("loader"))
        offer = await self._changer.offer(name, settings)
        question = f"Change {name} of the running job to {show_settings(settings)}?"
        if not self._allowed(request) and all(each.changes.would_undo(settings) for each in self._job.named(name)):
            raise UsageError.question(f"{question} These are the job's own settings.", offer.promise)
        self._check_consent(request, question, offer)
        text = await self._changer.make(name, settings, self._allowed(request))
        if any(watched.changes.is_in_force for watched in self._job.named(name)):
            text += f" {_IF_IT_FAILS}"
        return text

    async def leave(self) -> None:
        """A change that is still on trial must not outlive dltui, on any machine. They all leave at once."""
        self._engine.on_tick.remove(self._take_from_other_machines)
        for task in tuple(self._relayed):
            task.cancel()
        await self.tuner.stop()
        for name, change in self._undoing.items():
            with contextlib.suppress(UsageError):  # The loader has ended, or `what_stays` will name the change.
                await self._changer.make_here(name, change["settings"], change["allowed"])

    def what_stays(self) -> str:
        """For when dltui leaves the job. It is empty if no loader was ever changed."""
        sentences = []
        for watched in self._job.loaders.values():
            name, changes = watched.ingest.trial.loader, watched.changes
            if changes.is_in_force:
                shown = show_settings(differences(changes.own, changes.expected))
                sentences.append(
                    f"The change stays in force: {name} runs with {shown}. "
                    "So does a loader that the job builds anew in its place, unless that proves unsafe."
                )
        if not sentences and any(trial.promise for trial in self._engine.recorder.node.trials):
            return "No change is in force: the job runs with its own settings."
        return " ".join(dict.fromkeys(sentences))

    def _take_from_other_machines(self) -> None:
        shared = self._changer.shared
        for path, change in shared.waiting().items():
            if self._job.named(change["loader"]):  # otherwise this machine has yet to open it
                shared.taken.add(path)
                task = asyncio.ensure_future(self._relay(change))
                self._relayed.add(task)
                task.add_done_callback(self._relayed.discard)

    def _note_undoing(self, name: str, settings: Settings, allowed: list[Promise]) -> None:
        for watched in self._job.named(name):
            before = watched.changes.expected
            if back := differences(settings_in(before | settings), before):
                self._undoing[name] = ChangeFile(loader=name, settings=back, allowed=allowed)

    async def _relay(self, change: ChangeFile) -> None:
        """One at a time, since each change builds on the one before."""
        async with self._relaying:
            name = change["loader"]
            if not change["settings"]:
                self._undoing.pop(name, None)
                return
            try:
                settings = _parsed(change["settings"])
                offer = await self._changer.offer(name, settings)
                if offer.promise not in change["allowed"]:
                    raise UsageError(f"{name} was not changed. {promise_words(offer.promise, offer.reason)}")
                if change.get("is_on_trial"):
                    self._note_undoing(name, settings, change["allowed"])
                await self._changer.make_here(name, settings, change["allowed"])
                if not change.get("is_on_trial"):
                    self._undoing.pop(name, None)
            except UsageError as error:
                self._engine.recorder.notice(f"On {self._engine.machine.machine.host}, {error}", error=True)
