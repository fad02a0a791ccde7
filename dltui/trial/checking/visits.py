"""Visiting single samples in this process, under seeds of our choosing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy

from dltui.frameworks.held import HeldLoader
from dltui.probe.safety.source import SourceLine
from dltui.trial.checking.following import Follower, VisitStep, Watcher, arrays_in
from dltui.trial.checking.limits import NotChecked
from dltui.trial.held.generators import Generators, generators_of

Key = int | tuple[int, ...]
"""One sample as the dataset gives it, or several as they are collated. In a stream, a position."""


def roots_of(loader: HeldLoader) -> list[Any]:
    return [loader.dataset, loader.loader]


def require_visits(loader: HeldLoader) -> None:
    is_a_stream = hasattr(type(loader.dataset), "__iter__") and not isinstance(loader.dataset, Iterator)
    if not (loader.can_be_indexed or is_a_stream):
        raise NotChecked("the loader's samples cannot be loaded one by one")


class Visitor:
    def __init__(self, loader: HeldLoader) -> None:
        require_visits(loader)
        self.loader = loader

    @cached_property
    def generators(self) -> list[Any]:
        return generators_of(roots_of(self.loader))

    @cached_property
    def _seeded(self) -> Generators:
        return Generators(roots_of(self.loader))

    def seed(self, *purpose: object) -> None:
        self._seeded.seed_alike(*purpose)

    def load(self, key: Key, seed: object = None) -> Any:
        """With no seed, the generators go on from where they are."""
        if seed is not None:
            self.seed(seed)
        self.loader.on_work()
        if not self.loader.can_be_indexed:
            return next(islice(self.loader.dataset, min(numpy.atleast_1d(key)), None))
        if isinstance(key, tuple):
            return self.loader.batch_of(key)
        return self.loader.sample(key)

    def follow(self, key: Key, watcher: Watcher, seed: object = None) -> tuple[Any, Follower]:
        if seed is not None:
            self.seed(seed)
        follower = Follower(watcher)
        return follower.follow(lambda: self.load(key)), follower

    def line_that_makes(
        self, index: int | None, is_faulty: Callable[[numpy.ndarray], bool], seed: int
    ) -> SourceLine | None:
        """The user's line after which such an array is first seen, as this sample is loaded and collated."""
        lines: list[SourceLine] = []

        def watch(ended: VisitStep, _: VisitStep, variables: Mapping[str, Any]) -> None:
            if not lines and ended.line and any(each.size and is_faulty(each) for each in arrays_in(variables)):
                lines.append(ended.line)

        self.follow((index or 0,), watch, seed)
        return lines[0] if lines else None
