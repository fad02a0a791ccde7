"""Small trials of what is random in a sample."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dltui.probe.safety.source import SourceLine
from dltui.trial.checking.case import Case
from dltui.trial.checking.following import VisitStep
from dltui.trial.checking.summaries import checksum_of_all, summaries_in
from dltui.trial.checking.visits import Key
from dltui.trial.held.generators import states_of


def checksum_in(loaded: Any) -> int:
    return checksum_of_all(summaries_in(loaded))


def outcomes_under_seeds(case: Case, key: Key, seeds: int) -> set[int]:
    return {checksum_in(case.visits.load(key, seed)) for seed in range(seeds)}


def lines_that_draw(case: Case, key: Key, seed: int | None = None) -> list[SourceLine]:
    """The user's lines that move a generator, in the order in which they first do."""
    visits, lines = case.visits, {}
    if seed is not None:
        visits.seed(seed)
    last = states_of(visits.generators)

    def watch(ended: VisitStep, following: VisitStep, _: Mapping[str, Any]) -> None:
        if ended.line != following.line:
            states = states_of(visits.generators)
            if states != last and ended.line:
                lines[ended.line] = True
            last[:] = states

    visits.follow(key, watch)
    return list(lines)
