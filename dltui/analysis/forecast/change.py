"""What a prediction is asked about."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from dltui.model.errors import UsageError

_FASTER = "faster."
_RANGES = {"workers": (0, 1024), "prefetch": (1, 1024), "cores": (0.01, 100_000), "step_ms": (0, 1e9)}


@dataclass(frozen=True)
class Change:
    workers: int | None = None
    prefetch: int | None = None
    cores: float | None = None
    step_ms: float | None = None
    faster: tuple[tuple[str, float], ...] = ()
    """Stages, each with how many times as fast it gets."""
    persistent: bool = False

    # What only findings ask about.
    one_epoch: bool = False
    """The job no longer starts epochs that it leaves early."""
    all_workers_active: bool = False
    like_other_ranks: bool = False
    """The slowest rank loads as a middling one does."""
    slow_share_removed: float = 0
    """The part of the loading that goes when its slowest samples do."""

    @property
    def settings(self) -> dict[str, int | bool]:
        """The loader's settings that it changes."""
        named = {"workers": self.workers, "prefetch": self.prefetch, "persistent": self.persistent or None}
        return {name: value for name, value in named.items() if value is not None}


def _number(name: str, text: str, low: float, high: float, whole: bool) -> float:
    parse: Callable[[str], float]
    parse, kind = float, "number"
    if whole:
        parse, kind = int, "whole number"
    with contextlib.suppress(ValueError):
        if low <= (value := parse(text)) <= high:
            return value
    limits = "above 0, or inf" if math.isinf(high) else f"from {low:g} to {high:,.0f}"
    raise UsageError(f"{name} must be a {kind} {limits}, not '{text}'")


def parse_changes(assignments: Iterable[str]) -> Change:
    """From words such as `workers=8` and `faster.decode=inf`."""
    settings: dict[str, Any] = {}
    faster: dict[str, float] = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.rpartition("="))
        if not (name and equals):
            raise UsageError(f"a change is NAME=VALUE, such as workers=8, not '{assignment}'")
        if name in settings or name.removeprefix(_FASTER) in faster:
            raise UsageError(f"{name} is given twice")
        if (name, text.lower()) == ("persistent", "true"):
            settings[name] = True
        elif name.startswith(_FASTER):
            faster[name.removeprefix(_FASTER)] = _number(name, text, 1e-6, math.inf, whole=False)
        elif name in _RANGES:
            settings[name] = _number(name, text, *_RANGES[name], whole=name in ("workers", "prefetch"))
        else:
            raise UsageError.unknown("change", name, [*_RANGES, "persistent=true", "faster.STAGE"])
    return Change(**settings, faster=tuple(faster.items()))
