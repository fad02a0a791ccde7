"""A LeRobot dataset as a shuffled stream, read by ranges."""

from __future__ import annotations

import contextlib
import itertools
import os
import random
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from dltui.datasets.lerobot.catalog import Placed
from dltui.datasets.lerobot.items import TOLERANCE_S, Item, Items, Sample
from dltui.datasets.lerobot.meta import Meta
from dltui.datasets.lerobot.opening import EpisodeFilter, open_catalog
from dltui.datasets.lerobot.problems import Refuses
from dltui.datasets.lerobot.ranks import Share, share_in_environment, share_in_process_group, share_under_a_dealer
from dltui.datasets.lerobot.unpacked import for_streaming
from dltui.model.errors import UsageError
from dltui.probe.measure.spans import carried, level, waiting

MAX_BUFFER_SIZE = 1_000_000
_SHARD_ROWS = 128
_INTERLEAVED = 4
_FETCHED_AHEAD = 4
_FRAMES_AT_ONCE = 32
_COUNTED_WORKERS = 255

Shard = tuple[Placed, range]


def _cut(shards: list[Shard], first: int, end: int) -> list[Shard]:
    """The rows from `first` to before `end`, counted through all shards."""
    taken = []
    for episode, rows in shards:
        if own := rows[max(first, 0) : max(end, 0)]:
            taken.append((episode, own))
        first, end = first - len(rows), end - len(rows)
    return taken


def _rows_of_workers(total: int, workers: int, batch: int) -> list[int]:
    """How many rows each worker gets. A loader asks them in turn, so only its very last batch may be short."""
    whole, rest = divmod(total, batch)
    counts = [len(range(worker, whole, workers)) * batch for worker in range(workers)]
    counts[whole % workers] += rest
    return counts


