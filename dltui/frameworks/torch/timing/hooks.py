"""Hooks on torch's DataLoader. They are set on classes: a bound method on an iterator would keep it alive."""

from __future__ import annotations

import sys
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from threading import get_ident
from time import perf_counter_ns
from typing import Any

from dltui.frameworks.torch import losses
from dltui.frameworks.torch.spec import FETCHERS, STATEFUL_MODULE, TORCH_MODULE
from dltui.frameworks.torch.timing import worker
from dltui.frameworks.torch.timing.dataset_inspection import path_of
from dltui.frameworks.torch.timing.fetch import FetchMeter, time_fetches
from dltui.frameworks.torch.timing.fetcher_copy import can_be_copied
from dltui.frameworks.torch.timing.loader_traits import tell_of_loader
from dltui.frameworks.torch.timing.marks import mark_frames
from dltui.frameworks.torch.timing.prefetch import PrefetchGauge, time_receiving
from dltui.frameworks.torch.timing.running import untime
from dltui.probe.measure.batches import count_collated, count_custom, count_samples, some_indices
from dltui.probe.measure.empty_rows import look_at_labels
from dltui.probe.measure.likeness import Likeness
from dltui.probe.measure.sizes import size_of
from dltui.probe.measure.sockets import hook_sockets
from dltui.probe.safety import insides, this_process
from dltui.probe.safety.compiling import stand_aside
from dltui.probe.safety.faults import ignoring
from dltui.probe.safety.forks import keep_in_forks, sparing_garbage
from dltui.probe.safety.inspecting import attributes, class_attribute, is_a, length_of
from dltui.probe.safety.patching import Patches, transparent
from dltui.probe.transport.reporter import Reporter

_NAMED_PATHS, _WEIGHED_BATCHES = 4, 16
_TAP = "_dltui_tap"
_STARTING = "_dltui_starting"
"""True on an iterator while it starts its workers."""
_HANDED_ON = "_dltui_handed_on"
"""Set on an iterator once torch has taken the probe's set-up for its workers."""


class _LossGauge:
    """It tells the user what this torch keeps from being measured."""

    def sample(self) -> None:
        pass

    def report(self, reporter: Reporter) -> None:
        for text in insides.notices():
            reporter.connection.notice_once(text)


