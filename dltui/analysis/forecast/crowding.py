"""Workers beside a model that computes on several threads of the CPU.

Those threads wait for each other many times in a step, so one that loses its core holds up all. What that costs depends
on the model's operations, and nothing that is measured shows it. So such workers get no prediction, only an estimate
of whether they are worth a try.
"""

from __future__ import annotations

import math

from dltui.analysis.advice import MOST_WORKERS, WORTH_A_SETTING
from dltui.analysis.forecast.change import Change
from dltui.analysis.job import Pool
from dltui.analysis.measures import SEVERAL_THREADS, Measures

# Loading that computes for less than this share of a step's time cannot hold the step up for longer.
_HARDLY_COMPUTES = 0.1


class Crowding:
    """For one rank, and its share of the cores."""

    def __init__(self, facts: Measures, pool: Pool) -> None:
        self._facts, self._ranks = facts, pool.ranks
        self._cores = pool.cores / pool.ranks
        self._step_ns = facts.totals.step_ns or 0
        self._loading_ns = facts.working / facts.batches
        self._computing = 1 - facts.blocked / facts.working
        self._is_possible = (
            facts.step_cores_wanted >= SEVERAL_THREADS
            and facts.gpu_idle is None
            and self._loading_ns * self._computing > _HARDLY_COMPUTES * self._step_ns
        )

    def _stretch(self, workers: int, cores: float) -> float:
        """How many times as long a step takes if each of its threads gets a fair share of the cores."""
        return max(1.0, (self._facts.step_cores_wanted + workers * self._computing) / cores)

    def is_crowded_by(self, workers: int) -> bool:
        return self._is_possible and workers > 0 and self._stretch(workers, self._cores) > 1

    def hides_the_gain_of(self, change: Change) -> bool:
        """Whether the workers change, and crowd the step before or after. A step whose time is given cannot slow."""
        now = self._facts.workers
        if not self._is_possible or change.workers in (None, now) or change.step_ms is not None:
            return False
        cores = change.cores / self._ranks if change.cores else self._cores
        return self.is_crowded_by(now) or bool(change.workers and self._stretch(change.workers, cores) > 1)

    def cautious_speed_up(self, workers: int) -> float:
        """The speed-up if the step had only its fair share of the cores, and the workers did nothing meanwhile."""
        step_ns = self._step_ns * self._stretch(workers, self._cores) / self._stretch(self._facts.workers, self._cores)
        loading_ns = self._loading_ns * max(1 / workers, self._computing / self._cores)
        return self._facts.cycle_ns / (step_ns + loading_ns)

    def workers_worth_trying(self) -> int | None:
        """The best number by the cautious estimate, if it gains enough even so."""
        most = min(math.ceil(self._cores), MOST_WORKERS)
        best = max(range(self._facts.workers + 1, most + 1), key=self.cautious_speed_up, default=None)
        if best and self.cautious_speed_up(best) >= 1 + WORTH_A_SETTING:
            return best
        return None

    def limit(self, workers: int) -> int:
        """The number to advise in place of this one."""
        if self.is_crowded_by(workers):
            return self.workers_worth_trying() or self._facts.workers + 1
        return workers

    @property
    def rules_out_workers(self) -> bool:
        """Whether even one more would crowd the step, and no number is worth that. It is for loading that computes."""
        would_crowd = self._computing > 0.5 and self.is_crowded_by(self._facts.workers + 1)
        return would_crowd and not self.workers_worth_trying()

    @property
    def most_speed_up(self) -> float | None:
        """Were all of the work spread over the cores. The job's CPU time overstates that work, as its threads spin."""
        if not self._is_possible:
            return None
        threads = self._facts.step_cores_wanted / self._stretch(self._facts.workers, self._cores)
        work_ns = self._loading_ns * self._computing + self._step_ns * threads
        return self._facts.cycle_ns * self._cores / work_ns
