"""Whether a rank that is watched from outside stands still, and whether it has gone on again."""

from __future__ import annotations

from dltui.engine.outside.observer import Observer
from dltui.engine.system import procfs

_LEAST_STALL_S = 4
_LEAST_FIRST_STALL_S = 8  # Until a batch has been counted, a pause may be the job's start.
_TIMES_THE_LONGEST = 3  # A stall is this much longer than any gap so far.
_TIME_TO_END_S = 5


class Stillness:
    """Times are `perf_counter`'s."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._turns, self._moved_at = 0, observer.began
        self._stuck_at = observer.began
        self._last_asked_at: float | None = None
        self._was_counted = False

    def since(self, now: float) -> float | None:
        """When the stall began, if there is one.

        With workers, that was at the last batch. Without, it was when the main thread last had a core.
        """
        observer = self._observer
        schedule = procfs.schedule(observer.pid)
        turns = schedule.turns if schedule else 0
        if not turns or turns != self._turns or observer.process.state == "R":
            self._turns, self._moved_at = turns, now
        least_s = _LEAST_FIRST_STALL_S
        if not observer.can_count:
            since = max(self._moved_at, observer.asked_at or 0)
        elif observer.asked_at:
            since, least_s = observer.asked_at, _LEAST_STALL_S
        else:
            since = observer.began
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