class LeRobotStream(IterableDataset):
    """Every sample once an epoch, across workers and ranks, equal to `LeRobotReader`'s item.

    The shuffle buffer holds `buffer_size` compressed samples in each worker. The order follows `seed` and changes with
    every pass; `set_epoch` also deals the samples out afresh among ranks and workers. `rank` and `world_size` come
    from torch.distributed or the environment unless they are given. A loader that splits the samples among the ranks
    itself, as accelerate's do, gets them all. A faulty dataset is refused as `LeRobotReader` refuses it.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        buffer_size: int = 1000,
        seed: int = 0,
        delta_timestamps: Mapping[str, Sequence[float]] | None = None,
        episodes: Iterable[int] | None = None,
        exclude_cameras: Collection[str] = (),
        return_uint8: bool = False,
        image_transforms: Callable[[Any], Any] | None = None,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        strict: bool = False,
        episode_filter: EpisodeFilter | None = None,
        revision: str | None = None,
        depth_output_unit: str = "mm",
        tolerance_s: float = TOLERANCE_S,
    ) -> None:
        if not 1 <= buffer_size <= MAX_BUFFER_SIZE:
            raise UsageError(f"buffer_size must be from 1 to {MAX_BUFFER_SIZE:,}, not {buffer_size}")
        if (rank, world_size) != (None, None) and not (rank is not None and 0 <= rank < (world_size or 0)):
            raise UsageError(f"give both rank and world_size, with rank the smaller, not {rank} and {world_size}")
        catalog = open_catalog(
            source,
            episodes,
            episode_filter=episode_filter,
            revision=revision,
            refuses=Refuses.in_training(strict),
            exclude_cameras=exclude_cameras,
        )
        self.fps = catalog.fps
        self.features = catalog.features
        self._items = Items(
            catalog,
            delta_timestamps,
            return_uint8,
            image_transforms,
            threads,
            depth_output_unit,
            tolerance_s,
            for_streaming,
        )
        self.meta = Meta(catalog, depth_output_unit)
        self._buffer_size = buffer_size
        self._seed = seed
        self._given = None
        if rank is not None and world_size:
            self._given = Share(rank, world_size)
        self._inherited: Share | None = None
        # The epoch that was set, then each worker's passes since. Shared, as workers are copies that may not last.
        self._clock = torch.zeros(1 + _COUNTED_WORKERS, dtype=torch.int64).share_memory_()

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is in no process group, and has none of its parent's stack.
        return {**vars(self), "_inherited": share_under_a_dealer() or share_in_process_group() or self._inherited}

    def _share(self) -> Share:
        seen = share_under_a_dealer() or self._inherited or share_in_process_group() or share_in_environment()
        if self._given is None or seen.is_dealt_out:
            return seen
        return self._given

    def _rows_of(self, share: Share) -> range:
        total = sum(episode.length for episode in self._items.catalog.episodes)
        return range(total * share.rank // share.ranks, total * (share.rank + 1) // share.ranks)

    def __len__(self) -> int:
        """This rank's samples."""
        return len(self._rows_of(self._share()))

    def set_epoch(self, epoch: int) -> None:
        clock = self._clock.numpy()
        clock[0], clock[1:] = epoch, 0

    def __iter__(self) -> Iterator[Item]:
        info, clock = get_worker_info(), self._clock.numpy()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        slot = 1 + worker % _COUNTED_WORKERS
        epoch, passes = int(clock[0]), int(clock[slot])
        clock[slot] += 1
        shards = [
            (episode, range(first, min(first + _SHARD_ROWS, episode.length)))
            for episode in self._items.catalog.episodes
            for first in range(0, episode.length, _SHARD_ROWS)
        ]
        # Only what all workers and ranks agree on decides who gets which rows.
        random.Random(f"{self._seed}/{epoch}").shuffle(shards)
        share = self._share()
        rows = self._rows_of(share)
        counts = _rows_of_workers(len(rows), workers, share.batch)
        start = rows.start + sum(counts[:worker])
        own = _cut(shards, start, start + counts[worker])
        chance = random.Random(f"{self._seed}/{epoch}/{passes}/{share.rank, share.ranks}/{worker}")
        chance.shuffle(own)
        return self._decoded(self._shuffled(self._interleaved(own, chance), chance))

    def _fetch(self, shard: Shard) -> deque[Sample]:
        episode, rows = shard
        columns = self._items.rows().columns(episode)
        samples = [self._items.sample(episode, row, columns) for row in rows]
        for clips in zip(*(sample.clips for sample in samples), strict=True):
            video = clips[0].video
            packets = video.read(video.needs(frame for clip in clips for frame in clip.frames))
            for clip in clips:  # Each keeps only its own, so that one straggler does not hold the whole shard.
                clip.packets = {at: packets[at] for at in video.needs(clip.frames) if at in packets}
        return deque(samples)

    def _fetched(self, shards: list[Shard]) -> Iterator[deque[Sample]]:
        if not self._items.catalog.store.remote:
            yield from map(self._fetch, shards)
            return
        pool = ThreadPoolExecutor(_FETCHED_AHEAD, "dltui-fetch")
        try:
            requests = (pool.submit(carried(self._fetch), shard) for shard in shards)
            ahead = deque(itertools.islice(requests, _FETCHED_AHEAD))
            while ahead:
                with waiting():
                    samples = ahead.popleft().result()
                ahead += itertools.islice(requests, 1)
                yield samples
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _interleaved(self, shards: list[Shard], chance: random.Random) -> Iterator[Sample]:
        with contextlib.closing(self._fetched(shards)) as fetched:  # type: ignore[type-var]
            current = list(itertools.islice(fetched, _INTERLEAVED))
            while current:
                at = chance.randrange(len(current))
                yield current[at].popleft()
                if not current[at]:
                    current[at : at + 1] = itertools.islice(fetched, 1)

    def _shuffled(self, samples: Iterator[Sample], chance: random.Random) -> Iterator[Sample]:
        held: list[Sample] = []
        while True:
            for sample in itertools.islice(samples, self._buffer_size - len(held)):
                held.append(sample)
                level("shuffle buffer", len(held), self._buffer_size)
            if not held:
                return
            level("shuffle buffer", len(held), self._buffer_size)
            at = chance.randrange(len(held))
            held[at], held[-1] = held[-1], held[at]
            yield held.pop()

    def _decoded(self, samples: Iterator[Sample]) -> Iterator[Item]:
        """A few at a time, which keeps the cameras' threads busy; the first comes alone, and so sooner."""
        frames = sum(len(self._items.steps.get(camera, [0])) for camera in self._items.catalog.cameras)
        most, size = max(1, _FRAMES_AT_ONCE // max(frames, 4)), 1
        while group := list(itertools.islice(samples, size)):
            items = deque(self._items.build(group))
            while items:
                yield items.popleft()
            size = min(2 * size, most)
