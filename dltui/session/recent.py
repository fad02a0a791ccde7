"""The last minutes of a session whose event log has grown coarse, as they were measured.

A part begins with what the event log did not hold yet, merged, and goes on with single events. So the event log up to
the part's offset, and then the part, are the whole session. The next part takes over where this one ends.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_NAME = re.compile(r"recent-(\d+)-(\d+)-(\d+)(-\d+\.log)")


class Part(NamedTuple):
    serial: int
    offset: int
    """How much of the event log comes before it."""
    merged_bytes: int
    """Its beginning, which repeats what the part before it holds."""
    path: Path

    @classmethod
    def beside(cls, log: Path, serial: int, offset: int, merged_bytes: int) -> Part:
        name = f"recent-{serial}-{offset}-{merged_bytes}{log.name.removeprefix('events')}"
        return cls(serial, offset, merged_bytes, log.with_name(name))


def parts_by_log(folder: Path, names: Iterable[str]) -> dict[str, list[Part]]:
    """The parts among these files, oldest first, by the name of their event log."""
    found = defaultdict[str, list[Part]](list)
    for name in names:
        if match := _NAME.fullmatch(name):
            found[f"events{match[4]}"].append(Part(int(match[1]), int(match[2]), int(match[3]), folder / name))
    return {log: sorted(parts) for log, parts in found.items()}
