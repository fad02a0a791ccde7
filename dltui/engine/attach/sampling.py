"""Sampling a job's stacks in turns, within a share of one core."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from dltui.engine.attach import spy
from dltui.engine.attach.rank import AttachedRank

# Sampling may take these shares of one core.
CONSUMERS_SHARE = 0.019
_WORKERS_SHARE = 0.008
_WHEN_FED = 0.3  # The workers of a job that keeps up get this part of their share.
_TURNS_S = (3, 6)  # The first turns are short, so that a first answer comes soon.
_LONGEST_TURN_S = 8
_LEAST_RATE = 4
_LEAST_RATE_OF_SHORT_TURN = 16
_MOST_RATE = 100
_FIRST_COST_S = 0.0006
_START_COST_S = 0.04
_MOST_FAILURES = 3


class Lane:
    """One py-spy at a time. Each run costs some time to start, and more for each sample of a deep or busy process."""

    def __init__(self, ends_at: float) -> None:
        self._ends_at = ends_at
        self._lengths = itertools.chain(_TURNS_S, itertools.repeat(_LONGEST_TURN_S))
        self._sample_cost_s = _FIRST_COST_S
        self._began, self._spent_share_s = time.perf_counter(), 0.0

    @property
    def has_time(self) -> bool:
        return self._ends_at - time.perf_counter() > 0.9

    async def record(self, pid: int, share: float) -> Counter[spy.Stack]:
        length_s, left_s = next(self._lengths), self._ends_at - time.perf_counter()
        if left_s < length_s + _TURNS_S[0]:  # No further turn would fit.
            length_s = max(1, round(left_s))
        affordable = (share * length_s - _START_COST_S) / self._sample_cost_s / length_s
        least_rate = _LEAST_RATE_OF_SHORT_TURN if length_s <= _TURNS_S[0] else _LEAST_RATE
        rate = round(min(max(affordable, least_rate), _MOST_RATE))
        stacks, cost_s = await spy.record(pid, length_s, rate)
        self._sample_cost_s = max(cost_s - _START_COST_S, cost_s / 4) / (rate * length_s)
        self._spent_share_s += cost_s / share
        return stacks

    async def rest(self) -> None:
        """Waits until what was spent is within the share again. Time that was saved long ago does not count."""
        now = time.perf_counter()
        self._began = max(self._began, now - self._spent_share_s - _LONGEST_TURN_S)
        owed_s = self._began + self._spent_share_s - now - _TURNS_S[0]
        await asyncio.sleep(max(0.05, min(owed_s, self._ends_at - now)))


class StackSampling:
    def __init__(
        self, ranks: Callable[[], Sequence[AttachedRank]], ends_at: float, failed: Callable[[str], None]
    ) -> None:
        self._ranks = ranks
        self._ends_at = ends_at
        self._failed = failed

    async def run(self) -> None:
        """It returns at about `ends_at`."""
        await asyncio.gather(self._in_turns(self._sample_consumer), self._in_turns(self._sample_worker))

    async def _in_turns(self, sample: Callable[[Lane, int], Awaitable[None]]) -> None:
        lane, failures = Lane(self._ends_at), 0
        for turn in itertools.count():
            if not lane.has_time:
                return
            try:
                await sample(lane, turn)
                failures = 0
            except spy.SpyFailed as error:  # one is usual, as a worker may end at any time
                failures += 1
                if failures == _MOST_FAILURES and sample == self._sample_consumer:
                    self._failed(str(error))
                await asyncio.sleep(min(failures, _LONGEST_TURN_S, max(0, self._ends_at - time.perf_counter())))
            await lane.rest()

    async def _sample_consumer(self, lane: Lane, turn: int) -> None:
        ranks = [each for each in self._ranks() if each.is_seen_from_outside]
        if not ranks:
            await asyncio.sleep(0.5)
            return
        rank = ranks[turn % len(ranks)]
        share = CONSUMERS_SHARE
        if not any(each.unprobed_workers for each in ranks):
            share += _WORKERS_SHARE
        await rank.take_consumers_stacks(await lane.record(rank.pid, share))

    async def _sample_helper(self, lane: Lane) -> None:
        for rank in self._ranks():
            if helpers := rank.helpers:
                await rank.take_helpers_stacks(helpers[0], await lane.record(helpers[0], _WORKERS_SHARE))
                return
        await asyncio.sleep(0.2)

    async def _sample_worker(self, lane: Lane, turn: int) -> None:
        ranks = [each for each in self._ranks() if each.unprobed_workers]
        if not ranks:
            await self._sample_helper(lane)
            return
        share = _WORKERS_SHARE
        candidates = [each for each in ranks if each.state != "keeping_up"]
        if not candidates:
            candidates = ranks
            share *= _WHEN_FED
        rank = candidates[turn % len(candidates)]
        pid = rank.unprobed_workers[turn // len(ranks) % len(rank.unprobed_workers)]
        take = rank.taker_of_stacks(pid)
        await take(await lane.record(pid, share))
