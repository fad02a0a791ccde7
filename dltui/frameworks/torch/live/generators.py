"""Random generators: reading their states, which does not advance them, and seeding those of a copy."""

from __future__ import annotations

import os
import random
import sys
import zlib
from typing import Any

from dltui.probe.safety.inspecting import is_a

Generators = dict[str, Any]
"""Each has the name by which the user knows it."""


def is_generator(value: Any) -> bool:
    if is_a(value, "torch", "Generator"):
        return value.device.type == "cpu"
    if is_a(value, "random", "Random"):
        return not is_a(value, "random", "SystemRandom")
    return is_a(value, "numpy.random", "RandomState") or is_a(value, "numpy.random", "Generator")


def global_generators() -> Generators:
    found = {
        "Python's `random`": vars(random)["_inst"],
        "torch's global generator": sys.modules["torch"].default_generator,
    }
    if numpy := sys.modules.get("numpy.random"):
        found["numpy's global generator"] = numpy.mtrand._rand
    return found


def state_of(generator: Any) -> Any:
    if is_a(generator, "random", "Random"):
        return random.Random.getstate(generator)
    if is_a(generator, "numpy.random", "Generator"):
        return generator.bit_generator.state
    if is_a(generator, "numpy.random", "RandomState"):
        return generator.get_state(legacy=False)
    with sys.modules["torch"]._C.DisableTorchFunction():
        return generator.get_state()


def restore(generator: Any, state: Any) -> None:
    if is_a(generator, "random", "Random"):
        generator.setstate(state)
    elif is_a(generator, "numpy.random", "Generator"):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)


def _checksum(state: Any) -> int:
    if type(state) is dict:
        return hash(tuple(map(_checksum, state.values())))
    if is_a(state, "numpy", "ndarray"):
        return zlib.crc32(state)
    if is_a(state, "torch", "Tensor"):
        with sys.modules["torch"]._C.DisableTorchFunction():
            return hash(tuple(state.tolist()))
    return hash(state)


def checksums(generators: Generators) -> dict[str, int]:
    return {name: _checksum(state_of(each)) for name, each in generators.items()}


def drawn_from(before: dict[str, int], after: dict[str, int]) -> set[str]:
    return {name for name, checksum in before.items() if after[name] != checksum}


def fresh_seed() -> int:
    return int.from_bytes(os.urandom(7), "big")


def seed_all(generators: Generators, seed: int) -> None:
    """Each gets a stream of its own."""
    for name, generator in generators.items():
        own = random.Random(f"{seed} {name}").getrandbits(32)
        if is_a(generator, "numpy.random", "Generator"):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        elif is_a(generator, "torch", "Generator"):
            generator.manual_seed(own)
        else:
            generator.seed(own)


def seed_as_torch_does(base_seed: int, worker: int) -> None:
    """A test holds this to what torch's own workers draw."""
    torch = sys.modules["torch"]
    random.seed(base_seed + worker)
    torch.manual_seed(base_seed + worker)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(torch.utils.data._utils.worker._generate_state(base_seed, worker))


def seed_entropy(seed: int) -> None:
    """For a trial's copy. A generator that the loading makes for itself then starts from `seed` too."""
    entropy = random.Random(seed)
    vars(os)["urandom"] = vars(random)["_urandom"] = entropy.randbytes

    def seed_global(a: Any = None, version: int = 2) -> None:
        vars(random)["_inst"].seed(entropy.getrandbits(64) if a is None else a, version)

    vars(random)["seed"] = seed_global  # It would ask the kernel directly.
