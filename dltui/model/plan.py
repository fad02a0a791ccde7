"""What a session is asked to measure, and for how long."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, cast

from dltui.model.errors import UsageError
from dltui.protocol.commands import LimitsSpec

MAX_SWEEP_TRIALS = 1000
DEFAULT_SECONDS = 10.0
_MOST_SECONDS = 10**9


@dataclass(frozen=True)
class Limits:
    """When a trial starts counting and when it ends: at the first limit reached, or never."""

    seconds: float | None = None
    calls: int | None = None
    epochs: int | None = None
    warmup: int | None = None
    warmup_epochs: int | None = None
    init_runs: int | None = None

    def __post_init__(self) -> None:
        if self.seconds is not None and not self.seconds > 0:
            raise UsageError(f"seconds must be more than 0, not {self.seconds:g}")
        if self.seconds is not None and self.seconds > _MOST_SECONDS:
            raise UsageError(f"seconds must be at most {_MOST_SECONDS:,}")
        for name, least in (("calls", 1), ("epochs", 1), ("init_runs", 1), ("warmup", 0), ("warmup_epochs", 0)):
            value = getattr(self, name)
            if value is not None and value < least:
                raise UsageError(f"{name.replace('_', '-')} must be at least {least}, not {value}")
        if self.warmup is not None and self.warmup_epochs is not None:
            raise UsageError("give warm-up in calls or in epochs, not both")

    def pack(self) -> LimitsSpec:
        return cast(LimitsSpec, asdict(self))

    @property
    def open_ended(self) -> bool:
        return self.seconds is None and self.calls is None and self.epochs is None


def sweep_cases(lists: Mapping[str, Sequence[Any]], repeat: int = 1) -> list[dict[str, Any]]:
    """Every combination of the listed values. Repeats are interleaved, so that drift hits all cases alike."""
    if repeat < 1:
        raise UsageError(f"repeat must be at least 1, not {repeat}")
    trials = math.prod(map(len, lists.values())) * repeat
    if not 0 < trials <= MAX_SWEEP_TRIALS:
        raise UsageError(f"a sweep may have 1 to {MAX_SWEEP_TRIALS:,} trials, and this one has {trials:,}")
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())] * repeat
