"""How a tab asks for data of its own, which the reading thread works out only while that tab is shown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar, cast

from dltui.analysis.findings import Finding
from dltui.analysis.job import Job
from dltui.session.reading import Entry
from dltui.ui.snapshot import Snapshot

Data = TypeVar("Data")


class Subject(NamedTuple):
    """The trial in focus, the job that it is part of, and the findings that the screen shows for it."""

    entry: Entry
    job: Job
    findings: tuple[Finding, ...]
    judged: Entry
    """The trial that the findings are about. At a job's end that is its slowest rank's, whichever is in focus."""


@dataclass(frozen=True, eq=False)
class TabData(Generic[Data]):
    compute: Callable[[Subject], Data]
    """Runs on the reading thread. It must copy what it returns, since the session's state goes on changing."""
    empty: Data
    """What the tab draws until the first result has come."""
    is_live: bool = False
    """Whether it is worked out for every snapshot, at the full rate. Otherwise it is renewed with the findings."""

    def of(self, snapshot: Snapshot) -> Data:
        if snapshot.focus is None:
            return self.empty
        return cast(Data, snapshot.focus.tab_data.get(self, self.empty))
