"""Loading batches in a copy of the job, as one of torch's workers would."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from dltui.frameworks.torch.live import generators
from dltui.frameworks.torch.live.parts import Walk
from dltui.probe.safety.inspecting import attributes, is_a

_MOST_PARTS = 4000


class Recipe(NamedTuple):
    """All that a batch is made from, but its indices."""

    dataset: Any
    dataset_kind: int
    auto_collation: bool
    collate: Any
    drop_last: bool
    init: Callable[[int], None] | None

    @classmethod
    def of(cls, iterator: Any, loader: Any) -> Recipe:
        held = vars(iterator)
        init = held.get("_worker_init_fn", attributes(loader).get("worker_init_fn"))
        return cls(
            held["_dataset"],
            held["_dataset_kind"],
            held["_auto_collation"],
            held["_collate_fn"],
            held["_drop_last"],
            init,
        )

    @property
    def roots(self) -> dict[str, Any]:
        return {"dataset": self.dataset, "collate_fn": self.collate}

    def is_same(self, other: Recipe) -> bool:
        return self.dataset is other.dataset and self.collate is other.collate and self.init is other.init

    def own_generators(self) -> generators.Generators:
        walk = Walk(self.roots, (), _MOST_PARTS)
        for _ in walk:
            pass
        return walk.generators

    def fetcher(self) -> Any:
        create = sys.modules["torch.utils.data"]._DatasetKind.create_fetcher
        return create(self.dataset_kind, self.dataset, self.auto_collation, self.collate, self.drop_last)


def become_worker(recipe: Recipe, number: int, count: int, seed: int) -> None:
    """From now on, `get_worker_info()` tells of this process."""
    if numpy := sys.modules.get("numpy"):
        numpy.random  # noqa: B018  numpy imports it on first use, and it must be there to be seeded.
    _read_shared_values_without_locks(recipe)
    module = sys.modules["torch.utils.data._utils.worker"]
    vars(module)["_worker_info"] = module.WorkerInfo(id=number, num_workers=count, seed=seed, dataset=recipe.dataset)


def start_worker(recipe: Recipe, number: int, count: int, seed: int) -> generators.Generators:
    """Runs the user's `worker_init_fn`. Returns every generator that the loading can then reach."""
    become_worker(recipe, number, count, seed)
    generators.seed_all(generators.global_generators(), seed)
    if recipe.init:
        recipe.init(number)
    return generators.global_generators() | recipe.own_generators()


def _read_shared_values_without_locks(recipe: Recipe) -> None:
    """Reading a `multiprocessing.Value` takes its lock, which lies in memory that a copy may not write to."""
    if "multiprocessing.sharedctypes" in sys.modules:
        for part in Walk(recipe.roots, (), _MOST_PARTS):
            if is_a(part.value, "multiprocessing.sharedctypes", "SynchronizedBase"):
                own = threading.RLock()
                vars(part.value).update(_lock=own, acquire=own.acquire, release=own.release)


def with_torch_threads(threads: int, work: Callable[[], None]) -> None:
    """OpenMP's threads do not survive a fork, and the forking thread would wait for them. A new one makes its own."""
    if threads == 1:
        work()
        return
    errors: list[BaseException] = []
    is_grad_enabled = sys.modules["torch"].is_grad_enabled()

    def run() -> None:
        try:
            sys.modules["torch"].set_num_threads(threads)
            sys.modules["torch"].set_grad_enabled(is_grad_enabled)
            work()
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    if errors:
        raise errors[0]
