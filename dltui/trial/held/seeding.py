"""Making a command repeatable from its first line on, as many scripts split or make their data at random.

Generators that would take the system's entropy get a fixed sequence. `os.urandom` itself is left alone, since keys and
the ids of runs come from it.
"""

from __future__ import annotations

import hashlib
import os
import random
import sys
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from dltui.probe.safety.frames import is_users, module_of, outward, place, users_frame
from dltui.probe.safety.importing import ImportWatcher

_MOST_KEPT = 1000
_GO_BETWEENS = ("random", "numpy", "dltui", "secrets", "uuid")


def number_from(*parts: object) -> int:
    """32 bits that depend on nothing but these, which every library takes as a seed."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "big")


def _caller() -> Any:
    """The frame that asked for randomness."""
    frames = list(outward(sys._getframe(1)))
    return next((each for each in frames if module_of(each).partition(".")[0] not in _GO_BETWEENS), frames[-1])


def _users_line() -> str:
    frame = users_frame()
    return place(frame) if frame else ""


def _wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Unlike `Patches.wrap`, it takes compiled functions and bound methods."""
    original = getattr(owner, name)

    def replacement(*arguments: Any, **options: Any) -> Any:
        return around(original, *arguments, **options)

    # By these names it can be pickled, as `worker_init_fn=numpy.random.seed` must be.
    replacement.__module__ = owner.__name__
    replacement.__name__ = replacement.__qualname__ = name
    setattr(owner, name, replacement)


class Seeding:
    def __init__(self) -> None:
        self.given: dict[str, tuple[int, str]] = {}
        """By library, a digest of the last seed that the script gave its global generator, and the line."""
        self.entropy_lines: dict[str, None] = {}
        """The user's lines that have read the system's entropy."""
        self.temporary_folders: list[str] = []
        self.unseeded_randoms: weakref.WeakSet[random.Random] = weakref.WeakSet()
        self.issued_to_numpy: set[int] = set()
        self._origin = number_from("start", os.environ.get("RANK", "0"))
        self._draws: Counter[str] = Counter()

    def install(self) -> None:
        random.seed(self._origin)
        _wrap(random, "seed", self._seed_random)
        _wrap(random.Random, "seed", self._seed_instance)
        _wrap(tempfile, "mkdtemp", self._make_folder)
        _wrap(os, "urandom", self._read_entropy)
        _wrap(random, "_urandom", self._read_entropy)
        os.register_at_fork(before=lambda: self._draws.update(["fork"]), after_in_child=self._enter_fork)
        imports = ImportWatcher()
        imports.when_imported("numpy.random", self._install_in_numpy)
        imports.when_imported("torch", lambda: sys.modules["torch"].manual_seed(self._origin))
        imports.when_imported("tensorflow", lambda: sys.modules["tensorflow"].random.set_seed(self._origin))

    def restart_entropy(self, origin: int) -> None:
        self._origin = origin
        self._draws.clear()

    def _entropy(self) -> int:
        """Each package has a sequence of its own, so that one more import does not shift the script's."""
        package = module_of(_caller()).partition(".")[0]
        self._draws[package] += 1
        return number_from(self._origin, package, self._draws[package])

    def _enter_fork(self) -> None:
        self.restart_entropy(number_from(self._origin, self._draws["fork"]))
        random._inst.seed(self._origin)

    def _install_in_numpy(self) -> None:
        module = sys.modules["numpy.random"]
        module.seed(self._origin)
        _wrap(module, "seed", self._seed_numpy)
        module.bit_generator.randbits = self._entropy_for_numpy

    def _entropy_for_numpy(self, bits: int) -> int:
        entropy = self._entropy()
        if len(self.issued_to_numpy) < _MOST_KEPT:
            self.issued_to_numpy.add(entropy)
        return entropy

    def _seed_random(self, original: Any, a: Any = None, version: int = 2) -> None:
        if a is None:
            self.given.pop("random", None)
            a = self._entropy()
        else:
            self.given["random"] = number_from(a), _users_line()
        original(a, version)

    def _seed_numpy(self, original: Any, seed: Any = None) -> None:
        if seed is None:
            self.given.pop("numpy", None)
            seed = self._entropy()
        else:
            self.given["numpy"] = number_from(sys.modules["numpy"].asarray(seed).tolist()), _users_line()
        original(seed)

    def _seed_instance(self, original: Any, generator: random.Random, a: Any = None, version: int = 2) -> None:
        self.unseeded_randoms.discard(generator)
        if a is None and module_of(_caller()) != "tempfile":  # Two runs at once must not want the same names.
            a = self._entropy()
            self.unseeded_randoms.add(generator)
        original(generator, a, version)

    def _make_folder(self, original: Any, *arguments: Any, **options: Any) -> Any:
        folder = original(*arguments, **options)
        if len(self.temporary_folders) < _MOST_KEPT:
            self.temporary_folders.append(os.fsdecode(folder))
        return folder

    def _read_entropy(self, original: Any, size: int) -> bytes:
        caller = _caller()
        if is_users(caller.f_code.co_filename):
            self.entropy_lines[place(caller)] = None
        return original(size)


SEEDING = Seeding()


def at_start(arguments: object) -> None:
    SEEDING.install()
