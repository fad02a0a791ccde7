"""Changing a running DataLoader's workers or prefetch, with the same batches in the same order.

For prefetch, the iterator's window is widened or narrowed. For workers, a second iterator takes over the sampler where
the first had got to. Its batches are served after the first one's outstanding ones, and only once each of its workers
has delivered; if one fails, the first iterator takes the sampler back.
"""

from __future__ import annotations

import itertools
import os
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from dltui.probe.dataloader import MODULE, SUCCEEDS, tap_of
from dltui.probe.samplers import is_settled

_RELAY = "_dltui_relay"
_WINDOW = "_dltui_window"
_FIELDS = ("_sampler_iter", "_index_sampler", "_task_info", "_send_idx", "_prefetch_factor", "_worker_pids_set")

Outcome = Callable[[Exception | None], None]


def judge(loader: Any, wanted: dict[str, int]) -> tuple[str, str]:
    """now, next epoch or refused, and why."""
    module = sys.modules[MODULE]
    if not loader.num_workers or wanted.get("workers") == 0:
        return "refused", "going to or from 0 workers moves the dataset's random draws into or out of the training"
    if type(loader)._get_iterator is not module.DataLoader._get_iterator or hasattr(loader, "state_dict"):
        return "refused", f"{type(loader).__name__} keeps state of its own"
    if not isinstance(loader.dataset, module.IterableDataset):
        if is_settled(loader._index_sampler):
            return "now", ""
        return "refused", "its sampler may draw random numbers or keep a position as it goes, so its order could change"
    if wanted.get("workers", loader.num_workers) != loader.num_workers:
        return "refused", "an iterable dataset's samples and their order depend on the number of workers"
    if loader.persistent_workers:
        return "refused", "an iterable dataset cannot be changed in mid-epoch, and its workers persist across epochs"
    return "next epoch", "an iterable dataset cannot be changed in mid-epoch"


def configure(loader: Any, wanted: dict[str, int]) -> None:
    """For the iterators that it makes from now on."""
    for name, field in (("workers", "num_workers"), ("prefetch", "prefetch_factor")):
        vars(loader)[field] = wanted.get(name, vars(loader)[field])


def likeness_of(loader: Any) -> Any:
    """A plain DataLoader with the same settings, and no iterator."""
    likeness = object.__new__(sys.modules[MODULE].DataLoader)
    vars(likeness).update(vars(loader), _iterator=None)
    return likeness


class _Rest:
    """What is left of a sampler, remembering what is drawn in case it has to be given back."""

    def __init__(self, indices: Iterator[Any]) -> None:
        self.indices = indices
        self.drawn: list[Any] | None = []

    def __iter__(self) -> _Rest:
        return self

    def __next__(self) -> Any:
        index = next(self.indices)
        if self.drawn is not None:
            self.drawn.append(index)
        return index

    def give_back(self, iterator: Any) -> None:
        iterator._sampler_iter = itertools.chain(self.drawn or (), self.indices)
        if tap := tap_of(iterator):
            tap.take_back(len(self.drawn or ()))
            tap.follow(iterator)


class _Relay:
    """Kept on the iterator that the job holds. It must not refer to that one, or its workers would outlive the loop."""

    def __init__(self) -> None:
        self.active: Any = None
        self.on_trial: tuple[Any, _Rest, Outcome] | None = None
        self.ready: deque[Any] = deque()


def active(iterator: Any) -> Any:
    relay = vars(iterator).get(_RELAY)
    return iterator if relay is None or relay.active is None else relay.active


def is_changing(iterator: Any) -> bool:
    return _RELAY in vars(iterator) and vars(iterator)[_RELAY].on_trial is not None


def retune(iterator: Any, loader: Any, wanted: dict[str, int], then: Outcome) -> int | None:
    """Returns the batches to come before the change shows, or None if too little of the epoch is left to try it.

    `then` is told whether it worked. If this raises, nothing has changed.
    """
    current = active(iterator)
    if not all(hasattr(current, field) for field in _FIELDS) or loader.dataset is not current._dataset:
        raise RuntimeError("this loader, or this version of torch, is not known to be safe to change")
    workers, prefetch = wanted.get("workers", current._num_workers), wanted.get("prefetch", current._prefetch_factor)
    if workers == current._num_workers:
        current._prefetch_factor, vars(current)[_WINDOW] = prefetch, workers * prefetch
        current._try_put_index()
        then(None)
        return 0
    ahead = list(itertools.islice(current._sampler_iter, workers))
    current._sampler_iter = itertools.chain(ahead, current._sampler_iter)
    if len(ahead) < workers and current._num_yielded:
        return None
    relay, rest = vars(iterator).setdefault(_RELAY, _Relay()), _Rest(current._sampler_iter)
    try:
        successor = _successor(current, loader, rest, {"workers": workers, "prefetch": prefetch})
    except BaseException:
        rest.give_back(current)
        raise
    current._sampler_iter, relay.on_trial = iter(()), (successor, rest, then)
    return len(relay.ready) + len(current._task_info) + workers


def _successor(current: Any, loader: Any, rest: _Rest, wanted: dict[str, int]) -> Any:
    stand_in = likeness_of(loader)
    # A generator of its own gives the new workers fresh seeds, and leaves the training's streams alone.
    generator = sys.modules["torch"].Generator().manual_seed(int.from_bytes(os.urandom(7), "big"))
    sampler = "batch_sampler" if loader.batch_sampler is not None else "sampler"
    vars(stand_in).update({"generator": generator, sampler: rest, SUCCEEDS: current})
    configure(stand_in, wanted)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that there are more workers than cores was the user's choice
        successor = type(current)(stand_in)
    successor._index_sampler = current._index_sampler
    # torch would raise the death of one of these workers anywhere in the training step. Now it shows in a call.
    sys.modules[MODULE]._utils.signal_handling._remove_worker_pids(id(successor))
    successor._worker_pids_set = False
    return successor


def _switch(original: Callable[[Any], Any], relay: _Relay, current: Any) -> None:
    assert relay.on_trial is not None
    (successor, rest, then), relay.on_trial = relay.on_trial, None
    try:
        for _ in range(min(successor._num_workers, len(successor._task_info))):
            relay.ready.append(original(successor))
    except BaseException as error:
        relay.ready.clear()
        successor._shutdown_workers()
        rest.give_back(current)
        vars(current)[_WINDOW] = current._num_workers * current._prefetch_factor
        current._try_put_index()
        if not isinstance(error, Exception):
            raise
        then(error)  # if the fault is the dataset's, the old workers meet it again, in its place
    else:
        rest.drawn, relay.active = None, successor
        current._shutdown_workers()
        then(None)


def advance(original: Callable[[Any], Any], iterator: Any) -> Any:
    """The next batch of an iterator, or of the one that took over from it."""
    relay = vars(iterator).get(_RELAY)
    if relay is None:
        return original(iterator)
    if relay.on_trial and not (relay.ready or active(iterator)._task_info):
        _switch(original, relay, active(iterator))
    return relay.ready.popleft() if relay.ready else original(active(iterator))


def hand_over(loader: Any) -> None:
    """Before a new epoch of persistent workers: the newest that have proved themselves carry on."""
    iterator = vars(loader).get("_iterator")
    if iterator is not None and _RELAY in vars(iterator):
        vars(loader)["_iterator"] = active(iterator)
        if on_trial := vars(iterator).pop(_RELAY).on_trial:
            on_trial[0]._shutdown_workers()
        if tap := tap_of(iterator):
            tap.follow(vars(loader)["_iterator"])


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
