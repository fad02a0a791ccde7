"""The steps of the loading: lines of the user's code and calls of functions, each within the step that led to it."""

from __future__ import annotations

import zlib
from collections import Counter
from dataclasses import dataclass, field

from dltui.probe.safety.source import SourceLine
from dltui.protocol.records import TracedStep

COSTLY = 0.03
MANY_TURNS = 100
ENOUGH_TURNS = 400
MOST_EXAMINED_VISITS = 8
_MEMORY = 0.7
_NEARLY_ALL = 0.8
_DEEPEST = 3
_MOST_SITES = 4000


class Site:
    """A step as it is known across traces. Those that have been costly are examined, and new lines."""

    def __init__(self, name: str, line: SourceLine | None = None, parent: Site | None = None) -> None:
        self.name, self.line = name, line
        self.key: int = zlib.crc32(name.encode(errors="replace"), parent.key + 1 if parent else 0)
        """The same in every process."""
        self.share: float | None = None
        self.loops = self.is_of_an_object = self._is_wrapped = False
        self.depth = 0
        """How often a library's time has divided on the way here from the user's code."""
        self._is_near_the_user = bool(line or (parent and parent.line))
        self._children: dict[str, Site] = {}
        self._everywhere: list[None] = parent._everywhere if parent else []

    @property
    def is_costly(self) -> bool:
        return self.loops or (self.share or 0) >= COSTLY

    def note_share(self, share: float, parent: Site | None) -> None:
        """After a trace, and after its parent's. A step that is costly only now and then stays so for a few traces."""
        self.share = max(share, (self.share or 0) * _MEMORY)
        if parent and not self._is_near_the_user:
            self._is_wrapped = self.share > _NEARLY_ALL * (parent.share or 0)
            self.depth = parent.depth + (not self._is_wrapped)

    @property
    def visits_to_examine(self) -> int:
        """Of a library's nested calls that all take the same time, only those of objects are examined."""
        if self.loops or (self.share is None and self._is_near_the_user):
            return 1
        if not self.is_costly or self.depth > _DEEPEST or (self._is_wrapped and not self.is_of_an_object):
            return 0
        return MOST_EXAMINED_VISITS

    @property
    def is_entered(self) -> bool:
        return self.share is None or (self.is_costly and self.depth < _DEEPEST)

    def child(self, name: str, line: SourceLine | None = None) -> Site:
        site = self._children.get(name)
        if site is None:
            site = Site(name, line, self)
            if len(self._everywhere) < _MOST_SITES:
                self._everywhere.append(None)
                self._children[name] = site
        return site


@dataclass
class Step:
    """All the visits to a site in one trace. `records.TracedStep` describes the fields."""

    site: Site
    parent: Step | None
    began: int
    ns: int = 0
    visits: int = 0
    turns: int = 0
    examined: int = 0
    results: list[tuple[int, int | None]] = field(default_factory=list)
    """For each visit that was examined, its time and its checksum."""
    is_object: bool = False
    takes_bulk: bool = False
    drew: bool = False
    follows_draw: bool = False
    result_bytes: float = 0
    decoded: float = 0
    read: int = 0
    files: list[int] = field(default_factory=list)
    requests: Counter[str] = field(default_factory=Counter)
    """How many connections, listings and processes it has asked the system for."""
    chunk_bytes: int = 0
    numbers_in_lists: float = 0
    table: tuple[str, int, bool] | None = None
    """The name and length of a table that it goes through, and whether it does so in a loop."""
    classes: set[str] = field(default_factory=set)
    decodes_image: bool = False
    busiest: tuple[str, int] | None = None

    @property
    def _is_examined(self) -> bool:
        return self.examined >= min(self.visits, MOST_EXAMINED_VISITS)

    def _checksums(self) -> list[int] | None:
        """A statement of several lines also visits them in passing, which does not count."""
        # One turn of a loop says nothing of the others.
        if self.visits >= MANY_TURNS or not self._is_examined:
            return None
        longest = max((ns for ns, _ in self.results), default=0)
        checksums = [checksum for ns, checksum in self.results if ns >= longest / 10]
        known = [each for each in checksums if each is not None]
        return known if known and len(known) == len(checksums) else None

    def _walked(self) -> tuple[str, int] | None:
        if self.table is None:
            return None
        name, length, in_a_loop = self.table
        if in_a_loop and max(self.visits, self.turns) < max(MANY_TURNS, min(length / 10, ENOUGH_TURNS)):
            return None
        return name, length

    def packed(self, whole_ns: int) -> TracedStep:
        scale = self.visits / self.examined if self.examined == MOST_EXAMINED_VISITS else 1
        turns = self.visits / max(self.examined, 1) if self.site.loops else scale
        return {
            "key": self.site.key,
            "parent": self.parent.site.key if self.parent else None,
            "name": self.site.name,
            "is_line": self.site.line is not None,
            "start": self.began / whole_ns,
            "share": min(1.0, self.ns / whole_ns),
            "visits": self.visits,
            "is_examined": self._is_examined or (self.site.loops and self.examined > 0),
            "results": self._checksums(),
            "is_object": self.is_object,
            "takes_bulk": self.takes_bulk,
            "drew": self.drew,
            "follows_draw": self.follows_draw,
            "result_bytes": round(self.result_bytes),
            "decoded": round(self.decoded * turns),
            "read": round(self.read * scale),
            "opens": len(self.files),
            "files": sorted(set(self.files))[:16],
            "connections": self.requests["connections"],
            "listings": self.requests["listings"],
            "processes": self.requests["processes"],
            "chunk_bytes": round(self.chunk_bytes * scale),
            "numbers_in_lists": round(self.numbers_in_lists),
            "table": self._walked(),
            "classes": sorted(self.classes)[:8],
            "decodes_image": self.decodes_image,
            "busiest": self.busiest,
        }
