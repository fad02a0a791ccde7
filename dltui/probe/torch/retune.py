"""Changing a running DataLoader's workers or prefetch, with the same batches in the same order.

For prefetch, the iterator's window is widened or narrowed. For workers, a second iterator takes over the sampler where
the first had got to. Its batches are served after the first one's outstanding ones, and only once each of its workers
has delivered; if one fails, the first iterator takes the sampler back.
"""

from __future__ import annotations

import itertools
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from dltui.probe.safety import insides
from dltui.probe.safety.faults import frames_of, is_from_signal_handler
from dltui.probe.safety.forks import keep_in_forks
from dltui.probe.safety.inspecting import attributes, class_attribute, is_a
from dltui.probe.safety.installing import TORCH_MODULE
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.torch import sampler_pace
from dltui.probe.torch.hooks import CONTINUES, tap_of
from dltui.probe.torch.running import LIKENESS
from dltui.probe.torch.sampler_safety import is_settled
from dltui.protocol.records import When

RELAY = "_dltui_relay"
_WINDOW = "_dltui_window"
_FIRST_BATCH_PATIENCE_S = 120  # well under the 10 minutes after which other ranks give up on this one
_LOOK_EVERY_S = 0.2

Outcome = Callable[[Exception | None], None]


def judge(loader: Any, wanted: dict[str, int]) -> tuple[When, str]:
    """When the change can be made, and why not sooner."""
    if reason := insides.why_lost(insides.CHANGES):
        return "refused", reason
    kind, settings = type(loader), attributes(loader)
    workers, plain = settings.get("num_workers"), sys.modules[TORCH_MODULE].DataLoader
    if not workers or wanted.get("workers") == 0:
        return "refused", "going to or from 0 workers moves the dataset's random draws into or out of the training"
    own_parts = any(
        class_attribute(kind, name) is not vars(plain)[name] for name in ("_get_iterator", "_index_sampler")
    )
    if own_parts or class_attribute(kind, "state_dict"):
        return "refused", f"{kind.__name__} keeps state of its own"
    if not is_a(settings["dataset"], TORCH_MODULE, "IterableDataset"):
        if is_settled(settings["sampler"] if settings["batch_sampler"] is None else settings["batch_sampler"]):
            return "now", ""
        return "refused", "its sampler may draw random numbers or keep a position as it goes, so its order could change"
    if wanted.get("workers", workers) != workers:
        return "refused", "an iterable dataset's samples and their order depend on the number of workers"
    if settings["persistent_workers"]:
        return "refused", "an iterable dataset cannot be changed in mid-epoch, and its workers persist across epochs"
    return "next epoch", "an iterable dataset cannot be changed in mid-epoch"


def window_of(loader: Any) -> int:
    """How many batches it asks for ahead."""
    settings = attributes(loader)
    return (settings.get("num_workers") or 0) * (settings.get("prefetch_factor") or 0)


def configure(loader: Any, wanted: dict[str, int]) -> None:
    """Change the loader's settings, for the iterators that it makes from now on."""
    for name, field in (("workers", "num_workers"), ("prefetch", "prefetch_factor")):
        vars(loader)[field] = wanted.get(name, vars(loader)[field])


def likeness_of(loader: Any) -> Any:
    """A plain DataLoader with the same settings, and no iterator."""
    likeness = object.__new__(sys.modules[TORCH_MODULE].DataLoader)
    iterators = [name for name, each in vars(loader).items() if is_a(each, TORCH_MODULE, "_BaseDataLoaderIter")]
    vars(likeness).update(vars(loader), **dict.fromkeys(iterators), **{LIKENESS: True})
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
    """Kept on the iterator that the job holds. A reference back to that iterator would keep its workers running."""

    def __init__(self) -> None:
        self.active: Any = None
        self.on_trial: tuple[Any, _Rest, Outcome] | None = None
        self.ready: deque[Any] = deque()
        keep_in_forks(self.ready, owner=self)  # its batches may be pinned


def active(iterator: Any) -> Any:
    relay = vars(iterator).get(RELAY)
    return iterator if relay is None or relay.active is None else active(relay.active)


def has_own_workers(iterator: Any) -> bool:
    """Whether it is torch's own iterator with workers, and no other library's."""
    return type(iterator) is vars(sys.modules[TORCH_MODULE]).get("_MultiProcessingDataLoaderIter")


def is_changing(iterator: Any) -> bool:
    return RELAY in vars(iterator) and vars(iterator)[RELAY].on_trial is not None


def retune(iterator: Any, loader: Any, wanted: dict[str, int], then: Outcome) -> int | None:
    """Returns the batches to come before the change shows, or None if too little of the epoch is left to try it.

    `then` is told whether it worked. If this raises, nothing has changed.
    """
    current = active(iterator)
    if reason := insides.why_lost(insides.CHANGES):
        raise RuntimeError(reason)
    if not has_own_workers(current) or loader.dataset is not current._dataset:
        raise RuntimeError("this loader is not known to be safe to change")
    workers, prefetch = wanted.get("workers", current._num_workers), wanted.get("prefetch", current._prefetch_factor)
    sampler_pace.keep_pace(iterator)
    if workers == current._num_workers:
        current._prefetch_factor, vars(current)[_WINDOW] = prefetch, workers * prefetch
        current._try_put_index()
        then(None)
        return 0
    ahead = list(itertools.islice(current._sampler_iter, workers))
    current._sampler_iter = itertools.chain(ahead, current._sampler_iter)
    if len(ahead) < workers and current._num_yielded:
        return None
    if len(ahead) < workers > current._num_workers:
        raise RuntimeError(f"an epoch has too few batches, beyond those loaded ahead, to try {workers} workers on")
    relay, rest = vars(iterator).setdefault(RELAY, _Relay()), _Rest(current._sampler_iter)
    try:
        successor = _successor(current, loader, rest, {"workers": workers, "prefetch": prefetch})
    except BaseException:
        rest.give_back(current)
        raise
    current._sampler_iter, relay.on_trial = iter(()), (successor, rest, then)
    return len(relay.ready) + len(current._task_info) + workers * prefetch  # the new ones load ahead meanwhile


