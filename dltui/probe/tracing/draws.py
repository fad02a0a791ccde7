"""Noticing that random numbers have been drawn. Reading a generator's state does not advance it."""

from __future__ import annotations

import random
import zlib
from collections.abc import Iterable
from itertools import islice
from typing import Any

from dltui.probe.safety.inspecting import attributes, class_attribute, numbers_in

GENERATOR_CLASSES = ("Random", "RandomState", "Generator")
_MOST_GENERATORS = 32
_MOST_HOLDERS, _MOST_ATTRIBUTES = 100, 40


def state_of(generator: Any) -> tuple[int, int] | None:
    """Checksums of a generator's exact state, and of the block of numbers that it is drawing from."""
    kind = f"{type(generator).__module__.partition('.')[0]}.{type(generator).__name__}"
    if type(generator) is random.Random:
        words = generator.getstate()[1]
        return hash(words), hash(words[:8])
    if kind == "numpy.RandomState":
        state = generator.get_state(legacy=False)  # The legacy form warns of any other algorithm than the usual one.
        if state["bit_generator"] != "MT19937":
            return (zlib.crc32(repr(state).encode()),) * 2
        words = tuple(state["state"]["key"][:8].tolist())
        return hash((*words, state["state"]["pos"])), hash(words)
    if kind == "numpy.Generator":
        return (zlib.crc32(repr(generator.bit_generator.state).encode()),) * 2
    if kind == "torch.Generator" and generator.device.type == "cpu":
        return zlib.crc32(bytes(numbers_in(generator.get_state(), 1 << 16) or ())[:64]), generator.initial_seed()
    return None


def _first_attributes(holder: Any) -> list[Any]:
    return list(islice(attributes(holder).values(), _MOST_ATTRIBUTES))


class Draws:
    """For the length of one trace."""

    def __init__(self, generators: Iterable[Any]) -> None:
        self.seen = 0
        """It rises whenever a draw has been noticed."""
        self._generators: dict[int, Any] = {}
        self._states: dict[int, object] = {}
        self._holders: set[int] = set()
        for each in generators:
            self._watch(each)

    def _watch(self, generator: Any) -> None:
        if id(generator) not in self._generators and len(self._generators) < _MOST_GENERATORS:
            self._generators[id(generator)] = generator
            self._states[id(generator)] = state_of(generator)

    def watch_those_of(self, holder: Any) -> None:
        """A transform may have a generator, or draw with that of an object that it holds. MONAI's classes have one."""
        if id(holder) in self._holders or len(self._holders) >= _MOST_HOLDERS:
            return
        self._holders.add(id(holder))
        held = _first_attributes(holder)
        further = [each for value in held for each in _first_attributes(value)]
        for each in (*held, *further, class_attribute(type(holder), "R")):
            if type(each).__name__ in GENERATOR_CLASSES:
                self._watch(each)

    def look(self) -> int:
        states: dict[int, object] = {key: state_of(each) for key, each in self._generators.items()}
        self.seen += states != self._states
        self._states = states
        return self.seen
