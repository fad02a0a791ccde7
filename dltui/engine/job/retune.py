"""Passing a change of settings on to a running job: to every rank, on every machine."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from typing import Any, Protocol

from dltui.analysis.resource_fit import BatchCost, Footprint, why_too_big
from dltui.analysis.tuning import DEFAULT_BUDGET_S
from dltui.engine.job.shared_changes import SharedChanges
from dltui.engine.job.tuner import JobTuner
from dltui.engine.job.watch import Job, Watched
from dltui.engine.system import processes
from dltui.model.errors import UsageError
from dltui.model.knobs import parse_settings, show_settings
from dltui.protocol.commands import ChangeFile, LoaderChange, Set, Tune
from dltui.protocol.wire import encode
from dltui.session.state import is_training
from dltui.workloads.dataloader_knobs import LIVE_KNOBS

_PERSISTENT_STREAMS = "Its workers persist, so after an epoch that is left early, random augmentation will differ."
_FRESH_SEEDS = "New workers get fresh seeds, so random augmentation will differ from an unchanged run's."
_IF_IT_FAILS = "If the change fails, the loader goes on as it was, and the Log tab says why."
_WHAT_TUNING_DOES = "Workers and prefetch are changed and measured, and what does not help is undone."
_ANSWER_PATIENCE_S = 5


def _parsed(given: Mapping[str, object]) -> dict[str, int]:
    return {name: int(value) for name, value in parse_settings(LIVE_KNOBS, given).items()}


class Door(Protocol):
    """The way into a job that dltui has attached to."""

    @property
    def is_inside(self) -> bool: ...

    @property
    def question(self) -> str:
        """What the user has yet to be told of going in."""

    async def enter(self) -> None: ...


class Retuner:
    def __init__(self, job: Job, allows_changes: bool, door: Door | None = None) -> None:
        self.has_changed = False
        self.tuner = JobTuner(job, self._change)
        self._allows_changes, self._door = allows_changes, door
        self._job, self._engine = job, job.engine
        self._shared = SharedChanges(job.engine.log.parent)
        self._relayed: set[asyncio.Future[Any]] = set()
        job.engine.on_set, job.engine.on_tune = self._set, self._tune
        job.engine.on_tick.append(self._take_from_other_machines)

    async def _go_in(self, request: Set | Tune, question: str) -> None:
        """Raises UsageError until the user has agreed to the change, and to the probe if there is none yet."""
        door = self._door if self._door and not self._door.is_inside else None
        if not (self._allows_changes or request.get("consent")):
            raise UsageError(question + (door.question if door else ""), code="needs_consent")
        if door:
            await door.enter()

    async def _tune(self, request: Tune) -> str:
        if self.tuner.is_running and request.get("only") == "start":
            return "The job is being tuned already."
        if self.tuner.is_running or request.get("only") == "stop":
            await self.tuner.stop()
            return "The tuning was stopped, with the best settings that it had measured."
        await self._go_in(request, f"Tune the running job? {_WHAT_TUNING_DOES} {_FRESH_SEEDS}")
        name = self._chosen(request.get("loader"))
        self.tuner.start(name, request.get("budget", DEFAULT_BUDGET_S))
        return f"Tuning {name}. Press t again to stop."

    def _chosen(self, wanted: str | None) -> str:
        """By default the training loader, or the one that has been used most."""
        trials = [each.ingest.trial for each in self._job.loaders.values() if each.ingest.trial.kind == "dataloader"]
        if not trials:
            raise UsageError("the job is not using a DataLoader yet")
        matching = [each for each in trials if each.loader == wanted] or [
            each for each in trials if (wanted or "") in each.loader
        ]
        if not matching:
            raise UsageError.unknown("loader", wanted or "", sorted({trial.loader for trial in trials}))
        return max(matching, key=lambda trial: (is_training(trial.loader), trial.totals().ns)).loader

    async def _set(self, request: Set) -> str:
        lists = request["settings"]
        if request.get("source") or not lists or lists.keys() - {knob.name for knob in LIVE_KNOBS}:
            raise UsageError("only workers and prefetch can change in a running job; batch size and data never do")
        if any(len(values) != 1 for values in lists.values()):
            raise UsageError("a running job takes one value for each setting, not a sweep")
        settings = _parsed({name: values[0] for name, values in lists.items()})
        if self.tuner.is_running:
            raise UsageError("the job is being tuned; t stops that")
        is_outside = self._door and not self._door.is_inside
        name = "the training loader" if is_outside else self._chosen(request.get("loader"))
        seeds = (
            f" {_FRESH_SEEDS}" * ("workers" in settings) if is_outside else self._effect_on_augmentation(name, settings)
        )
        await self._go_in(request, f"Change {name} of the running job to {show_settings(settings)}?{seeds}")
        return await self._change(self._chosen(request.get("loader")), settings)

    async def _change(self, name: str, settings: dict[str, int]) -> str:
        seeds = self._effect_on_augmentation(name, settings)
        text = await self._apply(name, settings, seeds)
        self._shared.announce(ChangeFile(loader=name, settings=settings, note=seeds))
        return text

    def _effect_on_augmentation(self, name: str, settings: dict[str, int]) -> str:
        knobs = [each.ingest.trial.knobs for each in self._job.named(name)]
        if any(each.get("workers") != settings.get("workers", each.get("workers")) for each in knobs):
            return f" {_FRESH_SEEDS}"
        return f" {_PERSISTENT_STREAMS}" if any(each.get("persistent") for each in knobs) else ""

    def _footprint(self, watched: Watched) -> Footprint:
        process = self._engine.sampler.table.get(watched.pid)
        now = processes.describe(process) if process else {}
        cost = watched.ingest.batch_cost or BatchCost()
        return Footprint(watched.ingest.trial, cost, now.get("files"), now.get("files_limit"))

    async def _check_room(self, name: str, settings: dict[str, int]) -> None:
        """A loader without workers, or a change to none, is refused by the job itself."""
        deadline = time.monotonic() + _ANSWER_PATIENCE_S
        while any(
            each.ingest.trial.knobs.get("workers") and not each.ingest.batch_cost for each in self._job.named(name)
        ):
            if time.monotonic() > deadline:
                raise UsageError(f"no batch of {name} has been measured yet, so the change is not known to fit")
            await asyncio.sleep(0.1)
        if reason := why_too_big(
            map(self._footprint, self._job.named(name)), settings, self._engine.recorder.node.system
        ):
            raise UsageError(reason)

    async def _apply(self, name: str, settings: dict[str, int], note: str) -> str:
        await self._check_room(name, settings)
        loaders = self._job.named(name)
        answers = []
        for reporter, watched in self._job.loaders.items():
            if watched in loaders and watched.ingest.consumer:
                watched.answer, watched.refusal = asyncio.get_running_loop().create_future(), None
                answers.append(watched.answer)
                watched.ingest.consumer.write(encode(LoaderChange(reporter=reporter, settings=settings)))
        done = (await asyncio.wait(answers, timeout=_ANSWER_PATIENCE_S))[0] if answers else set()
        replies = {answer.result()["when"]: answer.result()["reason"] for answer in done}
        if set(replies) == {"refused"}:
            raise UsageError(f"{name} cannot be changed: {replies['refused']}")
        self.has_changed = True
        when = f"from its next epoch, as {replies['next epoch']}" if "next epoch" in replies else "from its next batch"
        when = when if done else "once the job answers"
        refused = f" Some ranks refused: {replies['refused']}." if "refused" in replies else ""
        text = f"{name} runs with {show_settings(settings)} {when}.{refused}{note}"
        self._engine.recorder.notice(text)
        return f"{text} {_IF_IT_FAILS}"

    def _take_from_other_machines(self) -> None:
        for path, change in self._shared.waiting().items():
            if self._job.named(change["loader"]):  # otherwise this machine has yet to open it
                self._shared.taken.add(path)
                task = asyncio.ensure_future(self._relay(change))
                self._relayed.add(task)
                task.add_done_callback(self._relayed.discard)

    async def _relay(self, change: ChangeFile) -> None:
        try:
            await self._apply(change["loader"], _parsed(change["settings"]), change["note"])
        except UsageError as error:
            self._engine.recorder.notice(f"On {self._engine.machine.machine.host}, {error}", error=True)
