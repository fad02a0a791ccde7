"""The name of a job's loader, such as `train (Photos, train.py:12)`. Logs and exports hold it as that one text."""

from __future__ import annotations

from typing import NamedTuple

TRAINING = "train"
VALIDATION = "val"
TEST = "test"
UNKNOWN_ROLE = "loader"


class LoaderName(NamedTuple):
    label: str
    """Its role, or the name that the user has given it."""
    details: str = ""
    """What it loads and where it is made. A name that the user has given has none."""

    def __str__(self) -> str:
        return f"{self.label} ({self.details})" if self.details else self.label

    @classmethod
    def parse(cls, text: str) -> LoaderName:
        label, _, rest = text.partition(" (")
        return cls(label, rest.rpartition(")")[0])

    @property
    def role(self) -> str:
        return self.label.partition(" ")[0]

    @property
    def evaluates(self) -> bool:
        return self.role in (VALIDATION, TEST)
