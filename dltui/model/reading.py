"""What a rate is for: what was read, what was decoded and what was passed over."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """None stands where the source does not say, and an empty text where there is nothing."""

    read: str | None = None
    decoded: str | None = None
    passed_over: str | None = None

    @classmethod
    def of(cls, detail: str, phrases: Mapping[str, Sequence[str]]) -> Reading:
        """From a workload's detail, and what its kind gave to `Context.describe`."""
        joined = {name: "; ".join(own) for name, own in phrases.items()}
        read = joined.get("read") or detail
        if detail and joined.get("read"):
            read = f"{detail} ({read})"
        return cls(read or None, joined.get("decoded"), joined.get("passed_over"))

    @property
    def is_told(self) -> bool:
        return self.decoded is not None or self.passed_over is not None

    def clauses(self) -> list[str]:
        if not self.is_told:
            return [self.read] if self.read else []
        parts = {"read": self.read, "decoded": self.decoded, "passed over": self.passed_over}
        return [f"{verb} {what or 'nothing'}" for verb, what in parts.items() if what is not None]

    def __str__(self) -> str:
        return " · ".join(self.clauses())
