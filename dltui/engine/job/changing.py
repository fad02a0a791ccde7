"""Asking every rank of a job what a change would promise, and then making it."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from dltui.analysis.job_tuning import Settings
from dltui.analysis.resource_fit import BatchCost, Footprint, why_too_big
from dltui.engine.job.shared_changes import SharedChanges
from dltui.engine.job.watch import Job, Watched
from dltui.engine.system import processes
from dltui.model.errors import UsageError
from dltui.model.knobs import show_settings
from dltui.model.text import sentence
from dltui.protocol.commands import ChangeFile, LoaderChange
from dltui.protocol.events import LoaderTraits
from dltui.protocol.promises import Promise, weakest
from dltui.protocol.records import Answer
from dltui.protocol.wire import encode
from dltui.report.edits import edit_sentence
from dltui.report.promises import promise_words
from dltui.session.state import Trial

CHECK_PATIENCE_S = 120  # the probe first watches two batches, and steps may be slow
_CHANGE_PATIENCE_S = 5  # by then the probe has its verdict


class Refused(UsageError):
    """The probe has tried the loader, and can give the change no promise."""

    def __init__(self, trial: Trial, settings: Settings, answer: Answer) -> None:
        self.reason, self.remedy = answer["reason"].removesuffix("."), answer["remedy"]
        edit = edit_sentence(settings, trial, self.remedy)
        super().__init__(f"{trial.loader} cannot be changed: {self.reason}. {edit}".strip(), code="cannot_change")


class Unanswered(UsageError):
    pass


@dataclass(frozen=True)
class Offer:
    """What the ranks of this machine would do with a change."""

    promise: Promise
    reason: str
    """Why the promise is no stronger."""
    remedy: str = ""
    """What the user's code needs before it can be given the settings itself."""


def _offer_of(answers: Sequence[Answer]) -> Offer:
    promise = weakest(answer["promise"] or "identical" for answer in answers)
    reason = next((answer["reason"] for answer in answers if answer["promise"] == promise), "")
    remedy = next(filter(None, (answer["remedy"] for answer in answers)), "")
    return Offer(promise, reason, remedy)


