"""What a comparison has found."""

from __future__ import annotations

from dataclasses import dataclass, field

from dltui.analysis.verifying.fields import Difference


@dataclass
class Verdict:
    differences: list[Difference] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Why the data cannot be called identical, even if no difference was seen."""
    notes: list[str] = field(default_factory=list)

    @property
    def result(self) -> str:
        if self.differences:
            return "different"
        return "unclear" if self.doubts else "identical"

    def add(self, *differences: Difference | None, where: str = "") -> None:
        """A field keeps the first difference that was seen in it."""
        for each in filter(None, differences):
            if all(each.subject != known.subject for known in self.differences):
                self.differences.append(each.said_of(where) if where else each)
