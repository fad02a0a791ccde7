"""Whether a sampler gives the same indices however far ahead it is read."""

from __future__ import annotations

import dis
import inspect
import re
import sys
from typing import Any

from dltui.probe.datasets import attributes

_LIBRARIES = ("torch.", "accelerate.", "lightning.", "pytorch_lightning.", "lightning_fabric.")
# Each of these makes all of its draws as an epoch begins, or only passes another's indices on.
_SETTLED = {"SequentialSampler", "RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler", "DistributedSampler"}
_SETTLED |= {
    "BatchSampler",
    "BatchSamplerShard",
    "SkipBatchSampler",
    "SeedableRandomSampler",
    "DistributedSamplerWrapper",
}
_DRAWS = re.compile(r"rand|shuffle|choice|multinomial|^sample$|perm|integers|uniform|normal|rng")
_DEPTH = 4


def is_settled(sampler: Any, depth: int = 0) -> bool:
    """In doubt, no: reading ahead could take random numbers from the training, or move a position that it saves."""
    kind, held = type(sampler), attributes(sampler)
    if kind in (list, tuple, range) or kind.__name__ in ("ndarray", "Tensor"):
        return True
    if depth > _DEPTH or hasattr(kind, "__next__") or hasattr(kind, "state_dict"):
        return False
    if held.get("generator") is sys.modules["torch"].default_generator:
        return False
    inner = [each for name, each in held.items() if "sampler" in name and hasattr(type(each), "__iter__")]
    owner = next((each for each in kind.__mro__ if "__iter__" in vars(each)), kind)
    known = owner.__name__ in _SETTLED and owner.__module__.startswith(_LIBRARIES)
    return (known or _is_plain(kind, bool(inner))) and all(is_settled(each, depth + 1) for each in inner)


def _is_plain(kind: Any, wraps_another: bool) -> bool:
    """Its `__iter__` works everything out at once, or only walks over what it holds."""
    method = getattr(kind, "__iter__", None)
    if not inspect.isfunction(method):
        return False
    codes = [method.__code__, *filter(inspect.iscode, method.__code__.co_consts)]
    lazy = [code for code in codes if code.co_flags & inspect.CO_GENERATOR]

    def helpers(code: Any) -> list[Any]:
        found = (inspect.getattr_static(kind, name, None) or method.__globals__.get(name) for name in code.co_names)
        return [each for each in found if callable(each) or isinstance(each, staticmethod)]

    def does_more_than_walk(code: Any) -> bool:
        keeps_state = any(step.opname == "STORE_ATTR" for step in dis.get_instructions(code))
        return wraps_another or keeps_state or bool(helpers(code)) or any(map(_DRAWS.search, code.co_names))

    return not any(map(does_more_than_walk, lazy)) and not any(map(inspect.isgeneratorfunction, helpers(codes[0])))
