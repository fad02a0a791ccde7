"""Noticing that random numbers are drawn."""

from __future__ import annotations

import random
import sys
import zlib
from typing import Any

import numpy

from dltui.probe.safety.inspecting import is_a


def state_of(generator: Any) -> int | None:
    """A checksum that is the same in every process. It is None for what is no generator."""
    if isinstance(generator, random.Random) and not isinstance(generator, random.SystemRandom):
        return hash(random.Random.getstate(generator)[1])
    if isinstance(generator, numpy.random.Generator):
        return state_of(generator.bit_generator)
    if isinstance(generator, numpy.random.RandomState):
        return state_of(generator._bit_generator)
    if isinstance(generator, numpy.random.BitGenerator):
        parts = generator.state["state"].values()
        return hash(tuple(zlib.crc32(each.tobytes()) if isinstance(each, numpy.ndarray) else each for each in parts))
    if is_a(generator, "torch", "Generator"):
        return zlib.crc32(sys.modules["torch"].Generator.get_state(generator).numpy())
    return None


def states_of(generators: list[Any]) -> list[int | None]:
    return list(map(state_of, generators))
