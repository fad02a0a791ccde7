"""What a file in `causes` declares."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto

from dltui.analysis.findings.evidence import Evidence


class Harm(Enum):
    """What a cause does to the training. Findings are listed in this order, but the last three by their cost."""

    STOPS_IT = auto()
    SPOILS_THE_DATA = auto()
    WILL_END_IT = auto()
    LOSES_SAMPLES = auto()
    HOLDS_UP_OTHER_RANKS = auto()
    NOTHING = auto()
    WAIT_BETWEEN_EPOCHS = auto()
    WAIT_FOR_ONE_STAGE = auto()
    WAIT_FOR_CAPACITY = auto()


@dataclass(frozen=True)
class Claim:
    """What a rule has found, in words."""

    where: str
    evidence: str
    advice: str
    gain: float | None = None
    weight: float = 0
    """Of claims with the same harm, the heaviest leads. For a stage or an epoch's start, its share of the wait."""


@dataclass(frozen=True)
class Cause:
    name: str
    harm: Harm
    rule: Callable[[Evidence], Iterable[Claim]]
    sample: str
    """A script whose `loader` has this fault, and a knob that cures it. `dltui sample:NAME` runs it."""
    named_however_small: bool = False


@dataclass(frozen=True)
class Finding:
    cause: str
    where: str
    evidence: str
    advice: str
    gain: float | None = None
    """The most that the fix could add to the throughput: 0.5 is half as much again."""
