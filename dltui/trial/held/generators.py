"""Finding the random generators that a loader can reach, and putting them all into a known state."""

from __future__ import annotations

import contextlib
import gc
import random
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count, islice
from types import FunctionType, ModuleType
from typing import Any

from dltui.probe.safety.frames import is_users
from dltui.protocol.baselines import Seed
from dltui.trial.held.seeding import SEEDING, number_from

_MOST_OBJECTS = 50_000
_MOST_ENTRIES = 200
_MOST_GENERATORS = 256
_PLAIN = (int, float, str, bytes, bool, type(None))


def _held_by_function(function: FunctionType) -> list[Any]:
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    if not is_users(function.__code__.co_filename):  # A library's classes and functions would lead to all of it.
        named = [each for each in named if _family(each) or type(each).__name__ in ("Generator", "RandomState")]
    return [*named, *(function.__closure__ or ()), *(function.__defaults__ or ())]


def _held_by(value: Any) -> Iterable[Any]:
    """None of the user's code runs for this."""
    kind = type(value)
    if kind is FunctionType:
        return _held_by_function(value)
    if issubclass(kind, ModuleType):
        file = vars(value).get("__file__")
        return list(vars(value).values()) if file and is_users(file) else []
    if kind is dict:
        return list(islice(value.values(), _MOST_ENTRIES))
    if kind is list or kind is tuple:
        return value[:_MOST_ENTRIES]
    return gc.get_referents(value)[:_MOST_ENTRIES]


def _reachable(roots: Iterable[Any]) -> Iterator[Any]:
    """The nearest first."""
    waiting = deque(roots)
    seen = {id(each): each for each in waiting}
    while waiting:
        value = waiting.popleft()
        yield value
        if len(seen) < _MOST_OBJECTS:
            for each in _held_by(value):
                if id(each) not in seen and not issubclass(type(each), _PLAIN):
                    seen[id(each)] = each
                    waiting.append(each)


def _family(value: Any) -> str | None:
    """numpy's Generator and RandomState both keep their state in a BitGenerator."""
    kind = type(value)
    numpy_random, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return "random"
    if numpy_random and issubclass(kind, numpy_random.BitGenerator):
        return "numpy"
    if torch and issubclass(kind, torch.Generator):
        return "torch"
    return None


def state_of(generator: Any) -> int | None:
    """A checksum that is the same in every process. It is None for what is no generator."""
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random and isinstance(generator, (numpy_random.Generator, numpy_random.RandomState)):
        generator = generator._bit_generator
    family = _family(generator)
    if family == "random":
        return hash(random.Random.getstate(generator)[1])
    if family == "numpy":
        parts = generator.state["state"].values()
        return hash(tuple(each if isinstance(each, int) else zlib.crc32(each.tobytes()) for each in parts))
    if family == "torch":
        return zlib.crc32(sys.modules["torch"].Generator.get_state(generator).numpy())
    return None


def states_of(generators: list[Any]) -> list[int | None]:
    return list(map(state_of, generators))


def _global_generators() -> list[Any]:
    found = [random._inst]
    if numpy_random := sys.modules.get("numpy.random"):
        found.append(numpy_random.mtrand._rand._bit_generator)
    if torch := sys.modules.get("torch"):
        found.append(torch.default_generator)
    return found


def _own_generators(roots: Iterable[Any]) -> list[Any]:
    shared = {id(each) for each in _global_generators()}
    return list(
        islice((each for each in _reachable(roots) if _family(each) and id(each) not in shared), _MOST_GENERATORS)
    )


def generators_of(roots: Iterable[Any]) -> list[Any]:
    """The global ones, and then those that these objects reach."""
    return [*_global_generators(), *_own_generators(roots)]


def _identity(generator: Any) -> int | None:
    """What the script made of it. None for one that it never seeded, which could be in any state."""
    family = _family(generator)
    if family == "random":
        return None if generator in SEEDING.unseeded_randoms else number_from(generator.getstate())
    if family == "torch":
        return number_from(generator.initial_seed())
    entropy = getattr(generator._seed_seq, "entropy", None)
    if type(entropy) is int and entropy in SEEDING.issued_to_numpy:
        return None
    return number_from(generator.state)


def _seed(generator: Any, seed: int) -> None:
    family = _family(generator)
    if family == "random":
        generator.seed(seed)
    elif family == "torch":
        generator.manual_seed(seed)
    else:
        generator.state = type(generator)(seed).state


class Generators:
    """It is made before anything is loaded, while the generators are as the script left them."""

    def __init__(self, roots: Iterable[Any]) -> None:
        # The unseeded are numbered, nearest first. With one stream for all, a draw used twice would pass for two.
        numbers = count()
        self._own = [(each, _identity(each) or next(numbers)) for each in _own_generators(roots)]
        self._given = dict(SEEDING.given)
        if torch := sys.modules.get("torch"):
            self._given["torch"] = number_from(torch.initial_seed()), ""

    @property
    def seeds(self) -> list[Seed]:
        return [Seed(library=name, digest=digest, line=line) for name, (digest, line) in sorted(self._given.items())]

    @property
    def has_own(self) -> bool:
        """Whether the loader reaches any but the global ones."""
        return bool(self._own)

    def seed_as_the_script(self, *purpose: object) -> None:
        """Another seed in the script gives other numbers. How many it has drawn on its way here makes no difference."""
        self._seed_all(purpose, {name: digest for name, (digest, _) in self._given.items()})

    def seed_alike(self, *purpose: object) -> None:
        """The global generators get the same seeds whatever the script gave them."""
        self._seed_all(purpose, {})

    def _seed_all(self, purpose: tuple[object, ...], given: dict[str, int]) -> None:
        SEEDING.restart_entropy(number_from(purpose))
        random.seed(number_from(purpose, "random", given.get("random")))
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed(number_from(purpose, "numpy", given.get("numpy")))
        if torch := sys.modules.get("torch"):
            torch.manual_seed(number_from(purpose, "torch", given.get("torch")))
        with contextlib.suppress(KeyError, AttributeError):
            sys.modules["cv2"].setRNGSeed(number_from(purpose, "cv2") // 2)
        for generator, identity in self._own:
            _seed(generator, number_from(purpose, identity))
