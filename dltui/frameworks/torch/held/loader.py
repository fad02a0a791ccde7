"""A DataLoader as `dltui verify` and `dltui check` read it."""

from __future__ import annotations

import bisect
import gc
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from dltui.frameworks.held import HeldBatch, HeldLoader, Order, length_or_none
from dltui.frameworks.torch.held.deliveries import Deliveries, Delivery, Opened, indices_in
from dltui.frameworks.torch.held.epochs import EpochPlan
from dltui.frameworks.torch.spec import ACCELERATE_MODULE, FETCHERS
from dltui.probe.job.watched_loader import world_size
from dltui.probe.safety.inspecting import attributes, class_attribute, family_of, fields_of, is_a, shape_of
from dltui.probe.safety.source import SourceLine, first_line, users_code

_DATA = "torch.utils.data"
_MOST_AHEAD = 4
"""How many batches a wrapper may take before it gives the first, and still have their indices known."""
_MOST_DEPTH = 8
_MOST_FIELDS = 8
_TOO_MANY_TO_SHUFFLE = 20_000_000


def _first_array(batch: Any, depth: int = 0) -> Any:
    if family_of(batch) in ("tensor", "ndarray"):
        return batch
    if depth >= _MOST_DEPTH:
        return None
    for _, part in fields_of(batch, _MOST_FIELDS) or ():
        if (array := _first_array(part, depth + 1)) is not None:
            return array
    return None


def _rows(batch: Any) -> tuple[int, ...]:
    return tuple(shape_of(_first_array(batch)) or ())[:1]


def _samplers(loader: Any) -> list[Any]:
    """The samplers that the loader uses, outermost first."""
    found = [loader.sampler if loader.batch_sampler is None else loader.batch_sampler]
    while len(found) < _MOST_DEPTH:
        held = attributes(found[-1])
        if (inner := held.get("batch_sampler", held.get("sampler"))) is None:
            break
        found.append(inner)
    return found


def _shuffles(sampler: Any) -> bool | None:
    if any(is_a(sampler, _DATA, name) for name in ("RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler")):
        return True
    if is_a(sampler, "torchdata.stateful_dataloader.sampler", "RandomSampler"):
        return True
    if is_a(sampler, _DATA, "SequentialSampler"):
        return False
    if is_a(sampler, _DATA, "DistributedSampler"):
        return bool(sampler.shuffle)
    return None


def _line_that_loads(dataset: Any) -> SourceLine | None:
    for _ in range(_MOST_DEPTH):
        for method in ("__getitems__", "__getitem__", "__iter__"):
            if code := users_code(class_attribute(type(dataset), method)):
                return first_line(code)
        held = attributes(dataset)
        dataset = held["datasets"][0] if is_a(dataset, _DATA, "ConcatDataset") else held.get("dataset")
    return None


def _loading_method(dataset: Any) -> tuple[type, str] | None:
    found = ((base, name) for name in ("__getitems__", "__getitem__") for base in type(dataset).__mro__)
    return next(((base, name) for base, name in found if name in vars(base)), None)


def _shards(sampler: Any) -> int | None:
    count = attributes(sampler).get("num_replicas")
    return count if isinstance(count, int) else None


