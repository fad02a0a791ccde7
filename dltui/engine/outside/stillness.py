"""Whether a rank that is watched from outside stands still, and whether it has gone on again."""

from __future__ import annotations

from dltui.engine.outside.observer import Observer
from dltui.engine.system import procfs

_LEAST_STALL_S = 4
_LEAST_FIRST_STALL_S = 8  # Until a batch has been counted, a pause may be the job's start.
_TIMES_THE_LONGEST = 3  # A stall is this much longer than any gap so far.
_TIME_TO_END_S = 5
# A consumer that waits for its workers wakes every few seconds, only to see that they live.
_RARELY_S = 3.5
_BRIEFLY_NS = 20e6


class Stillness:
    """Times are `perf_counter`'s."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._turns = self._sleeps = self._running_ns = 0
        self._moved_at = self._woke_at = self._slept_at = self._idle_at = self._stuck_at = observer.began
        self._last_asked_at: float | None = None
        self._was_counted = False

    def look(self, now: float) -> None:
        observer = self._observer
        running_ns, _, turns = procfs.schedule(observer.pid) or (0, 0, 0)
        if not turns or turns != self._turns or observer.process.state == "R":
            is_brief = turns > 0 and running_ns - self._running_ns < _BRIEFLY_NS
            if not (observer.can_count and is_brief and now - self._woke_at > _RARELY_S):
                self._moved_at = now
            self._turns, self._running_ns = turns, running_ns
            self._woke_at = now
        sleeps = procfs.sleeps_so_far(observer.pid) or 0
        if not sleeps or sleeps != self._sleeps:
            self._sleeps, self._slept_at = sleeps, now
        if not any(crew.busy for crew in observer.crews):
            self._idle_at = now

    def still_s(self, now: float) -> float:
        """For how long the rank has waited for busy workers, or its main thread has had no core."""
        return now - self._still_since(now)

    def _still_since(self, now: float) -> float:
        # A new worker is progress too: some loaders come and go between two polls.
        ages = [worker.age_s for crew in self._observer.crews for worker in crew.workers]
        waiting_since = max(self._idle_at, now - min(ages, default=0))
        return min(waiting_since, self._moved_at)

    def since(self, now: float, may_spin: bool = False) -> float | None:
        """When the stall began, if there is one.

        That the workers are asked for nothing is no stall, as the job may use another loader, which has none. Either
        they have had work all this time, or the main thread has had no core. With `may_spin`, a thread that never
        sleeps counts too, since that is how one waits for other ranks.
        """
        observer = self._observer
        self.look(now)
        still_since = self._still_since(now)
        if may_spin and observer.can_count:
            still_since = min(still_since, self._slept_at)
        since = max(still_since, observer.asked_at or 0)
        least_s = _LEAST_FIRST_STALL_S
        if observer.asked_at and observer.can_count:
            least_s = _LEAST_STALL_S
        if now - since < max(least_s, _TIMES_THE_LONGEST * observer.longest_gap_s):
            return None
        self._stuck_at = now
        self._last_asked_at = observer.asked_at
        self._was_counted = observer.can_count
        return since

    def has_gone_on(self, now: float) -> bool:
        """Whether a stall is over. A job that is killed or interrupted also runs again, but keeps its stall."""
        observer = self._observer
        if observer.asked_at != self._last_asked_at:
            return True
        # A loader may wait for seconds for each hung worker before it ends that worker.
        is_stopping_workers = self._was_counted and any(crew.pids for crew in observer.crews)
        if is_stopping_workers or observer.process.state == "Z":
            self._stuck_at = now
        return now - self._stuck_at > _TIME_TO_END_S
