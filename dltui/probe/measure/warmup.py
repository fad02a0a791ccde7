"""Which of a loader's first calls are left out of its figures."""

from __future__ import annotations

from dataclasses import dataclass

_LEAST_CALLS = 3
_ENOUGH_STEPPING_NS = 5 * 10**9


@dataclass
class Warmup:
    """It is over after this many calls and this many epochs."""

    calls: int = 0
    epochs: int = 0
    may_end_early: bool = False
    """If true, it also ends with the first epoch, or after a few calls if the consumer's steps are long."""
    _calls_made: int = 0
    _epochs_ended: int = 0
    _stepping_ns: int = 0

    @classmethod
    def usual(cls, prefetched: int = 0) -> Warmup:
        """Workers prepare a batch for each place in the prefetch window as they start. Those arrive at once."""
        return cls(max(_LEAST_CALLS, prefetched), may_end_early=True)

    def note_call(self, step_ns: int) -> None:
        self._calls_made += 1
        self._stepping_ns += step_ns

    def note_epoch(self) -> None:
        self._epochs_ended += 1

    @property
    def is_over(self) -> bool:
        has_lasted = self._calls_made >= _LEAST_CALLS and self._stepping_ns >= _ENOUGH_STEPPING_NS
        if self.may_end_early and (self._epochs_ended or has_lasted):
            return True
        return self._epochs_ended >= self.epochs and self._calls_made >= self.calls
