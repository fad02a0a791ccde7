"""A job's counters. They run on across its changes of settings, and from one session to the next."""

from __future__ import annotations

from operator import add
from typing import NamedTuple

from dltui.model.loader_names import TEST, TRAINING, UNKNOWN_ROLE, VALIDATION, LoaderName
from dltui.session.state import Trial

MOST_LOADERS = 16
_ROLES = (TRAINING, VALIDATION, TEST, "predict")
_THE_REST = "others"


class Counts(NamedTuple):
    batches: float = 0
    samples: float = 0
    wait_s: float = 0
    failures: float = 0
    missing_s: float = 0


class Lane(NamedTuple):
    """One loader on one rank, as its labels name it."""

    rank: int
    loader: str


def unfinished_wait_s(trial: Trial) -> float:
    """How long the call that it is in has been seen to last. A probe tells of one from two seconds on."""
    if trial.waiting_since is None or trial.is_over:
        return 0
    return max(0.0, trial.last_seen_stuck - trial.waiting_since)


def counts_of(trial: Trial) -> Counts:
    """The warm-up is included, and so is a call that has not ended: a job that hangs must not seem to wait less."""
    totals = trial.totals()
    return Counts(
        batches=trial.warmup_calls + totals.calls,
        samples=trial.warmup_samples + totals.samples,
        wait_s=(trial.warmup_wait_ns + totals.wait_ns) / 1e9 + unfinished_wait_s(trial),
        failures=totals.failures,
        missing_s=totals.missing_ns / 1e9,
    )


class JobCounters:
    def __init__(self) -> None:
        self.counts: dict[Lane, Counts] = {}
        self._labels: dict[str, str] = {}

    def _label_for(self, name: str) -> str:
        """A loader's name holds code and a file, or any words of the user's. Its label is only a role and a number."""
        if name in self._labels:
            return self._labels[name]
        if len(self._labels) >= MOST_LOADERS:
            return _THE_REST
        role = LoaderName.parse(name).role
        if role not in _ROLES:
            role = UNKNOWN_ROLE
        earlier = sum(label.partition("_")[0] == role for label in self._labels.values())
        self._labels[name] = f"{role}_{earlier + 1}" if earlier else role
        return self._labels[name]

    def add(self, trial: Trial, new: Counts) -> Lane:
        lane = Lane(trial.rank, self._label_for(trial.loader))
        self.counts[lane] = Counts(*map(add, self.counts.get(lane, Counts()), new))
        return lane
