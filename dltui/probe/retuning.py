"""Changing a running DataLoader's workers or prefetch, with the same batches in the same order.

For prefetch, the iterator's window is widened or narrowed. For workers, a second iterator takes over the sampler where
the first had got to, and its batches are served once the first one's outstanding ones have been.
"""

from __future__ import annotations

import inspect
import itertools
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from dltui.probe.dataloader import MODULE, SUCCEEDS
from dltui.probe.datasets import attributes

_SUCCESSORS = "_dltui_successors"
_WINDOW = "_dltui_window"
_FIELDS = ("_sampler_iter", "_index_sampler", "_task_info", "_send_idx", "_prefetch_factor", "_tasks_outstanding")
_DRAWS = re.compile(r"rand|shuffle|choice|multinomial|^sample$|perm|integers|uniform|normal|rng")
_DRAW_AT_THE_START = ("RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler", "SeedableRandomSampler")


def _draws_as_it_goes(sampler: Any, depth: int = 0) -> bool:
    """Whether reading further ahead could take random numbers that the training would have had."""
    held, kind = attributes(sampler), type(sampler)
    if held.get("generator") is sys.modules["torch"].default_generator:
        return True
    method = getattr(kind, "__iter__", None)
    if kind.__name__ in _DRAW_AT_THE_START and kind.__module__.startswith(("torch.", "accelerate.")):
        return False
    if code := getattr(method, "__code__", None):
        lazy = [code] if inspect.isgeneratorfunction(method) else []
        lazy += [each for each in code.co_consts if inspect.iscode(each) and each.co_flags & inspect.CO_GENERATOR]
        helpers = [getattr(getattr(kind, name, None), "__code__", None) for each in lazy for name in each.co_names]
        if any(_DRAWS.search(name) for each in (*lazy, *filter(None, helpers)) for name in each.co_names):
            return True
    inner = (value for name, value in held.items() if "sampler" in name and value is not None)
    return inspect.isgenerator(sampler) or (depth < 4 and any(_draws_as_it_goes(each, depth + 1) for each in inner))


def judge(loader: Any, wanted: dict[str, int]) -> tuple[str, str]:
    """now, next epoch or refused, and why."""
    module = sys.modules[MODULE]
    if not loader.num_workers or wanted.get("workers") == 0:
        return (
            "refused",
            "going to or from 0 workers moves the dataset's random draws into or out of the training process",
        )
    if type(loader)._get_iterator is not module.DataLoader._get_iterator or hasattr(loader, "state_dict"):
        return "refused", f"{type(loader).__name__} keeps state of its own"
    if isinstance(loader.dataset, module.IterableDataset):
        if wanted.get("workers", loader.num_workers) != loader.num_workers:
            return "refused", "an iterable dataset's samples and their order depend on the number of workers"
        reason = "an iterable dataset cannot be changed in mid-epoch"
    elif _draws_as_it_goes(loader._index_sampler):
        reason = "its sampler draws random numbers as it goes, so its order will differ from an unchanged run's"
    else:
        return "now", ""
    if loader.persistent_workers:
        return "refused", f"{reason}, and its workers persist across epochs"
    return "next epoch", reason


def configure(loader: Any, wanted: dict[str, int]) -> None:
    """For the iterators that it makes from now on."""
    for name, field in (("workers", "num_workers"), ("prefetch", "prefetch_factor")):
        vars(loader)[field] = wanted.get(name, vars(loader)[field])


def likeness_of(loader: Any) -> Any:
    """A plain DataLoader with the same settings, and no iterator."""
    likeness = object.__new__(sys.modules[MODULE].DataLoader)
    vars(likeness).update(vars(loader), _iterator=None)
    return likeness


def latest(iterator: Any) -> Any:
    return (vars(iterator).get(_SUCCESSORS) or [iterator])[-1]


def retune(iterator: Any, loader: Any, wanted: dict[str, int]) -> int:
    """Returns how many batches are still to come from before the change. If it raises, nothing has changed."""
    current = latest(iterator)
    if not all(hasattr(current, field) for field in _FIELDS):
        raise RuntimeError("this version of torch is not known to be safe to change")
    workers, prefetch = wanted.get("workers", current._num_workers), wanted.get("prefetch", current._prefetch_factor)
    outstanding = sum(len(each._task_info) for each in (iterator, *vars(iterator).get(_SUCCESSORS, ())))
    if workers == current._num_workers:
        current._prefetch_factor, vars(current)[_WINDOW] = prefetch, workers * prefetch
        current._try_put_index()
        outstanding = 0
    else:
        successor = _successor(current, loader, {"workers": workers, "prefetch": prefetch})
        vars(iterator).setdefault(_SUCCESSORS, []).append(successor)
    configure(loader, wanted)
    return outstanding


class _Rest:
    def __init__(self, indices: Iterator[Any]) -> None:
        self._indices = indices
        self.drawn: list[Any] | None = []

    def __iter__(self) -> _Rest:
        return self

    def __next__(self) -> Any:
        index = next(self._indices)
        if self.drawn is not None:
            self.drawn.append(index)
        return index


def _successor(current: Any, loader: Any, wanted: dict[str, int]) -> Any:
    rest = _Rest(current._sampler_iter)
    stand_in = likeness_of(loader)
    # A generator of its own gives the new workers fresh seeds, and leaves the training's streams alone.
    generator = sys.modules["torch"].Generator().manual_seed(int.from_bytes(os.urandom(7), "big"))
    vars(stand_in)["generator"] = generator
    vars(stand_in).update({"batch_sampler" if loader.batch_sampler is not None else "sampler": rest, SUCCEEDS: current})
    configure(stand_in, wanted)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that there are more workers than cores was the user's choice
            successor = type(current)(stand_in)
    except BaseException:
        current._sampler_iter = itertools.chain(rest.drawn or (), current._sampler_iter)
        raise
    rest.drawn, successor._index_sampler, current._sampler_iter = None, current._index_sampler, iter(())
    return successor


def advance(original: Callable[[Any], Any], iterator: Any) -> Any:
    """The next batch of an iterator, or of those that took over from it."""
    successors = vars(iterator).get(_SUCCESSORS)
    if not successors:
        return original(iterator)
    for earlier in (iterator, *successors[:-1]):
        if earlier._task_info and not earlier._shutdown:
            return original(earlier)
        earlier._shutdown_workers()
    del successors[:-1]
    return original(successors[0])


def hand_over(loader: Any) -> None:
    """Before a new epoch of persistent workers: the newest of them carry on."""
    iterator = vars(loader).get("_iterator")
    if iterator is not None and (successors := vars(iterator).get(_SUCCESSORS)):
        for earlier in (iterator, *successors[:-1]):
            earlier._shutdown_workers()
        vars(loader)["_iterator"] = successors[-1]


def fill_window(original: Callable[[Any], None], iterator: Any) -> None:
    """Stands in for `_try_put_index`, which sends one batch's indices for each batch taken."""
    window = vars(iterator).get(_WINDOW)
    if window is None:
        return original(iterator)
    while len(iterator._task_info) < window:
        sent = iterator._send_idx
        original(iterator)
        if iterator._send_idx == sent:
            break
    return None
