"""What tracing has shown of a trial's loading. `protocol.traces` describes the fields."""

from __future__ import annotations

from dataclasses import dataclass, field

from dltui.session.totals import Amount


@dataclass
class DecodedImage:
    width: int
    height: int
    can_draft: bool = False
    opener: str = ""
    shrink: Amount | None = None


@dataclass
class LoadingStep:
    name: str
    is_line: bool = False
    parent: int | None = None
    share: Amount = 0
    visits: Amount = 1
    repeats: str = "unknown"
    distinct: int | None = None
    is_object: bool = False
    takes_bulk: bool = False
    drew: bool = False
    by_chance: bool | None = None
    result_bytes: Amount = 0
    read: Amount = 0
    decoded: Amount = 0
    opens: Amount = 0
    reopens: bool = False
    connections: Amount = 0
    listings: Amount = 0
    processes: Amount = 0
    chunk_bytes: Amount = 0
    numbers_in_lists: Amount = 0
    table: tuple[str, int] | None = None
    classes: list[str] = field(default_factory=list)
    decodes_image: bool = False
    busiest: tuple[str, Amount] | None = None


@dataclass
class TracedUnit:
    traces: int = 0
    second_visits: int = 0
    samples: Amount = 1
    delivered: Amount = 0
    image: DecodedImage | None = None
    steps: list[LoadingStep] = field(default_factory=list)