def _successor(current: Any, loader: Any, rest: _Rest, wanted: dict[str, int]) -> Any:
    stand_in = likeness_of(loader)
    # A generator of its own gives the new workers fresh seeds, and leaves the training's streams alone.
    generator = sys.modules["torch"].Generator().manual_seed(int.from_bytes(os.urandom(7), "big"))
    sampler = "batch_sampler" if loader.batch_sampler is not None else "sampler"
    vars(stand_in).update({"generator": generator, sampler: rest, CONTINUES: current})
    # Batches come in order until every new worker has delivered one. Out of order, a dead worker could go unseen.
    vars(stand_in)["in_order"] = True
    configure(stand_in, wanted)
    successor, patches = object.__new__(type(current)), Patches()
    handling = sys.modules[TORCH_MODULE]._utils.signal_handling
    register = handling._set_worker_pids
    try:
        # torch would raise the death of a registered worker anywhere in the training step. Now it shows in a call.
        patches.set(handling, "_set_worker_pids", lambda key, pids: key == id(successor) or register(key, pids))
        successor.__init__(stand_in)
    except BaseException:
        _end_workers(successor)
        raise
    finally:
        successor._worker_pids_set = False
        patches.undo()
    successor._index_sampler = current._index_sampler
    return successor


def _end_workers(iterator: Any) -> None:
    """This also works on an iterator that was only half made, or that has lost a worker."""
    held = vars(iterator)
    held["_worker_pids_set"] = False
    if "_workers" not in held:
        held["_shutdown"] = True
        return
    held["_workers_status"] = [True] * len(held["_workers"])
    iterator._shutdown_workers()


def _with_patience(successor: Any) -> Callable[..., Any]:
    """A `_try_get_data` that soon notices a dead worker, and gives up on one that hangs."""
    owner, began = weakref.ref(successor), monotonic()
    patience_s = successor._timeout or _FIRST_BATCH_PATIENCE_S

    def try_get_data(timeout: float = 0) -> Any:
        iterator: Any = owner()
        while not (result := type(iterator)._try_get_data(iterator, _LOOK_EVERY_S))[0]:
            if monotonic() - began > patience_s:
                raise RuntimeError(f"a new worker gave no batch in {patience_s:g} s")
        return result

    return try_get_data


@transparent
def _switch(original: Callable[[Any], Any], relay: _Relay, current: Any) -> None:
    assert relay.on_trial is not None
    successor, rest, then = relay.on_trial
    try:
        successor._try_get_data = _with_patience(successor)
        for _ in range(min(successor._num_workers, len(successor._task_info))):
            relay.ready.append(original(successor))
    except BaseException as error:
        relay.on_trial = None
        relay.ready.clear()
        rest.give_back(current)
        vars(current)[_WINDOW] = current._num_workers * current._prefetch_factor
        current._try_put_index()
        _end_workers(successor)
        is_the_jobs = not isinstance(error, Exception) or is_from_signal_handler(error)
        # If the dataset is at fault, the old workers raise the error again at the same batch.
        then(RuntimeError("a signal interrupted the change") if is_the_jobs else error)  # type: ignore[arg-type]
        if is_the_jobs:
            raise
        error.__traceback__ = None  # its frames hold the new workers' queues open
    else:
        del successor._try_get_data
        vars(successor)["_in_order"] = vars(current).get("_in_order", True)  # torch has it from 2.6 on
        relay.on_trial, rest.drawn, relay.active = None, None, successor
        then(None)
        current._shutdown_workers()


@transparent
def advance(original: Callable[[Any], Any], iterator: Any) -> Any:
    """The next batch of an iterator, or of the one that took over from it."""
    relay = vars(iterator).get(RELAY)
    if relay and relay.on_trial and not (relay.ready or active(iterator)._task_info):
        _switch(original, relay, active(iterator))
    try:
        if relay and relay.ready:
            batch = relay.ready.popleft()
        else:
            batch = advance(original, relay.active) if relay and relay.active is not None else original(iterator)
    except Exception as error:
        _note_failed_call(iterator, error)
        raise
    sampler_pace.note_delivery(iterator)
    return batch


def _note_failed_call(iterator: Any, error: Exception) -> None:
    """A worker's error takes the place of its batch. Other errors, such as a timeout, use none up."""
    if any(frame.f_code.co_name == "_process_data" for frame in frames_of(error)):
        sampler_pace.note_delivery(iterator)


def hand_over(loader: Any) -> None:
    """Before a new epoch with persistent workers, keep the newest set of workers that has delivered batches."""
    iterator = attributes(loader).get("_iterator")
    if relay := attributes(iterator).get(RELAY):
        vars(loader)["_iterator"] = active(iterator)
        on_trial, relay.on_trial = relay.on_trial, None
        relay.ready.clear()
        sampler_pace.forget_pace(iterator)
        if on_trial:
            _end_workers(on_trial[0])
        if tap := tap_of(iterator):
            tap.follow(vars(loader)["_iterator"])


@transparent
def fill_window(original: Callable[[Any], Any], iterator: Any) -> Any:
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
