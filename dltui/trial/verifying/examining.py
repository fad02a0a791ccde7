"""Reading one rank's loader in three ways: its sampler's order, its real epochs, and batches of fixed indices.

Fixed indices compare content whatever the workers and the sampler do. The real epochs show what only those do.
"""

from __future__ import annotations

import math
import random
import sys
import traceback
from collections.abc import Sequence
from contextlib import closing, suppress

from dltui.protocol.baselines import Examination, FailedVisits, Reading, Request, Visits
from dltui.trial.held.fields import size_of
from dltui.trial.held.generators import Generators
from dltui.trial.held.holding import Holding, users_line_in
from dltui.trial.held.seeding import SEEDING
from dltui.trial.verifying.limits import Limit
from dltui.trial.verifying.orders import Indices, SeenOrder, read_order
from dltui.trial.verifying.readings import Reader
from dltui.trial.verifying.script_loop import ScriptLoop
from dltui.trial.verifying.timing import time_loader
from dltui.trial.verifying.unseeded import noting_unseeded_calls

_EPOCHS = 2
_USUAL_MOST_BATCHES = 256
_ORDER_S = 0.7
_EPOCH_S = 1.0
_VISITS_S = 1.2
_WANTED_SAMPLES = 64
_STREAM_S = 2.0
"""For an epoch of a loader without indices, which has no other reading."""
_LEAST_BATCHES = 2
_MOST_VISITED_INDICES = 100_000
_REPEATED_BATCHES = 2
_SAMPLES_FOR_EACH_WORKER = 32


def _class_and_line(error: Exception) -> str:
    if line := users_line_in(error):
        return f"{type(error).__name__} at {line}"
    return type(error).__name__