class HeldDataLoader(HeldLoader):
    worker_id_words = "get_worker_info()"
    worker_seed_words = "get_worker_info().seed % 2**32, in a worker_init_fn"

    def __init__(
        self, loader: Any, wrappers: list[Any], name: str, made_at: SourceLine | None, deliveries: Deliveries
    ) -> None:
        """`wrappers` are the iterables through which the script reads it, innermost first."""
        super().__init__([loader, *wrappers][-1], name, made_at)
        self.loader, self._deliveries = loader, deliveries
        self._plan = EpochPlan([], None, {})
        self.wrappers = tuple(type(each).__name__ for each in wrappers)
        self.dataset, self.samples_in_dataset = loader.dataset, length_or_none(loader.dataset)
        self.workers, self.workers_persist = loader.num_workers, bool(loader.persistent_workers)
        self.can_be_indexed = not isinstance(self.dataset, sys.modules[_DATA].IterableDataset)
        self.loads_at, self.collates_at = _line_that_loads(self.dataset), first_line(users_code(loader.collate_fn))
        self._is_batched = loader.batch_sampler is not None
        samplers = self.samplers = tuple(_samplers(loader))
        self.shuffles = _shuffles(samplers[-1])
        self.sharding_sampler = next((each for each in samplers if _shards(each)), None)
        self.shards = _shards(self.sharding_sampler)
        if self.can_be_indexed:
            self.loading_method = _loading_method(self.dataset)
            self.is_too_large_to_shuffle = bool(self.shuffles) and (self.samples_in_dataset or 0) > _TOO_MANY_TO_SHUFFLE
        batching = next((attributes(each) for each in samplers if attributes(each).get("batch_size")), {})
        self.batch_size = batching.get("batch_size")
        self._takes_lists = self._is_batched or bool(batching)
        """Whether a key is a list of indices. With a sampler of the user's own, only its first keys show that."""

    @property
    def can_restart(self) -> bool:
        """A wrapper may be its own iterator, and yet open the loader anew in its `__iter__`."""
        return True

    def set_epochs_by(self, plan: EpochPlan) -> None:
        self._plan, self.script_sets_epoch = plan, plan.script_sets_epoch
        self.dltui_sets_epoch = bool(plan.first_numbers) and not plan.script_sets_epoch

    def batches(self, number: int, order: Order | None) -> Iterator[HeldBatch]:
        self._plan.begin(number)
        ahead: deque[Delivery] = deque(maxlen=_MOST_AHEAD)
        self._deliveries.listeners[id(self.dataset)] = ahead.append
        self._deliveries.orders.pop(id(self.dataset), None)
        if order is not None:
            self._deliveries.orders[id(self.dataset)] = map(self._key, order)
        is_one_for_one = self._is_one_for_one
        for batch in self.iterable:
            delivery = self._delivery_of(batch, ahead, is_one_for_one)
            if delivery is None:
                yield HeldBatch(batch)
            else:
                yield HeldBatch(batch, self._indices(delivery.key), delivery.worker)

    def order(self, number: int) -> Iterator[tuple[int, ...]] | None:
        if not (self.can_be_indexed and self._is_one_for_one):
            return None
        self._plan.begin(number)
        if not self._run_up_to_opening():
            return None
        keys, torch = iter(self.samplers[0]), sys.modules["torch"]
        # A real iterator draws its workers' seed here, and a shuffle that follows depends on that draw.
        torch.empty((), dtype=torch.int64).random_(generator=self.loader.generator)
        batches = map(self._indices, keys)
        first = list(islice(batches, 1))
        if None in first:  # The keys are no indices.
            return None
        return (indices or () for indices in chain(first, batches))

    @property
    def _is_one_for_one(self) -> bool:
        """Whether the loop gets one batch for each of the DataLoader's. accelerate's dispatcher deals out slices."""
        if type(self.iterable) is sys.modules[_DATA].DataLoader:
            return True
        if is_a(self.iterable, ACCELERATE_MODULE, "DataLoaderDispatcher") and world_size() > 1:
            return False
        loaded = length_or_none(self.samplers[0] if self.can_be_indexed else self.loader)
        return loaded is not None and loaded == self.batches_in_epoch

    def _run_up_to_opening(self) -> bool:
        """A wrapper may prepare an epoch, as accelerate gives all ranks one seed. False if it opens no new iterator."""
        self._deliveries.stops_at = id(self.loader), threading.get_ident()
        try:
            next(iter(self.iterable), None)
        except Opened:
            return True
        finally:
            self._deliveries.stops_at = None
        return False

    def _key(self, indices: Sequence[int]) -> Any:
        if self._takes_lists:
            return list(indices)
        if len(indices) != 1:
            raise TypeError(f"{self.name} makes each batch of one index")
        return indices[0]

    def _delivery_of(self, batch: Any, ahead: deque[Delivery], is_one_for_one: bool) -> Delivery | None:
        """A wrapper may hold a batch back, copy it to a device, or make other batches of it."""
        array = _first_array(batch)
        for position, delivery in enumerate(ahead):
            if delivery.batch is batch or (array is not None and _first_array(delivery.batch) is array):
                del ahead[position]
                return delivery
        if is_one_for_one and 0 < len(ahead) < _MOST_AHEAD:
            oldest = ahead.popleft()
            if _rows(oldest.batch) == _rows(batch):
                return oldest
        return None

    def _indices(self, key: Any) -> tuple[int, ...] | None:
        if not self.can_be_indexed:
            return None
        indices = indices_in(key, self._is_batched)
        self._takes_lists = self._takes_lists or len(indices or ()) > 1
        return indices

    def sample(self, index: int) -> Any:
        if not self.can_be_indexed:
            return super().sample(index)
        if self._is_batched and getattr(self.dataset, "__getitems__", None):
            fetched = self.dataset.__getitems__([index])
            sample = fetched[0] if isinstance(fetched, list) and len(fetched) == 1 else fetched
        else:
            sample = self.dataset[[index] if self._takes_lists and not self._is_batched else index]
        self.on_work()
        return sample

    def batch_of(self, indices: Sequence[int]) -> Any:
        """A loader that does not batch takes one index."""
        if not self.can_be_indexed:
            return super().batch_of(indices)
        make_fetcher = sys.modules[FETCHERS]._MapDatasetFetcher
        batch = make_fetcher(self.dataset, self._is_batched, self.loader.collate_fn, False).fetch(self._key(indices))
        self.on_work()
        return batch

    def stored_at(self, index: int) -> tuple[Any, int]:
        """A subclass with a `__getitem__` of its own may map its indices otherwise."""
        data, dataset = sys.modules[_DATA], self.dataset
        while True:
            method = class_attribute(type(dataset), "__getitem__")
            if method is data.Subset.__getitem__:
                dataset, index = dataset.dataset, int(dataset.indices[index])
            elif method is data.ConcatDataset.__getitem__:
                part = bisect.bisect_right(dataset.cumulative_sizes, index)
                dataset, index = dataset.datasets[part], index - [0, *dataset.cumulative_sizes][part]
            else:
                return dataset, index

    def worker_in_this_process(self) -> int | None:
        worker = sys.modules[_DATA].get_worker_info()
        return None if worker is None else int(worker.id)

    def copies_of_the_model(self) -> int:
        kind = getattr(sys.modules.get("torch.nn.parallel"), "DistributedDataParallel", ())
        for each in gc.get_objects() if kind else ():
            if issubclass(type(each), kind) and (group := attributes(each).get("process_group")):
                return int(group.size())
        return 0
