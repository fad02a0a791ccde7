"""The keys, the tabs, and what the figures mean."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

from rich.table import Table
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from dltui.model.knobs import Knob
from dltui.ui.dialogs.prompts import Dialog, plain
from dltui.ui.keys import COMMANDS, TabCommand

_FIGURES = {
    "samples/s ±": "The trial's mean since its warm-up, and its 95% interval.",
    "call": "One next() on the loader. Its latency is what the consumer waited.",
    "wait": "The part of the consumer's time spent in calls.",
    "Mem": "The memory of the workload and all its workers. What they share counts once.",
    "loading": "Batches that workers have yet to finish.",
    "held": "Finished batches that wait for an earlier one.",
    "ready": "Batches that the consumer could take at once.",
    "settling": "The rate is not yet known to within 20%. It is rough if it stays so.",
    "blocked": "A worker is loading, but waits for storage, a network or a lock.",
    "slow batch": "It took a worker over four times as long as usual.",
    "┊": "A change of settings: a new trial began here.",
    "▼ ━━": "An incident: the job was slower than usual from here on.",
    "↑": "A bar of an earlier dataset, which goes beyond the scale.",
    "┴": "A tick of the time axis, with the clock or the step.",
    "Whole run": "Where the job's time has gone since it began, on all ranks.",
}


class TabHelp(NamedTuple):
    key: int
    title: str
    about: str
    commands: Sequence[TabCommand]


class Help(Dialog[None]):
    DEFAULT_CSS = """
    Help > .frame { height: 100%; max-height: 56; width: 90; }
    Help VerticalScroll { scrollbar-size-vertical: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,question_mark", "dismiss(None)")]

    def __init__(self, tabs: Sequence[TabHelp], settings: Iterable[Knob]) -> None:
        super().__init__()
        self._tabs = tabs
        self._settings = {setting.name: setting.help for setting in settings}

    def _keys(self) -> dict[str, str]:
        keys = {f"{self._tabs[0].key}-{self._tabs[-1].key}, tab": "Show a tab"}
        for tab in self._tabs:
            keys |= {f"{command.label} in tab {tab.key}": command.about for command in tab.commands}
        return keys | {command.label: command.about for command in COMMANDS}

    def compose(self) -> ComposeResult:
        sections = {
            "Keys": self._keys(),
            "Tabs": {f"{tab.key} {tab.title}": tab.about for tab in self._tabs},
            "Figures": _FIGURES,
            "Settings": self._settings,
        }
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        for title, rows in sections.items():
            table.add_row(plain(title, "bold underline"))
            for name, about in rows.items():
                table.add_row(plain(name, "bold"), plain(about))
            table.add_row()
        with self.frame("Help", "↑↓ scroll · esc closes"), VerticalScroll():
            yield Static(table)
