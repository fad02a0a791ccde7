"""What a session lacks, and why.

A gap is left out of counts and of time alike. The verdict, findings about speed, predictions and a sweep's ranking are
withheld if over a tenth of the recent minutes is missing on any rank, or if waiting all through the gap would make the
job starved.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from dltui.model import units

_MOST_GAPS = 50
_WHAT = {
    "measurements": "Measurements",
    "output": "Lines of the job's output",
    "calls": "Single calls",
    "trace": "Parts of the trace",
    "rows": "Rows of the history",
}
_WHY = {
    "damage": "{file} is damaged",
    "missing": "{file} is gone",
    "cut_off": "{file} is cut off",
    "disk_full": "the disk was full",
    "storage": "the storage did not take them",
    "dropped": "the engine fell behind, and they were dropped",
    "budget": "the session had used its share of the disk",
}


@dataclass
class Gap:
    """Records that are missing. docs/sessions.md lists the values of `what` and `cause`."""

    what: str
    cause: str
    start_s: float | None = None
    end_s: float | None = None
    """None if nothing tells how much came after."""
    records: int | None = None
    file: str = ""
    trials: list[int] = field(default_factory=list)
    """Those that were under way."""
    lost_host: str | None = None
    """The machine whose records stop here, while those of the job's others go on."""

    @property
    def touches_figures(self) -> bool:
        """Otherwise the totals, and all that is worked out from them, are whole."""
        return self.what == "measurements"

    def __str__(self) -> str:
        text = f"{_WHAT.get(self.what, 'Records')} are missing"
        if self.start_s is not None and self.end_s is None:
            text += f" after {units.clock(self.start_s)}"
        elif self.start_s is not None and self.end_s is not None:
            start, end = units.clock(self.start_s), units.clock(self.end_s)
            text += f" at {start}" if start == end else f" from {start} to {end}"
        if self.records:
            text += f" ({units.plural(self.records, 'record')})"
        why = _WHY.get(self.cause, self.cause).replace("{file}", self.file)
        if self.lost_host:
            why = f"{self.lost_host} is lost, and {why}"
        return f"{text}: {why}."


def add_gap(gaps: list[Gap], new: Gap) -> None:
    """Gaps of one kind become one where they touch, or when there are too many to list."""
    last = next((gap for gap in reversed(gaps) if (gap.what, gap.cause) == (new.what, new.cause)), None)
    if last is None or (len(gaps) < _MOST_GAPS and (new.start_s or 0) > (last.end_s or 0)):
        gaps.append(new)
        return
    last.start_s, last.end_s = min(last.start_s or 0, new.start_s or 0), new.end_s
    if last.records and new.records:
        last.records += new.records
    else:
        last.records = None
    last.trials = sorted({*last.trials, *new.trials})
