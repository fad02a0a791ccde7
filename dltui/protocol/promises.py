"""What a change to a running job promises."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

Promise = Literal["identical", "same_order", "same_data"]

MEANINGS: dict[Promise, str] = {
    "identical": "every batch and every random number of the training is as it would have been",
    "same_order": "the samples, their order and the training's own random numbers stay, but augmentation draws others",
    "same_data": "an epoch holds what it would have held, but its order and the training's random numbers may differ",
}
"""From the strongest to the weakest."""


def weakest(promises: Iterable[Promise]) -> Promise:
    return max(promises, key=list(MEANINGS).index)


def at_least(promise: Promise) -> list[Promise]:
    """It, and those that are stronger."""
    known = list(MEANINGS)
    return known[: known.index(promise) + 1]
