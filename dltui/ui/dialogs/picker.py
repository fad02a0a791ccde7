"""Choosing another dataset, or a training job to attach to."""

from __future__ import annotations

import asyncio
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option
from textual.worker import get_current_worker

from dltui.engine.system.training_jobs import find_jobs
from dltui.model.errors import UsageError
from dltui.model.text import script_of
from dltui.model.waiting import in_thread
from dltui.session import preferences
from dltui.sources import discovery
from dltui.sources.resolving import resolve
from dltui.sources.samples import SAMPLE_DATASETS, samples
from dltui.ui.dialogs.prompts import Dialog, plain
from dltui.ui.watch import Watch

_FOUND, _JOBS = "In this folder", "Training jobs"


class Picker(Dialog[str | Watch]):
    DEFAULT_CSS = """
    Picker > .frame { height: 90%; max-height: 44; width: 100; }
    Picker Input { margin: 0 0 1 0; }
    Picker OptionList {
        height: 1fr; max-height: 100%; background: $background; scrollbar-size-vertical: 1;
        text-wrap: nowrap; text-overflow: ellipsis;
    }
    Picker OptionList > .option-list--option-highlighted {
        background: $surface; color: $primary; text-style: bold reverse;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("tab", "complete", priority=True),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._groups: dict[str, dict[str, str]] = {
            "Paths": {},
            _JOBS: {},
            "Recent": {},
            _FOUND: {},
            "Samples": {},
            "A tour of faults": {},
        }
        self._jobs: dict[str, Watch] = {}
        self._offered: list[str | None] = []

    def compose(self) -> ComposeResult:
        with self.frame("Dataset", "↑↓ choose · tab completes · enter opens · esc cancels"):
            yield Input(placeholder="A path, FILE.py:NAME or hf://OWNER/NAME", compact=True, select_on_focus=False)
            yield OptionList(compact=True)
            yield Static(classes="problem")

    def on_mount(self) -> None:
        self.query_one(OptionList).can_focus = False
        self.run_worker(self._search, thread=True)

    def _search(self) -> None:
        worker, add = get_current_worker(), self.app.call_from_thread
        for source, about in samples().items():
            if source.partition(":")[2] in ("", *SAMPLE_DATASETS):
                self._groups["Samples"][source] = about
            else:
                self._groups["A tour of faults"][source] = about
        in_thread(lambda: add(self._offer, "Recent", dict.fromkeys(preferences.recent_sources(), "")))
        jobs = {f"{script_of(job.command)}, pid {job.process.pid}": job for job in find_jobs()}
        self._jobs = {name: Watch(job.process.pid, str(job.process.start)) for name, job in jobs.items()}
        add(self._offer, _JOBS, dict.fromkeys(jobs, "attach to it, and end this profile"))
        for source, kind in discovery.find_datasets(lambda: worker.is_cancelled):
            add(self._offer, _FOUND, {**self._groups[_FOUND], source: kind})

    def _offer(self, group: str, sources: dict[str, str]) -> None:
        if not self.is_attached:
            return
        self._groups[group] = sources
        typed = self.query_one(Input).value.lower()
        listing = self.query_one(OptionList)
        chosen = self._highlighted()
        options: list[Option] = []
        self._offered = []
        for name, members in self._groups.items():
            matching = [source for source in members if name == "Paths" or typed in source.lower()]
            if matching:
                options.append(Option(plain(name, "bold"), disabled=True))
                options += [
                    Option(Text.assemble(plain(f"  {each:<27} "), plain(members[each], "dim"))) for each in matching
                ]
                self._offered += [None, *matching]
        listing.clear_options().add_options(options)
        listing.highlighted = None
        if chosen and chosen in self._offered:
            listing.highlighted = self._offered.index(chosen)

    def _highlighted(self) -> str | None:
        at = self.query_one(OptionList).highlighted
        return None if at is None else self._offered[at]

    def on_input_changed(self, event: Input.Changed) -> None:
        async def complete() -> None:
            self._offer("Paths", dict.fromkeys(await asyncio.to_thread(discovery.completions, event.value), ""))

        self.query_one(OptionList).highlighted = None
        self.run_worker(complete(), group="completion", exclusive=True)

    def action_move(self, direction: int) -> None:
        listing = self.query_one(OptionList)
        if direction > 0:
            listing.action_cursor_down()
        else:
            listing.action_cursor_up()

    def action_complete(self) -> None:
        field = self.query_one(Input)
        completed = self._highlighted() or discovery.common_start(field.value, filter(None, self._offered))
        field.value, field.cursor_position = completed, len(completed)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if source := self._highlighted() or event.value.strip():
            self.run_worker(self._open(source), group="open", exclusive=True)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.run_worker(self._open(self._offered[event.option_index] or ""), group="open", exclusive=True)

    async def _open(self, text: str) -> None:
        if text in self._jobs:
            self.dismiss(self._jobs[text])
            return
        try:
            source = await asyncio.to_thread(resolve, text)
        except UsageError as error:
            self.query_one(".problem", Static).update(plain(str(error)))
        else:
            remembering = in_thread(lambda: preferences.remember_source(source.portable))
            await asyncio.wait([asyncio.wrap_future(remembering)], timeout=1)  # the home's storage may hang
            self.dismiss(source.portable)
