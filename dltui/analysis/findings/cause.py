"""What a file in `causes` declares."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto

from dltui.analysis.findings.evidence import Evidence


class Harm(Enum):
    """What a cause does to the training. Findings are listed in this order. The waits are sorted together, by size."""

    STOPS_IT = auto()
    SPOILS_THE_DATA = auto()
    WILL_END_IT = auto()
    LOSES_SAMPLES = auto()
    HOLDS_UP_OTHER_RANKS = auto()
    NOTHING = auto()
    """The loader is healthy. Such a claim hides the waits."""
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
    """Of claims with the same harm, the heaviest leads.

    For a stage or an epoch's start it is the share of the wait, and a claim under 0.25 is not shown.
    """


@dataclass(frozen=True)
class Cause:
    name: str
    harm: Harm
    rule: Callable[[Evidence], Iterable[Claim]]
    sample: str
    """What `dltui sample:NAME` runs: a one-line docstring, and a `loader` with this fault and a knob to cure it."""
    named_however_small: bool = False


@dataclass(frozen=True)
class Finding:
    cause: str
    where: str
    evidence: str
    advice: str
    gain: float | None = None
    """The most that the fix could add to the throughput: 0.5 is half as much again."""
