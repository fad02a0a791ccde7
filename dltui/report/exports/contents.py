"""What every format is written from."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dltui.report.run_words import part_words, verdict_lines
from dltui.report.summary import summary
from dltui.report.whole_run import RunVerdict, run_verdict
from dltui.session.history import History, is_in_the_part, part_of

if TYPE_CHECKING:
    from dltui.report.timeline import Timeline

Writers = dict[str, Callable[[Path], object]]
"""For each file's name, what writes it to a path."""


class Contents:
    def __init__(self, history: History) -> None:
        self.history = history
        self.session = history.session
        self.gaps = history.gaps()
        self.entries = [entry for entry in self.session.entries() if is_in_the_part(entry)]

    @cached_property
    def verdict(self) -> RunVerdict | None:
        """None for a profile."""
        return run_verdict(self.session.entries())

    @property
    def verdict_lines(self) -> list[str]:
        """A job's verdict as plain text. It is empty for a profile."""
        if self.verdict is None:
            return []
        return list(filter(None, [part_words(self.session), *verdict_lines(self.verdict)]))

    @cached_property
    def summary(self) -> dict[str, Any]:
        whole = summary(self.session, self.gaps)
        if self.session.span:
            numbers = {entry.number for entry in self.entries}
            whole["trials"] = [trial for trial in whole["trials"] if trial["trial"] in numbers]
            whole["part"] = dict(zip(("from_s", "to_s"), part_of(self.session), strict=True))
        return whole

    @cached_property
    def timeline(self) -> Timeline:
        from dltui.report.timeline import timeline_of  # It imports numpy, which most formats do without.

        return timeline_of(self.history, self.gaps)
