"""Which change to try next in a running job, and whether one has helped."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dltui.analysis.findings.capacity import MOST_WORKERS, shortage, wanted_workers
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.analysis.intervals import Estimate, pooled, ratio, throughput
from dltui.session.state import Trial

Settings = dict[str, int]
_LOSES_NOTHING, _WORTH_TRYING, _WORTH_KEEPING, _ALWAYS_KEPT = 0.04, 0.05, 0.03, 0.2
_LEAST_S, _LONGEST_S, _LEAST_CALLS, _ROUNDS, _PRECISE = 3.0, 8.0, 10, 3, 0.08
_MOST_GROWTH, _MOST_PREFETCH, _LARGE_GAIN = 8, 32, 1.5
_CROWDED, _SPARE, _KEPT_BUSY, _WORTH_A_BLIND_TRY = 0.3, 1.1, 0.75, 0.08


@dataclass(frozen=True)
class Step:
    """A change that was tried."""

    settings: Settings
    gain: Estimate | None = None
    is_kept: bool = False
    problem: str | None = None

    @property
    def is_in_doubt(self) -> bool:
        """It was undone on a measurement that could hide a large gain, as one with a checkpoint in it does."""
        if self.is_kept or self.gain is None:
            return False
        return self.gain.interval is None or self.gain.interval[1] > _LARGE_GAIN


@dataclass
class JobTuning:
    start: Settings = field(default_factory=dict)
    best: Settings = field(default_factory=dict)
    first_rate: Estimate | None = None
    best_rate: Estimate | None = None
    steps: list[Step] = field(default_factory=list)
    ending: str = ""
    """Why it went no further."""


def settings_of(trial: Trial) -> Settings:
    return {name: trial.knobs[name] for name in ("workers", "prefetch") if name in trial.knobs}


def is_measured(trial: Trial) -> bool:
    """Workers deliver in rounds, so a rate needs several of them."""
    totals, estimate = trial.recent(), throughput(trial)
    has_enough = totals.seconds >= _LEAST_S and totals.calls >= max(
        _LEAST_CALLS, _ROUNDS * trial.knobs.get("workers", 0)
    )
    return has_enough and (totals.seconds >= _LONGEST_S or ((estimate and estimate.margin) or math.inf) <= _PRECISE)


def rate_of(trials: Sequence[Trial]) -> Estimate | None:
    """A rank's, over its last minutes: a job that has run for a day may not run now as it did at first."""
    estimates = []
    for trial in trials:
        totals, whole = trial.recent(), throughput(trial)
        if whole and totals.ns:
            estimates.append(Estimate(totals.samples / totals.seconds, whole.error, whole.degrees, whole.stolen))
    return pooled(estimates)


def is_rough(gain: Estimate) -> bool:
    """Whether it could be twice or half of what was measured, and so is no figure to show."""
    return gain.interval is None or gain.interval[1] > 2 * gain.value


def judge(settings: Settings, before: Estimate, after: Estimate) -> Step:
    """More workers cost memory, so a small gain must be clear of most of the noise."""
    gain = ratio(before, after)
    needed = min(max(_WORTH_KEEPING, 1.5 * (gain.error or _WORTH_TRYING)), _ALWAYS_KEPT)
    return Step(settings, gain, gain.value - 1 > needed)


def _is_ruled_out(wanted: Settings, now: Mapping[str, int], steps: Sequence[Step]) -> bool:
    """Going further in a direction that has failed would not help either. The first doubtful failure is forgiven."""
    forgiven = next((step for step in steps if step.is_in_doubt), None)
    steps = [step for step in steps if step is not forgiven]

    def is_beyond(tried: Settings) -> bool:
        moved = [name for name in now if tried[name] != now[name]]
        return bool(moved) and all((wanted[name] - tried[name]) * (tried[name] - now[name]) >= 0 for name in moved)

    return any(wanted == step.settings or (not step.is_kept and is_beyond(step.settings)) for step in steps)


def _candidates(facts: Evidence, now: Settings, steps: Sequence[Step]) -> list[Settings]:
    changeable, workers, prefetch = facts.trial.traits.get("changeable", ()), now["workers"], now["prefetch"]
    counts = []
    if "workers" in changeable:
        most = wanted_workers(facts, _MOST_GROWTH)
        refused = [step.settings["workers"] for step in steps if step.problem and step.settings["workers"] > workers]
        counts = [
            min([most, *((workers + each) // 2 for each in refused)]),
            max(1, int(facts.pool.cores / facts.pool.ranks)),
        ]
    windows = [min(prefetch * times, _MOST_PREFETCH) for times in (2, 4)] if "prefetch" in changeable else []
    found = [{**now, "workers": count} for count in counts] + [{**now, "prefetch": each} for each in windows]
    return [each for each in found if each != now and not _is_ruled_out(each, now, steps)]


def _by_the_wait(facts: Evidence, now: Settings, steps: Sequence[Step], short_of: str | None) -> Settings | None:
    """Without the model: as many workers as would keep up at their present pace, or else a longer prefetch."""
    keeping_up = _SPARE * now["workers"] / max(1 - facts.loss.lost, 1 / _MOST_GROWTH)
    computes = facts.blocked < facts.working / 2 and facts.wall
    most = now["workers"] + max(1.0, facts.free_cores) if computes else keeping_up
    wanted = {}
    if short_of in ("workers", "storage"):
        wanted["workers"] = min(math.ceil(min(keeping_up, most)), MOST_WORKERS)
    if short_of in ("workers", "storage", None) and facts.wall and facts.worker_load < _KEPT_BUSY:
        wanted = {"prefetch": min(4 * now["prefetch"], _MOST_PREFETCH), **wanted}
    changeable = facts.trial.traits.get("changeable", ()) if facts.loss.lost >= _WORTH_A_BLIND_TRY else ()
    found = ({**now, name: value} for name, value in wanted.items() if name in changeable and value > now[name])
    return next((each for each in found if not _is_ruled_out(each, now, steps)), None)


def propose(facts: Evidence, steps: Sequence[Step]) -> Settings | str:
    """The next settings to try, or why there are none."""
    now = settings_of(facts.trial)
    if facts.loss.lost < _LOSES_NOTHING:
        return "The job no longer waits for data." if steps else "The job does not wait for data."
    if not now.get("workers"):
        return "A loader without workers cannot be given any while it runs."
    candidates = _candidates(facts, now, steps)
    if not facts.trial.traits.get("changeable"):
        return "This loader cannot be changed while it runs; `dltui set` says why."
    short_of = shortage(facts).of if facts.wall else "workers"
    if short_of in ("workers", "storage") and "workers" not in facts.trial.traits["changeable"]:
        return "It needs more workers, and an iterable dataset cannot be given any while it runs."
    untried = _by_the_wait(facts, now, steps, short_of)
    is_crowded = facts.pool.others > _CROWDED * facts.pool.cores and short_of == "storage"
    if facts.model.withheld or is_crowded:  # the model cannot say, and the measurement will
        return (
            untried or f"Nothing else can be proposed, as {facts.model.withheld or 'other processes fill the cores'}."
        )

    def promise(settings: Settings) -> float:
        return facts.model.predict(Change(workers=settings["workers"], prefetch=settings["prefetch"])).gain or 0

    best = max(map(promise, candidates), default=0)
    if best < _WORTH_TRYING:
        return untried or "No other number of workers or prefetch is predicted to help."
    return next(each for each in candidates if 1 + promise(each) >= (1 - _WORTH_KEEPING) * (1 + best))