class LoaderTap:
    """What is learnt about one DataLoader beyond the time of its calls."""

    def __init__(self, reporter: Reporter, budget: float) -> None:
        self.reporter = reporter
        self.budget = budget
        self.prefetched = PrefetchGauge()
        self._count: Callable[[Any], int] = count_samples
        self._dispatched: deque[Any] = deque(maxlen=1 << 16)
        keep_in_forks(self._dispatched, owner=self)  # a sampler may give tensors on a GPU
        self._batch_size, self._is_stream = 1, False
        self._meter: FetchMeter | None = None
        self._find_dataset: Callable[[], Any] | None = None
        self.generation = 0
        """How often workers have been started."""
        self._asked: int | None = None
        self._has_drawn = False
        self._batches_to_weigh = 0
        reporter.gauges += self.prefetched, _LossGauge()

    def begin_epoch(self, loader: Any) -> None:
        self._dispatched.clear()
        settings, self._has_drawn = attributes(loader), False
        if self._find_dataset is None:
            tell_of_loader(self.reporter, loader)
        dataset = settings.get("dataset")
        self._find_dataset = weakref.ref(dataset) if type(dataset).__weakrefoffset__ else lambda: None
        self._batch_size = settings.get("batch_size") or 1
        self._is_stream = is_a(dataset, TORCH_MODULE, "IterableDataset")
        if settings.get("batch_sampler") is None:
            self._count = count_samples
        elif settings.get("collate_fn") is sys.modules[TORCH_MODULE].default_collate:
            self._count = count_collated
        else:
            self._count = self._count_custom

    def join_epoch(self, outstanding: int) -> None:
        """Note that `outstanding` batches, of unknown indices, have been asked of workers that have no probe."""
        self._dispatched.extend([None] * outstanding)
        self._has_drawn, self._batches_to_weigh = True, _WEIGHED_BATCHES

    def _weigh(self, batch: Any) -> None:
        """In the workers' place. Each tensor is taken to have cost a descriptor."""
        self._batches_to_weigh -= 1
        size = size_of(batch)
        tensors = round(size.tensors)
        self.reporter.add_count("handoff.batches", 1)
        self.reporter.add_count("handoff.tensors", tensors)
        self.reporter.add_count("handoff.descriptors", tensors)
        self.reporter.add_count("handoff.bytes", round(size.tensor_bytes))
        asked = self._dispatched[0] if self._dispatched else None
        if labels := look_at_labels(batch, asked, self._batches_to_weigh):
            self.reporter.emit(labels)

    def count(self, batch: Any) -> int:
        if self._batches_to_weigh:
            self._weigh(batch)
        return self._count(batch)

    def _count_custom(self, batch: Any) -> int:
        asked = length_of(self._dispatched[0]) if self._dispatched else None
        return count_custom(batch, self._batch_size if asked is None else asked, self._is_stream)

    def passing_over(self, is_alike: Likeness) -> Likeness:
        """The same test, which also drops the batch's indices. They must be as many as the last batch's."""
        dispatched, size = self._dispatched, self._asked

        def is_passed_over(batch: Any) -> bool:
            if (
                dispatched
                and (len(asked) if type(asked := dispatched[0]) is list else None) == size
                and is_alike(batch)
            ):
                dispatched.popleft()
                return True
            return False

        return is_passed_over

    @transparent
    def next_index(self, original: Callable[[Any], Any], iterator: Any) -> Any:
        reporter, began = self.reporter, perf_counter_ns()
        try:
            reporter.drawing = get_ident()
            index = original(iterator)
        finally:
            reporter.drawing = None
        if not reporter.connection.lost:  # without an engine, no call takes indices off this queue
            self._dispatched.append(index)
            if self._has_drawn:
                reporter.drawing_ns += perf_counter_ns() - began
            else:
                self._has_drawn = True
                reporter.add_count("sampler.starts", perf_counter_ns() - began)
        return index

    def paths_of(self, indices: list[int]) -> list[str]:
        dataset = self._find_dataset and self._find_dataset()
        return [path for index in indices[:_NAMED_PATHS] if (path := path_of(dataset, index))]

    def outstanding_indices(self) -> list[Any]:
        """Those of each batch that has been asked of the workers and not delivered. None stands for unknown ones."""
        if self.reporter.connection.lost:
            return []
        return list(self._dispatched)

    def setup_for_new_workers(self, users_own: Callable[..., None] | None) -> worker.WorkerSetup:
        address = self.reporter.connection.address
        return worker.WorkerSetup(address, self.reporter.key, self.budget, self.generation, users_own)

    def take_indices(self) -> list[int] | None:
        """The sampler's indices for the batch that has just been counted."""
        asked = self._dispatched.popleft() if self._dispatched else None
        self._asked = len(asked) if type(asked) is list else None
        if asked is None:
            return None
        return some_indices(asked)

    def attach_in_process(self, iterator: Any) -> None:
        with insides.needed_for(losses.FETCHES):
            self._time_fetcher(iterator._dataset_fetcher)

    def _time_fetcher(self, fetcher: Any) -> None:
        if self._meter is None or self._meter.find_dataset() is not fetcher.dataset:
            if self._meter:
                self.reporter.remove_gauge(self._meter)
                self._meter.report(self.reporter)
            earlier, self._meter = self._meter, FetchMeter(self.reporter, fetcher.dataset, self.budget)
            if earlier:  # otherwise the first fetches of every short epoch would all be timed
                self._meter.sampling, self._meter.contents = earlier.sampling, earlier.contents
                self._meter.stage_sampling, self._meter.rewrites = earlier.stage_sampling, earlier.rewrites
                self._meter.reads = earlier.reads
        time_fetches(fetcher, self._meter)

    def attach_workers(self, iterator: Any) -> None:
        self.prefetched.follow(iterator)
        with insides.needed_for(losses.RECEIVING):
            queue = iterator._worker_result_queue
            time_receiving(queue, self.reporter, pins=iterator._data_queue is not queue)


def tap_running(iterator: Any, loader: Any, tap: LoaderTap) -> None:
    """For an iterator that is under way. Its workers stay as they are, so the engine looks at them from outside."""
    held = vars(iterator)
    untap(iterator)
    tap.begin_epoch(loader)
    held[_TAP] = tap
    if "_workers" in held:
        with insides.needed_for(losses.ORDER):
            tap.join_epoch(len(held["_task_info"]))
        tap.attach_workers(iterator)
    elif "_dataset_fetcher" in held or type(iterator).__module__ == TORCH_MODULE:
        tap.attach_in_process(iterator)


def untap(iterator: Any) -> None:
    if vars(iterator).pop(_TAP, None):
        untime(iterator)


def batches_in(loader: Any) -> int | None:
    """For a trial alone, as it runs the dataset's `__len__`. Only torch's own samplers are asked."""
    samplers = (loader.sampler, loader.sampler if loader.batch_sampler is None else loader.batch_sampler)
    with ignoring(TypeError):
        if not all(type(each).__module__.startswith("torch.") for each in samplers):
            return None
        return len(samplers[1])
    return None


def tap_of(iterator: Any) -> LoaderTap | None:
    if this_process.is_worker:
        return None
    return vars(iterator).get(_TAP)


def _init_fn_of(iterator: Any) -> Any:
    """While the workers are being started, the user's function with the probe's set-up round it."""
    held = vars(iterator)
    if "_worker_init_fn" not in held:
        raise AttributeError("_worker_init_fn")
    users_own = held["_worker_init_fn"]
    if not held.get(_STARTING) or not (users_own is None or callable(users_own)):
        return users_own
    held[_HANDED_ON] = True
    return held[_TAP].setup_for_new_workers(users_own)


