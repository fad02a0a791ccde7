"""Telling from the changes to a dataset's stored samples whether they add up from visit to visit."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from operator import mul

from dltui.protocol.events import Hazard, HazardFacts
from dltui.protocol.records import Rewrite

_MOST_REMEMBERED = 4096
_LEAST_SAMPLES = 5
_LEAST_IF_ARITHMETIC = 2
_TURNS_BACK = -0.3
"""The cosine of two changes in a row. It is 0 for noise that adds up, and -0.5 for results that replace each other."""
_SAME_WAY = 0.5
_RARELY = 0.1


@dataclass
class _Store:
    """The same field of all samples."""

    onward: set[int] = field(default_factory=set)
    """The samples in which a change has built on the one before."""
    surely_onward: set[int] = field(default_factory=set)
    """Those in which it did so twice, or went the same way. A buffer's first filling has no bearing on its second."""
    loaded_twice: set[int] = field(default_factory=set)
    """Those that two fetches in a row have changed, in whichever direction."""
    onward_steps: int = 0
    backward_steps: int = 0
    line: str | None = None
    is_arithmetic: bool = False

    def note_step(self, index: int, agreement: float) -> None:
        if agreement <= _TURNS_BACK:
            self.backward_steps += 1
            return
        if agreement >= _SAME_WAY or index in self.onward:
            self.surely_onward.add(index)
        self.onward.add(index)
        self.onward_steps += 1

    @property
    def drifts(self) -> bool:
        if self.is_arithmetic and len(self.loaded_twice) >= _LEAST_IF_ARITHMETIC:
            return True
        return len(self.surely_onward) >= _LEAST_SAMPLES and self.backward_steps <= _RARELY * self.onward_steps


def _agreement(earlier: Rewrite, later: Rewrite) -> float:
    """From -1 if the later change undoes the earlier, to 1 if it repeats it. What shrinks is used up, as a queue is."""
    if not (earlier["growth"] or later["growth"]):
        return sum(map(mul, earlier["direction"], later["direction"]))
    if earlier["growth"] <= 0 or later["growth"] <= 0:
        return -1
    return float(earlier["growth"] == later["growth"])


class DriftFinder:
    """A change counts only if it begins where another has ended.

    So an edit that changes nothing the second time is no drift, nor is one that each epoch's new workers make afresh.
    """

    def __init__(self) -> None:
        self._by_result: dict[tuple[int, str, int], Rewrite] = {}
        self._stores: dict[str, _Store] = defaultdict(_Store)

    def take(self, change: Rewrite) -> Hazard | None:
        index, name = change["index"], change["name"]
        if len(self._by_result) >= _MOST_REMEMBERED:
            self._by_result.clear()
        earlier = self._by_result.get((index, name, change["before"]))
        self._by_result[index, name, change["after"]] = change
        field_name = re.sub(r"\[\d+\]", "[]", name)
        if field_name not in self._stores and len(self._stores) >= _MOST_REMEMBERED:
            return None
        store = self._stores[field_name]
        if change["line"] and not store.is_arithmetic:
            store.line, store.is_arithmetic = change["line"], change["is_arithmetic"]
        if earlier is None:
            return None
        writers = {earlier["writer"], change["writer"]}
        has_one_writer = len(writers) == 1 and "unknown" not in writers
        if not (has_one_writer or store.is_arithmetic):  # It may have been refilled, as a replay buffer is.
            return None
        if writers == {"loading"}:
            store.loaded_twice.add(index)
        store.note_step(index, _agreement(earlier, change))
        if not store.drifts:
            return None
        facts: HazardFacts = {
            "workers": [],
            "name": name,
            "index": index,
            "grows": change["growth"] > 0,
            "is_by_the_loop": change["writer"] == "loop",
            "counts": {"samples": len(store.onward | store.loaded_twice)},
        }
        if store.line:
            facts["line"] = store.line
        return {"type": "hazard", "cause": "drifting_samples", "facts": facts}
