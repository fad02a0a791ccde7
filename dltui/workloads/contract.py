"""The contract between dltui and a kind of workload, built in or from another package."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dltui.datasets.formats import Format
from dltui.model.cgroup import memory_available
from dltui.model.errors import UsageError
from dltui.model.knobs import Knob, parse_settings
from dltui.model.units import size

__all__ = ["Context", "Format", "Kind", "Knob", "UsageError", "Workload"]

_USABLE = 0.9
COMMON_KNOBS = (
    Knob(
        "step_ms",
        0.0,
        "A simulated training step between calls, in milliseconds.",
        low=0,
        high=600_000,
        steps=(0, 1, 2, 5, 10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 1000, 2000),
    ),
    Knob("torch_threads", 1, "torch's own threads in the consumer's process.", low=1, high=1024),
    Knob("seed", 0, "Seeds Python, numpy and torch.", low=0, high=2**32 - 1, steps=tuple(range(100))),
)


def _claims_nothing(source: str) -> bool:
    return False


@dataclass(frozen=True)
class Kind:
    """A kind of workload, declared without importing anything heavy."""

    name: str
    body: str
    """The module whose `build(context)` returns a `Workload`. Only the measured process imports it."""
    claims: Callable[[str], bool] = _claims_nothing
    """Whether a source is of this kind, whatever `formats` say."""
    knobs: tuple[Knob, ...] = ()
    declares_later: bool = False
    """The body adds knobs through `Context.declare`, so names cannot be checked before it runs."""
    formats: tuple[Format, ...] = ()
    """The files that it reads. A source that no kind claims goes to the one that reads most of its bytes."""


@dataclass
class Workload:
    """A built source."""

    iterable: Iterable[Any]
    """Iterated once an epoch."""
    detail: str = ""
    """A few words for the title bar, such as "12,400 files"."""
    count: Callable[[Any], int] | None = None
    """The samples in an item, where its shape would mislead."""
    renew: Callable[[], Iterable[Any]] | None = None
    """Makes the next epoch's iterable, where the first can be used only once."""
    deliver: Callable[[Any], Any] | None = None
    """Applied to each item as part of the call, such as the copy to a GPU."""
    between_calls: Callable[[], None] | None = None
    """Housekeeping after each call, left out of every figure."""
    close: Callable[[], None] | None = None
    warmup: int = 0
    """Its own number of warm-up calls; 0 takes the usual rule. Above 0, even `--warmup 0` leaves one call out."""


@dataclass
class Context:
    """What a body is given."""

    source: str
    scratch: Path
    """A folder for this trial alone, removed however the trial ends."""
    cache: Path | None
    """A folder that the session's trials share, or None when the source must be built afresh."""
    progress: Callable[[str], None]
    """Says what a slow build is doing."""
    warn: Callable[[str], None]
    given: Mapping[str, object] = field(default_factory=dict)
    """The settings that the user chose."""
    knobs: dict[str, Any] = field(default_factory=dict)
    """The value of every declared knob."""
    declared: dict[str, Knob] = field(default_factory=dict)
    described: dict[str, list[str]] = field(default_factory=dict)
    """What `describe` has been told."""

    def describe(
        self,
        read: Iterable[str] | None = None,
        decoded: Iterable[str] | None = None,
        passed_over: Iterable[str] | None = None,
    ) -> None:
        """Add phrases to the first line of each result. An empty list says that there is nothing of that sort.

        What is read follows the workload's `detail`, in brackets.
        """
        for name, phrases in (("read", read), ("decoded", decoded), ("passed_over", passed_over)):
            if phrases is not None:
                self.described.setdefault(name, []).extend([phrases] if isinstance(phrases, str) else phrases)

    def declare(self, *knobs: Knob) -> None:
        """Add knobs, or replace those of the same name, and read their values."""
        self.declared.update((knob.name, knob) for knob in knobs)
        self.knobs.update((knob.name, knob.parse(self.given.get(knob.name, knob.default))) for knob in knobs)

    def require_room(self, what: str, remedy: str, memory: int = 0, disk: int = 0) -> None:
        """Refuse to build `what` if it needs more bytes of memory, or of disk in `scratch`, than are free."""
        for place, needed, free in (
            (f"disk in {self.scratch.parent.parent}", disk, shutil.disk_usage(self.scratch).free),
            ("memory", memory, memory_available()),
        ):
            if free is not None and needed > _USABLE * free:
                raise UsageError(f"{what} need {size(needed)} of {place}, and {size(free)} is free; {remedy}")

    def check_names(self) -> None:
        """Refuse settings that no declared knob takes."""
        parse_settings(self.declared.values(), self.given)
