"""Seeing which attributes the loading reads. This changes classes, so it is for a copy alone.

A collate function often holds the model, and a data module the trainer. They change at every step, which does no harm
as long as the loading never looks at the parts that change.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from dltui.frameworks.obstacles import Obstacle
from dltui.frameworks.torch.live.parts import Attribute
from dltui.frameworks.torch.live.snapshot import Move, Snapshot

_MOST_ROUNDS = 12


class Reads:
    def __init__(self, classes: Iterable[type]) -> None:
        self.seen: set[Attribute] = set()
        self._spied_on: set[int] = set()
        for kind in classes:
            self._spy_on(kind)

    def _spy_on(self, kind: Any) -> None:
        original, seen = kind.__getattribute__, self.seen

        def get_attribute(instance: Any, name: str) -> Any:
            seen.add((id(type(instance)), name))
            return original(instance, name)

        try:
            kind.__getattribute__ = get_attribute
        except (TypeError, AttributeError):  # The class is native.
            return
        self._spied_on.add(id(kind))

    def may_have_read(self, attribute: Attribute) -> bool:
        kind, _ = attribute
        return kind not in self._spied_on or attribute in self.seen or (kind, "__dict__") in self.seen

    def unread_ways_to(self, moves: list[Move], roots: dict[str, Any]) -> set[Attribute]:
        """Attributes that were not read, and behind which all of `moves` lie. Raises Obstacle if there are none."""
        unread: set[Attribute] = set()
        if not moves:
            return unread
        for _ in range(_MOST_ROUNDS):
            reached = Snapshot(roots, unread).places_of(moves)
            if not reached:
                return unread
            for move in reached:
                first = next((each for each in move.way if not self.may_have_read(each)), None)
                if first is None:
                    raise _edited(move)
                unread.add(first)
        raise _edited(reached[0])

    def check_unread(self, unread: Collection[Attribute]) -> None:
        for attribute in unread:
            if attribute[0] in self._spied_on and self.may_have_read(attribute):
                raise Obstacle(f"the loading has begun to read `{attribute[1]}`, which the training keeps changing")


def _edited(move: Move) -> Obstacle:
    return Obstacle(
        f"the training keeps changing {move.name}, which the loading reads, and a worker would not see that",
        "Do that part of the loading in the training step, or keep the value in shared memory.",
    )