class Changer:
    def __init__(self, job: Job) -> None:
        self._job, self._engine = job, job.engine
        self._numbers = itertools.count(1)
        self.shared = SharedChanges(job.engine.log.parent)

    def _trial(self, name: str) -> Trial:
        return next(each for each in reversed(self._engine.recorder.node.trials) if each.loader == name)

    async def _send(
        self, name: str, settings: Settings, allowed: Sequence[Promise], patience_s: float
    ) -> dict[str, Answer | None]:
        """Each rank's answer, or None where it did not come in time."""
        number, running = next(self._numbers), self._job.named(name)
        values = {setting: int(value) for setting, value in settings.items()}
        awaited = {}
        for reporter, watched in self._job.loaders.items():
            if watched in running and watched.ingest.consumer:
                change = LoaderChange(reporter=reporter, request=number, settings=values, allowed=list(allowed))
                awaited[reporter] = watched.changes.expect_answer(change)
                watched.ingest.consumer.write(encode(change))
        if not awaited:
            raise UsageError(f"{name} is no longer in use")
        await asyncio.wait(awaited.values(), timeout=patience_s)
        if any(answer.cancelled() for answer in awaited.values()):
            if not self._job.named(name):
                raise UsageError(f"{name} is no longer in use")
            raise UsageError("a later change took its place, or a rank has ended", code="superseded")
        return {reporter: answer.result() if answer.done() else None for reporter, answer in awaited.items()}

    async def _ask(self, name: str, settings: Settings) -> dict[str, Answer]:
        replies = await self._send(name, settings, [], CHECK_PATIENCE_S)
        answers = {reporter: answer for reporter, answer in replies.items() if answer}
        refusal = next((answer for answer in answers.values() if answer["when"] == "refused"), None)
        if answers and settings.get("workers") and not settings.get("persistent"):
            self._note_verdict(name, refusal)
        if refusal:
            raise Refused(self._trial(name), settings, refusal)
        if len(answers) < len(replies):
            raise Unanswered(
                f"the job has not answered in {CHECK_PATIENCE_S} s, and nothing was changed; "
                f"{name} is tried once it has given two more batches, so ask again then"
            )
        return answers

    def _note_verdict(self, name: str, refusal: Answer | None) -> None:
        """The findings must not go on offering what the job has refused."""
        traits = LoaderTraits(were_workers_refused=False, remedy="")
        if refusal:
            traits = LoaderTraits(were_workers_refused=True, remedy=refusal["remedy"])
        for watched in self._job.named(name):
            watched.ingest.record_setup({"type": "setup", "traits": traits, "sites": {}, "code": {}})

    async def promise_of(self, name: str, settings: Settings) -> Offer:
        """What the ranks would promise for these settings, whether or not they would fit."""
        return _offer_of(list((await self._ask(name, settings)).values()))

    async def offer(self, name: str, settings: Settings) -> Offer:
        """Raises UsageError if a rank refuses, or if the change would not fit."""
        answers = await self._ask(name, settings)
        footprints = [
            self._footprint(self._job.loaders[reporter], answer)
            for reporter, answer in answers.items()
            if reporter in self._job.loaders and not self._job.loaders[reporter].changes.would_undo(settings)
        ]
        if reason := why_too_big(footprints, settings, self._engine.recorder.node.system):
            raise UsageError(reason)
        return _offer_of(list(answers.values()))

    def _footprint(self, watched: Watched, answer: Answer) -> Footprint:
        trial, seen = watched.ingest.trial, watched.ingest.batch_cost
        if not (seen or answer["batch_bytes"]) and trial.traits.get("iterable"):
            raise UsageError(f"no batch of {trial.loader} has been measured yet, so the change is not known to fit")
        seen = seen or BatchCost()
        cost = BatchCost(max(seen.bytes, answer["batch_bytes"]), max(seen.descriptors, answer["batch_descriptors"]))
        process = self._engine.sampler.table.get(watched.pid)
        now = processes.describe(process) if process else {}
        return Footprint(
            trial, cost, now.get("files"), now.get("files_limit"), keeps_its_workers=not trial.traits.get("iterable")
        )

    async def make(self, name: str, settings: Settings, allowed: Sequence[Promise], is_on_trial: bool = False) -> str:
        """Makes the change on every machine, and returns what has happened on this one."""
        text = await self.make_here(name, settings, allowed)
        self.shared.announce(ChangeFile(loader=name, settings=settings, allowed=list(allowed), is_on_trial=is_on_trial))
        return text

    def keep(self, name: str) -> None:
        """Tells the other machines that the change on trial has helped."""
        self.shared.announce(ChangeFile(loader=name, settings={}, allowed=[]))

    async def make_here(self, name: str, settings: Settings, allowed: Sequence[Promise]) -> str:
        """Each rank judges it anew, and takes it only with one of these promises."""
        replies = list((await self._send(name, settings, allowed, _CHANGE_PATIENCE_S)).values())
        answers = [answer for answer in replies if answer]
        taken = [answer for answer in answers if answer["when"] in ("now", "next epoch")]
        declined = next((answer for answer in answers if answer not in taken), None)
        if declined and not taken and len(answers) == len(replies):
            if declined["when"] == "refused":
                raise Refused(self._trial(name), settings, declined)
            raise UsageError(f"the change has become {declined['promise']} meanwhile, which was not allowed")
        if taken:
            text = self._made_words(name, settings, taken)
        else:
            text = f"{name} has not been changed to {show_settings(settings)} yet."
        if len(answers) < len(replies):
            who = "Some ranks have" if answers else "The job has"
            text += f" {who} not answered. The change follows then, but only if it is {' or '.join(allowed)}."
        if declined:
            text += f" Some ranks go on as they were. {sentence(declined['reason'])}"
        self._engine.recorder.notice(text)
        return text

    def _made_words(self, name: str, settings: Settings, taken: Sequence[Answer]) -> str:
        when = "batch"
        if later := next((answer for answer in taken if answer["when"] == "next epoch"), None):
            when = f"epoch, as {later['reason']}"
        text = f"{name} runs with {show_settings(settings)} from its next {when}."
        if not any(watched.changes.is_in_force for watched in self._job.named(name)):
            return f"{text} These are the job's own settings."
        return f"{text} {promise_words(_offer_of(taken).promise)}"
