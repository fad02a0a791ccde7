"""A Grain pipeline as `dltui verify` and `dltui check` read it."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from dltui.frameworks.grain.nodes import function_of, inputs_of, kind_of, only_passes_on, work_of
from dltui.frameworks.grain.spec import DATA_LOADERS, DATASETS
from dltui.frameworks.held import HeldBatch, HeldLoader, Order, length_or_none
from dltui.probe.safety.inspecting import attributes, is_a
from dltui.probe.safety.source import first_line, users_code

_MOST_NODES = 2000
_KEEPING_ALL = frozenset(
    (
        *("shuffle", "window_shuffle", "repeat", "prefetch", "thread_prefetch", "process_prefetch"),
        *("with_seed", "with_options", "mp_context", "lazy_worker_slice"),
        *("sampler", "data_loader_state", "data_loader_pipeline_marker"),
    )
)
"""The kinds that change no sample, and leave none out."""


def _shards_of(node: Any) -> list[Any]:
    shards = attributes(node).get("_datasets")
    return shards if type(shards) is list and all(kind_of(each) == "process_prefetch" for each in shards) else []


def _inputs(node: Any) -> list[Any]:
    """The workers of `mp_prefetch` all run one pipeline."""
    return _shards_of(node)[:1] or inputs_of(node)


def _nodes_of(loader: Any) -> list[Any]:
    """Sources first."""
    found = [attributes(loader).get("_dataset", loader) if is_a(loader, DATA_LOADERS, "DataLoader") else loader]
    for node in found:
        if len(found) < _MOST_NODES:
            found += _inputs(node)
    return found[::-1]


def _repeats(node: Any) -> bool:
    fields = attributes(node)
    if "_sampler" in fields:
        return bool(attributes(fields["_sampler"]).get("_num_epochs", 1) != 1)
    return kind_of(node) == "repeat"


def _shuffles(nodes: list[Any]) -> bool | None:
    """A sampler of the job's own does not say."""
    if samplers := [attributes(node)["_sampler"] for node in nodes if "_sampler" in attributes(node)]:
        return attributes(samplers[0]).get("_shuffle")
    return any("shuffle" in kind_of(node) for node in nodes)


def _is_a_step(node: Any) -> bool:
    return kind_of(node) in ("map", "random_map", "batch") and work_of(node) is not None


class HeldPipeline(HeldLoader):
    """It can be indexed if it is one line of maps, with at most one batching, over a source or a slice of one."""

    worker_id_words = "the worker's index, which worker_init_fn is given"
    worker_seed_words = "the generator that random_map hands to its function"

    def __init__(self, loader: Any, name: str) -> None:
        super().__init__(loader, name)
        nodes = _nodes_of(loader)
        self._repeats = any(map(_repeats, nodes))
        self._iterator: Iterator[Any] | None = None
        self._steps: list[Any] = []
        self._after_batching: list[Any] = []
        self.shuffles = _shuffles(nodes)
        self.workers = max(len(_shards_of(node)) for node in nodes)
        codes = (users_code(function_of(node)) for node in nodes if kind_of(node) != "batch")
        self.loads_at = first_line(next(filter(None, codes), None))
        if len(batchings := [node for node in nodes if kind_of(node) == "batch"]) == 1:
            self.batch_size = attributes(batchings[0]).get("_batch_size")
            self.collates_at = first_line(users_code(work_of(batchings[0])))
        if len(batchings) == 1 and self.shuffles is not None and all(len(_inputs(node)) <= 1 for node in nodes):
            self._find_steps(nodes)

    def _find_steps(self, nodes: list[Any]) -> None:
        """A slice decides which samples there are, so the indices are positions in the last one."""
        first = max((at for at, node in enumerate(nodes) if kind_of(node) in ("slice", "reindex")), default=0)
        below, above = nodes[: first + 1], nodes[first + 1 :]
        is_fixed = not any(kind_of(node) in ("repeat", "random_map", "batch") for node in below)
        others = [node for node in above if not (_is_a_step(node) or _shards_of(node))]
        keeps_all = all(
            kind_of(node) in _KEEPING_ALL or (kind_of(node) == "map" and only_passes_on(node)) for node in others
        )
        is_dense = not any(kind_of(node) in ("filter", "flat_map") for node in below)
        if not (is_fixed and keeps_all and is_dense and is_a(below[-1], DATASETS, "MapDataset")):
            return
        steps = list(filter(_is_a_step, above))
        at = [kind_of(node) for node in steps].index("batch")
        self._steps, self._after_batching = steps[:at], steps[at:]
        self.dataset, self.samples_in_dataset = below[-1], length_or_none(below[-1])
        self.can_be_indexed = bool(self.samples_in_dataset)

    @property
    def batches_in_epoch(self) -> int | None:
        return None if self._repeats else length_or_none(self.iterable)

    @property
    def can_restart(self) -> bool:
        """A pipeline that repeats has all of its epochs in one iterator. A new one would only give the first again."""
        return not self._repeats

    def batches(self, number: int, order: Order | None) -> Iterator[HeldBatch]:
        if self.can_restart or order is not None:
            return super().batches(number, order)
        if self._iterator is None:
            self._iterator = iter(self.iterable)
        return map(HeldBatch, self._iterator)

    def sample(self, index: int) -> Any:
        if not self.can_be_indexed:
            return super().sample(index)
        sample = _through(self._steps, self.dataset[index])
        self.on_work()
        return sample

    def batch_of(self, indices: Sequence[int]) -> Any:
        return _through(self._after_batching, [self.sample(index) for index in indices])


def _through(steps: list[Any], value: Any) -> Any:
    for node in steps:
        value = _applied(node, value)
    return value


def _applied(node: Any, value: Any) -> Any:
    kind, work = kind_of(node), work_of(node)
    if kind == "batch":
        # For workers, Grain has its own function put the batch into shared memory.
        is_shared = type(work) is partial and "output_to_shared_memory" in work.keywords
        return (work.func if is_shared else work)(value)
    function = vars(node)["_map_fn"]
    if getattr(function, "__module__", "") == DATA_LOADERS:  # It takes records, and hands their data to an operation.
        method = next(name for name in function.__code__.co_names if name.endswith("map"))
        function, kind = getattr(work, method), method.removeprefix("np_")
    return function(value, _generator()) if kind == "random_map" else function(value)


def _generator() -> Any:
    """Grain seeds it by the position in the whole run. A visit stands for any position, and follows dltui's seed."""
    numpy = sys.modules["numpy"]
    return numpy.random.Generator(numpy.random.Philox(random.getrandbits(64)))
