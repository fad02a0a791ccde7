"""Trying changes on a toy loader before one is made to the job's, as they rest on many private parts of torch.

The toy has torch's real iterator, but its workers are stand-ins that answer at once. So no process is started, nothing
of the job's runs, and it takes a few milliseconds.
"""

from __future__ import annotations

import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable
from multiprocessing.context import BaseContext
from types import SimpleNamespace
from typing import Any

from dltui.probe.safety import insides
from dltui.probe.safety.inspecting import attributes
from dltui.probe.safety.installing import TORCH_MODULE
from dltui.probe.torch import retune
from dltui.probe.torch.hooks import CONTINUES
from dltui.probe.torch.sampler_safety import is_settled

_FIELDS = (
    *("_dataset", "_index_sampler", "_sampler_iter", "_num_yielded", "_task_info", "_send_idx", "_timeout"),
    *("_num_workers", "_prefetch_factor", "_worker_init_fn", "_workers", "_workers_status", "_worker_pids_set"),
    "_shutdown",
)
_BATCHES = 40
_CHANGES = {2: {"prefetch": 4}, 4: {"prefetch": 1}, 14: {"workers": 4}, 20: {"workers": 3, "prefetch": 2}}
"""By the batch before which each is made."""
_AHEAD = {3: 8, 13: 2, 19: 2, 30: 6}
"""For some batches, how many more must have been asked of the workers by the time that it is delivered."""
_DOOMED_WORKER = 5  # the last of the four that the third change starts


def check_parts(loader: Any, iterator: Any) -> None:
    """That all is there which a change uses. It is cheap, so that a change can be refused as it is asked for."""
    module = sys.modules[TORCH_MODULE]
    with insides.needed_for(insides.CHANGES):
        insides.require_fields(module.DataLoader, "_get_iterator", "_index_sampler")
        insides.require_fields(type(iterator), "_try_get_data", "_process_data", "_shutdown_workers")
        insides.require_fields(module._utils.signal_handling, "_set_worker_pids")
        insides.require_fields(iterator, *_FIELDS)
        holders = [name for name, each in attributes(loader).items() if each is iterator]
        insides.require(holders in ([], ["_iterator"]), "a loader keeps its workers elsewhere than in _iterator")


class _Queue:
    def __init__(self) -> None:
        self.messages: deque[Any] = deque()
        self.put: Callable[[Any], None] = self.messages.append
        self._was_empty = False

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if self.messages:
            return self.messages.popleft()
        insides.require(not self._was_empty, "it waits for a batch that no worker will give")
        self._was_empty = True
        raise queue.Empty

    def close(self) -> None:
        pass

    cancel_join_thread = close


class _Worker:
    """Its batches are their own indices."""

    def __init__(self, results: _Queue, is_running: bool) -> None:
        self.pid = os.getpid()  # it is no child, so torch's look at its workers passes over it
        self.is_running, self._results = is_running, results
        self.asked: list[int] = []

    def take(self, message: Any) -> None:
        if message is None:
            self.terminate()
        elif type(message) is not tuple:  # persistent workers confirm each new epoch
            self._results.put((message, None))
        elif self.is_running:
            self.asked += message[1]
            self._results.put(message)

    def terminate(self) -> None:
        self.is_running = False

    def is_alive(self) -> bool:
        return self.is_running

    def start(self, timeout: float | None = None) -> None:
        pass

    join = start


class _Context(BaseContext):
    def __init__(self) -> None:
        self.workers: list[_Worker] = []

    def Queue(self, maxsize: int = 0) -> Any:
        return _Queue()

    def Event(self) -> Any:
        return threading.Event()

    def Process(self, target: Any, args: tuple[Any, ...], **options: Any) -> _Worker:
        indices, results = (each for each in args if type(each) is _Queue)
        worker = _Worker(results, is_running=len(self.workers) != _DOOMED_WORKER)
        indices.put = worker.take
        self.workers.append(worker)
        return worker


def _toy_like(loader: Any) -> Any:
    torch, toy = sys.modules["torch"], retune.likeness_of(loader)
    sampler = torch.utils.data.RandomSampler(range(_BATCHES), generator=torch.Generator().manual_seed(1))
    vars(toy).update(
        {CONTINUES: SimpleNamespace()},  # so it is not taken for a loader of the job's
        dataset=range(_BATCHES),
        sampler=sampler,
        batch_sampler=torch.utils.data.BatchSampler(sampler, 1, False),
        generator=torch.Generator(),
        collate_fn=list,
        worker_init_fn=None,
        num_workers=2,
        prefetch_factor=2,
        pin_memory=False,
        in_order=True,
    )
    toy.multiprocessing_context = _Context()
    return toy


def _epoch(original: Any, toy: Any, iterator: Any, changes: dict[int, dict[str, int]]) -> list[Any]:
    """Each batch, with the state of the sampler's generator after it."""
    steps, workers = [], toy.multiprocessing_context.workers
    outcomes: list[bool] = []
    for step in range(_BATCHES):
        if step in changes:
            retune.retune(iterator, toy, changes[step], lambda error: outcomes.append(error is None))
        batch = retune.advance(original, iterator)
        steps.append((batch, toy.sampler.generator.get_state()[:64].tolist()))
        if changes and step in _AHEAD:
            asked = sum(len(each.asked) for each in workers[:2] + workers[_DOOMED_WORKER + 1 :])
            insides.require(asked - len(steps) == _AHEAD[step], "a change of prefetch works otherwise")
    if changes:
        are_running = [each.is_running for each in workers]
        # The third change fails, as one of its workers is dead. Only the three workers of the last one are left.
        is_right = outcomes == [True, True, False, True] and are_running == [False] * 6 + [True] * 3
        insides.require(is_right, "a change of workers works otherwise")
    return steps


def _play(original: Any, loader: Any, changes: dict[int, dict[str, int]]) -> list[Any]:
    """One epoch, and another with the workers that it has left."""
    toy = _toy_like(loader)
    iterator = sys.modules[TORCH_MODULE]._MultiProcessingDataLoaderIter(toy)
    try:
        steps = _epoch(original, toy, iterator, changes)
        if toy.persistent_workers:
            vars(toy)["_iterator"] = iterator
            retune.hand_over(toy)
            last = vars(toy).pop("_iterator")
            last._reset(toy)
            steps += [batch for batch, _ in _epoch(original, toy, last, {})]
        return steps
    finally:
        retune.active(iterator)._shutdown_workers()


def rehearse(original: Callable[[Any], Any], loader: Any) -> None:
    """`original` is torch's `__next__`. If anything goes otherwise than it should, changes are refused from then on."""
    torch = sys.modules["torch"]
    with insides.needed_for(insides.CHANGES):
        drawing = torch.utils.data.RandomSampler(range(2), num_samples=9, generator=torch.Generator())
        insides.require(not is_settled(drawing), "its RandomSampler has other fields")
        is_alike = _play(original, loader, _CHANGES) == _play(original, loader, {})
        insides.require(is_alike, "a changed loader gives other batches")
