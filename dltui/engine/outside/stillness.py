"""Whether a rank that is watched from outside stands still, and whether it has gone on again."""

from __future__ import annotations

from dltui.engine.outside.observer import Observer
from dltui.engine.system import procfs

_LEAST_STALL_S, _LEAST_FIRST_STALL_S, _TIMES_THE_LONGEST = 4, 8, 3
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
        """With workers, since the last batch. Without, since the main thread last had a core."""
        observer = self._observer
        turns = schedule.turns if (schedule := procfs.schedule(observer.pid)) else None
        if not turns or turns != self._turns or observer.process.state == "R":
            self._turns, self._moved_at = turns or 0, now
        since = (
            (observer.asked_at or observer.began) if observer.can_count else max(self._moved_at, observer.asked_at or 0)
        )
        least_s = _LEAST_STALL_S if observer.asked_at and observer.can_count else _LEAST_FIRST_STALL_S
        if now - since < max(least_s, _TIMES_THE_LONGEST * observer.longest_gap_s):
            return None
        self._stuck_at, self._last_asked_at, self._was_counted = now, observer.asked_at, observer.can_count
        return since

    def has_gone_on(self, now: float) -> bool:
        """After a stall. A job that is killed or interrupted also runs again, and that must not erase its stall."""
        observer = self._observer
        if observer.asked_at != self._last_asked_at:
            return True
        # torch waits five seconds for each hung worker before it ends that worker.
        is_stopping_workers = self._was_counted and any(crew.pids for crew in observer.crews)
        if is_stopping_workers or observer.process.state == "Z":
            self._stuck_at = now
        return now - self._stuck_at > _TIME_TO_END_S
