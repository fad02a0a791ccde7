"""What every format is written from."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dltui.session.history import History

if TYPE_CHECKING:
    from dltui.report.timeline import Timeline

Writers = dict[str, Callable[[Path], object]]
"""For each file's name, what writes it to a path."""


class Contents:
    def __init__(self, history: History) -> None:
        self.history = history
        self.session = history.session
        self.gaps = history.gaps()

    @cached_property
    def timeline(self) -> Timeline:
        from dltui.report.timeline import timeline_of  # It imports numpy, which most formats do without.

        return timeline_of(self.history, self.gaps)
