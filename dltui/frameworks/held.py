"""A loader of a command that is held before it trains, as `dltui verify` and `dltui check` read it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dltui.model.loader_names import LoaderName
from dltui.probe.safety.source import SourceLine

Order = Iterable[Sequence[int]]
"""The indices of each batch of an epoch."""


class HeldBatch(NamedTuple):
    value: Any
    """What the script's loop would get."""
    indices: tuple[int, ...] | None = None
    """Those of its samples in the loader's dataset."""
    worker: int | None = None
    """The worker process that loaded it."""


def length_or_none(value: Any) -> int | None:
    """A stream may have a `__len__` that only raises."""
    try:
        return len(value)
    except Exception:
        return None


class HeldLoader:
    """Reads any iterable as a loader. A subclass adds what its framework can tell, and the rest stays None."""

    dataset: Any = None
    samples_in_dataset: int | None = None
    batch_size: int | None = None
    workers: int | None = None
    """Processes. With 0 it loads in this one."""
    workers_persist: bool | None = None
    shuffles: bool | None = None
    """Whether it was asked to. A sampler or a stream of the user's own does not say."""
    can_be_indexed = False
    """Whether `sample` and `batch_of` work."""
    loads_at: SourceLine | None = None
    """The first line of the user's function that loads a sample."""
    collates_at: SourceLine | None = None
    wrappers: tuple[str, ...] = ()
    """The classes through which the loop reads it, innermost first. `batch_of` does not go through them."""
    samplers: tuple[Any, ...] = ()
    """The objects that choose its indices, outermost first."""
    script_sets_epoch: bool | None = None
    """Whether the script or its trainer calls `set_epoch`. None if there is no such method, or it was not seen."""
    dltui_sets_epoch = False
    """Whether `epoch` calls `set_epoch` though the script was not seen to. A new order then proves nothing."""
    shards: int | None = None
    """Into how many parts it says that it splits the dataset, for the ranks."""
    sharding_sampler: Iterable[Any] | None = None
    """The one of `samplers` that makes that split."""
    is_too_large_to_shuffle = False
    """Whether the mere start of an epoch would take gigabytes."""
    loading_method: tuple[type, str] | None = None
    """The class and the name of the method that a forked worker calls on `dataset` to load."""
    worker_id_words = "the worker's number"
    """How advice names it, in the framework's own terms."""
    worker_seed_words = "a seed that the loader hands out"

    def __init__(self, iterable: Any, name: str, made_at: SourceLine | None = None) -> None:
        self.name, self.made_at = name, made_at
        self.iterable = iterable
        """What the script's loop iterates."""
        self.loader = iterable
        """The framework's own object, inside any wrappers."""
        self.on_work: Callable[[], None] = lambda: None
        """It is called after each batch or sample, which shows that the loader does not hang."""

    @property
    def role(self) -> str:
        return LoaderName.parse(self.name).role

    @property
    def batches_in_epoch(self) -> int | None:
        """In this rank."""
        return length_or_none(self.iterable)

    @property
    def can_restart(self) -> bool:
        """Whether it has a second epoch. Without one, each call of `epoch` goes on where the last one stopped."""
        return not isinstance(self.iterable, Iterator)

    def epoch(self, number: int, order: Order | None = None) -> Generator[HeldBatch, None, None]:
        """The batches of an epoch, which may never end. 0 is the script's first. Close one before the next begins.

        A loader that tells its `order` can be given another. It then loads only those batches, and ends as usual.
        """
        for batch in self.batches(number, order):
            self.on_work()
            yield batch

    def batches(self, number: int, order: Order | None) -> Iterator[HeldBatch]:
        """A subclass replaces this method to change `epoch`."""
        if order is not None:
            raise TypeError(f"{self.name} cannot be given an order")
        return map(HeldBatch, self.iterable)

    def order(self, number: int) -> Iterator[tuple[int, ...]] | None:
        """The indices of each batch that this rank would get in an epoch, with nothing loaded. It may never end.

        It draws random numbers as an epoch does. Like `epoch`, it may wait for the other ranks to do the same.
        """
        return None

    def sample(self, index: int) -> Any:
        """Loads one sample in this process, as the dataset gives it."""
        raise TypeError(f"{self.name} cannot be indexed")

    def batch_of(self, indices: Sequence[int]) -> Any:
        """Loads and collates these samples in this process."""
        raise TypeError(f"{self.name} cannot be indexed")

    def stored_at(self, index: int) -> tuple[Any, int]:
        """The dataset that holds this sample, behind any subsets and concatenations, and its index there."""
        return self.dataset, index

    def worker_in_this_process(self) -> int | None:
        """Its number, if this process is one of the loader's workers."""
        return None

    def copies_of_the_model(self) -> int:
        """Across how many ranks the script's model averages its gradients. It is 0 if that is not seen."""
        return 0