def _set_init_fn(iterator: Any, function: Any) -> None:
    vars(iterator)["_worker_init_fn"] = function


def _check_workers(iterator: Any) -> None:
    """The workers' fetchers are tried here too, so that the user is told once and not by each of them."""
    with insides.needed_for(losses.WORKERS):
        insides.require(_HANDED_ON in vars(iterator), "it starts them without _worker_init_fn")
    with insides.needed_for(losses.SAMPLES):
        can_be_copied(sys.modules[FETCHERS]._MapDatasetFetcher)
        can_be_copied(sys.modules[FETCHERS]._IterableDatasetFetcher)


TapFinder = Callable[[Any], LoaderTap | None]


def _begin(iterator: Any, loader: Any, tap_for: TapFinder) -> LoaderTap | None:
    if this_process.is_worker or not is_a(loader, TORCH_MODULE, "DataLoader"):
        return None
    tap = tap_for(loader)
    if tap is not None:
        vars(iterator)[_TAP] = tap
        tap.reporter.connection.guarded(lambda: tap.begin_epoch(loader))
    return tap


def _hook_start_in_process(patches: Patches, kind: type, tap_for: TapFinder) -> None:
    @transparent
    def start(original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        tap = _begin(iterator, loader, tap_for)
        original(iterator, loader, *args, **kwargs)
        if tap is not None:
            tap.reporter.connection.guarded(lambda: tap.attach_in_process(iterator))

    patches.wrap(kind, "__init__", start)


def _hook_start_of_workers(patches: Patches, kind: type, tap_for: TapFinder, is_trial: bool) -> None:
    @transparent
    def start_with_probes(original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        tap = _begin(iterator, loader, tap_for)
        if tap is None or tap.reporter.connection.lost:
            return original(iterator, loader, *args, **kwargs)
        tap.generation += 1
        try:
            vars(iterator)[_STARTING] = True
            original(iterator, loader, *args, **kwargs)
        finally:
            vars(iterator)[_STARTING] = False
        _check_workers(iterator)
        return tap.reporter.connection.guarded(lambda: tap.attach_workers(iterator))

    @transparent
    def start(original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        spares_garbage = is_trial and sys.modules["torch.cuda"].is_initialized()
        with sparing_garbage() if spares_garbage else nullcontext():
            start_with_probes(original, iterator, loader, *args, **kwargs)

    patches.wrap(kind, "__init__", start)
    found = class_attribute(kind, "_worker_init_fn")
    is_another_probes = type(found) is property and found.fget is _init_fn_of
    insides.require(found is None or is_another_probes, "its _worker_init_fn is no plain field")
    patches.set(kind, "_worker_init_fn", property(_init_fn_of, _set_init_fn))


def hook_stateful_iterators(patches: Patches, tap_for: TapFinder, is_trial: bool = True) -> None:
    module = sys.modules[STATEFUL_MODULE]
    _hook_start_in_process(patches, module._StatefulSingleProcessDataLoaderIter, tap_for)
    _hook_start_of_workers(patches, module._StatefulMultiProcessingDataLoaderIter, tap_for, is_trial)


def hook_iterators(patches: Patches, tap_for: TapFinder, is_trial: bool = True) -> None:
    """Tap the iterators of every loader for which `tap_for` has a tap. torch must have been imported.

    Once CUDA has started, a trial's workers never collect what they inherit. Otherwise they do, as a job's would, so
    that their pauses can be measured.
    """
    module = sys.modules[TORCH_MODULE]
    stand_aside()
    mark_frames()
    hook_sockets(patches)

    @transparent
    def start_any(original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        if _TAP not in vars(iterator):  # another library's iterator
            _begin(iterator, loader, tap_for)
        original(iterator, loader, *args, **kwargs)

    @transparent
    def reset(original: Any, iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        if tap := tap_of(iterator):
            tap.reporter.connection.guarded(lambda: tap.begin_epoch(loader))
        original(iterator, loader, *args, **kwargs)

    @transparent
    def next_index(original: Any, iterator: Any) -> Any:
        tap = None if this_process.is_worker else iterator.__dict__.get(_TAP)
        if tap is None:
            return original(iterator)
        return tap.next_index(original, iterator)

    with insides.needed_for(losses.FETCHES):
        _hook_start_in_process(patches, module._SingleProcessDataLoaderIter, tap_for)
    with insides.needed_for(losses.WORKERS):
        _hook_start_of_workers(patches, module._MultiProcessingDataLoaderIter, tap_for, is_trial)
    with insides.needed_for(losses.ORDER):
        patches.wrap(module._BaseDataLoaderIter, "__init__", start_any)
        patches.wrap(module._BaseDataLoaderIter, "_reset", reset)
        patches.wrap(module._BaseDataLoaderIter, "_next_index", next_index)