class _Examiner:
    def __init__(self, held: Holding, request: Request) -> None:
        self._held, self._loader = held, held.loader
        self._request = request
        self._plan = request["plans"].get(str(held.rank))
        self._generators = Generators([held.loader.iterable, held.loader.loader, held.loader.dataset])
        self._loop = ScriptLoop(held.loader, sys._getframe())
        self._samples: dict[object, int] = {}
        self._unseeded: list[str] = []
        self._failed_visits: FailedVisits | None = None

    def examine(self) -> Examination:
        loader, before = self._loader, list(SEEDING.entropy_lines)
        self._held.progress("reading the order")
        orders = [seen for number in range(_EPOCHS) if (seen := self._order(number))]
        if len(orders) < _EPOCHS:
            orders = []
        # Visits must find the dataset untouched, and must leave it so for workers, which would inherit open files.
        visits = None if loader.workers else self._visits(orders)
        epochs = [self._epoch(number, orders[number] if orders else None) for number in range(_EPOCHS)]
        equal_in_workers = self._equal_in_workers(orders[0].head) if orders else []
        self._held.progress("timing the loader")
        timing = time_loader(loader, self._held.world_size)
        if loader.workers:
            visits = self._visits(orders)
        if visits is None and self._plan and loader.can_restart:
            self._watch_the_stream()
        return Examination(
            rank=self._held.rank,
            workers=loader.workers or 0,
            keeps_workers=bool(loader.workers and loader.workers_persist),
            batches_in_epoch=loader.batches_in_epoch,
            samples_in_dataset=loader.samples_in_dataset,
            seeds=self._generators.seeds,
            orders=[seen.order for seen in orders],
            epochs=epochs,
            equal_in_workers=equal_in_workers,
            visits=visits,
            failed_visits=self._failed_visits,
            samples=sum(self._samples.values()),
            timing=timing,
            loop=self._loop.seen,
            other_loaders=self._other_loaders(),
            unseeded=self._unseeded,
            unseeded_before=[f"reads the system's entropy at {line}" for line in before],
        )

    def _other_loaders(self) -> list[str]:
        with suppress(Exception):  # A trainer makes its validation loader for this, which may fail.
            return [each.name for each in self._held.others]
        return []

    def _limit(self, planned: int | None, seconds: float, wanted: int = 0) -> Limit:
        if count := planned or self._request["batches"]:
            return Limit(count)
        return Limit(_USUAL_MOST_BATCHES, seconds, _LEAST_BATCHES, wanted)

    def _begin(self, epoch: int) -> None:
        self._loop.begin(epoch)
        self._generators.seed_as_the_script("order", epoch)

    def _order(self, number: int) -> SeenOrder | None:
        self._begin(number)
        batches = self._loader.order(number)
        if batches is None:
            return None
        if self._plan and number < len(self._plan["order_batches"]):
            return read_order(batches, Limit(self._plan["order_batches"][number]))
        return read_order(batches, Limit(sys.maxsize, _ORDER_S, self._request["batches"] or _LEAST_BATCHES))

    def _epoch(self, number: int, seen: SeenOrder | None) -> Reading:
        self._held.progress(f"loading epoch {number + 1}")
        reader = Reader(self._request["salt"])
        planned = self._plan["epoch_batches"][number] if self._plan else None
        limit = self._limit(planned, _EPOCH_S if seen else _STREAM_S)
        # With the seeds of the order, a loader that has no indices shuffles as an equal one with indices does.
        self._begin(number)
        with closing(self._loader.epoch(number, seen.head if seen else None)) as batches:
            for batch in batches:
                self._read(reader, batch.value, batch.indices, (number, len(reader)))
                if limit.is_reached(len(reader)):
                    return reader.reading()
        return reader.reading(
            is_whole=seen is None or (seen.order["is_whole"] and seen.order["batches"] == len(seen.head))
        )

    def _equal_in_workers(self, head: list[Indices]) -> list[str]:
        """Each worker gets a copy of a dataset's own generator, and may then draw what the others draw."""
        workers = self._loader.workers or 0
        # Ranks must start equally many epochs, so what one of them has found cannot decide.
        if workers < 2 or not head or not (self._generators.has_own or self._held.world_size > 1):
            return []
        rounds = math.ceil(_SAMPLES_FOR_EACH_WORKER / max(len(head[0]), 1))
        readers = {worker: Reader(self._request["salt"]) for worker in (0, 1)}
        with closing(self._loader.epoch(0, [head[0]] * ((rounds - 1) * workers + 2))) as batches:
            for batch in batches:
                if batch.worker in readers:
                    readers[batch.worker].add(batch.value, len(head[0]))
        first, second = (reader.reading()["columns"] for reader in readers.values())
        return [column["name"] for column in first if column in second]

    def _read(self, reader: Reader, batch: object, indices: Sequence[int] | None, place: object) -> None:
        if indices and len(indices) > 1:
            size = len(indices)
            self._samples.update(dict.fromkeys(indices, 1))
        else:  # One index may stand for a whole batch.
            size = size_of(batch) or 1
            if (self._loader.batch_size or 1) > 1:
                size = min(size, self._loader.batch_size or 1)
            self._samples[indices[0] if indices else place] = size
        reader.add(batch, size)

    def _fixed_indices(self, orders: list[SeenOrder]) -> list[Sequence[int]]:
        if self._plan:
            return list(self._plan["indices"])
        if orders:
            batches: list[Sequence[int]] = list(orders[0].spread)
        else:
            length, size = self._loader.samples_in_dataset or 0, self._loader.batch_size or 1
            chosen = random.Random(0).sample(range(length), min(length, _MOST_VISITED_INDICES))
            batches = [chosen[start : start + size] for start in range(0, len(chosen), size)]
        largest = max(map(len, batches), default=1)
        return batches[: max(_LEAST_BATCHES, _MOST_VISITED_INDICES // max(largest, 1))]

    def _visit(self, batches: list[Sequence[int]], seed: int, limit: Limit) -> Reading:
        reader = Reader(self._request["salt"])
        for position, indices in enumerate(batches):
            self._generators.seed_alike("visit", seed, position)
            self._read(reader, self._loader.batch_of(indices), indices, position)
            if limit.is_reached(len(reader)):
                break
        return reader.reading()

    def _visits(self, orders: list[SeenOrder]) -> Visits | None:
        if not self._loader.can_be_indexed:
            return None
        self._held.progress("loading fixed indices")
        # A dataset that is told of epochs is back in its first.
        self._loop.begin(0)
        self._loader.order(0)
        batches = self._fixed_indices(orders)
        if not batches:
            return None
        wanted = math.ceil(_WANTED_SAMPLES / max(len(batches[-1]), 1))
        try:
            first = self._visit(batches, 0, self._limit(self._plan and len(batches), _VISITS_S, wanted))
            batches = batches[: len(first["sizes"])]
            reseeded = self._visit(batches, 1, Limit((len(batches) + 1) // 2))
            repeated = self._visit(batches, 0, Limit(min(_REPEATED_BATCHES, len(reseeded["sizes"]))))
        except Exception as error:
            self._failed_visits = self._failure(error, batches, bool(orders))
            return None
        if self._plan:
            with suppress(Exception), noting_unseeded_calls(self._unseeded):
                self._loader.batch_of(batches[0][:2])
        return Visits(indices=[list(each) for each in batches], first=first, reseeded=reseeded, repeated=repeated)

    def _failure(self, error: Exception, batches: list[Sequence[int]], has_order: bool) -> FailedVisits:
        """A dataset may need a worker, so those are asked too. Ranks cannot, as all must start equally many epochs."""
        is_certain, in_workers = has_order and not self._loader.workers, None
        if has_order and self._loader.workers and self._held.world_size == 1:
            try:
                in_workers = self._visit_in_workers(batches)
                batches = batches[: len(in_workers["sizes"])]
            except Exception as in_worker:
                is_certain = True
                traceback.clear_frames(in_worker.__traceback__)  # Those frames would keep the workers alive.
        return FailedVisits(
            indices=[list(each) for each in batches] if in_workers else [],
            error=_class_and_line(error),
            is_certain=is_certain,
            in_workers=in_workers,
        )

    def _visit_in_workers(self, batches: list[Sequence[int]]) -> Reading:
        reader, limit = Reader(self._request["salt"]), self._limit(self._plan and len(batches), _VISITS_S)
        with closing(self._loader.epoch(0, batches)) as delivered:
            for batch in delivered:
                reader.add(batch.value, len(batch.indices or ()) or 1)
                if limit.is_reached(len(reader)):
                    break
        return reader.reading()

    def _watch_the_stream(self) -> None:
        """Workers cannot be watched, so their dataset is iterated here. One that needs a worker shows nothing."""
        source = self._loader.dataset if self._loader.workers else self._loader.iterable
        if self._held.world_size == 1:
            with suppress(Exception), noting_unseeded_calls(self._unseeded):
                next(iter(source))


def examine(held: Holding, request: Request) -> Examination:
    return _Examiner(held, request).examine()
