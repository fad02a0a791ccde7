"""Which change to try next in a running job, and when it has been measured."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dltui.analysis.advice import MOST_WORKERS, advised_workers, workers_to_keep_up
from dltui.analysis.findings.capacity import shortage, wanted_workers
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.analysis.intervals import Estimate, pooled, ratio, throughput
from dltui.analysis.judging import could_hide_a_large_gain, has_helped, is_as_good, is_worth_having
from dltui.protocol.promises import Promise
from dltui.session.state import Trial

Settings = dict[str, int]

# These are shares of the job's time, or gains.
_LOSES_NOTHING = 0.04
_WORTH_TRYING = 0.05  # by the model
_WORTH_A_BLIND_TRY = 0.08  # The job must lose this much before a change is tried that the model does not back.

# These say when a rate has been measured.
_LEAST_S, _LONGEST_S = 3.0, 8.0
_LEAST_CALLS = 10
_ROUNDS = 3  # of one batch from each worker
_PRECISE = 0.08  # With this margin, it need not go on to the longest time.

_MOST_GROWTH = 8  # of the number of workers in one step
_MOST_PREFETCH = 32
_KEPT_BUSY = 0.75  # Workers that are busy for less of the time are held back by the prefetch.
_CROWDED = 0.3  # of the cores, taken by other processes
_DEFAULTS: Settings = {"prefetch": 2, "persistent": False}
_SLOW_STARTS = 0.04  # of the loader's time
_FEW_WORKERS = 3  # so many are worth a try on any machine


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
        return not self.is_kept and self.gain is not None and could_hide_a_large_gain(self.gain)

    @property
    def is_promising(self) -> bool:
        """It was undone because its gain, though worth having, could have been noise."""
        return not self.is_kept and self.gain is not None and is_worth_having(self.gain.value)


@dataclass
class JobTuning:
    start: Settings = field(default_factory=dict)
    best: Settings = field(default_factory=dict)
    first_rate: Estimate | None = None
    best_rate: Estimate | None = None
    steps: list[Step] = field(default_factory=list)
    ending: str = ""
    """Why it went no further."""
    promise: Promise | None = None
    """The weakest of the changes that have been made to the loader."""
    refused: Settings = field(default_factory=dict)
    """What it would have tried, had the job taken it."""
    remedy: str = ""
    """What the user's code needs before it can be given those settings itself."""

    @property
    def changes(self) -> Settings:
        return differences(self.start, self.best)


def settings_in(knobs: Mapping[str, int]) -> Settings:
    """Those that can change, without any that mean nothing: `persistent` is there only while it is on."""
    if not knobs.get("workers"):
        return {"workers": 0}
    settings = {"workers": knobs["workers"], "prefetch": knobs.get("prefetch") or _DEFAULTS["prefetch"]}
    if knobs.get("persistent"):
        settings["persistent"] = True
    return settings


def differences(now: Settings, wanted: Settings) -> Settings:
    """What has to be asked for, to get from the first settings to the second."""
    if not wanted.get("workers"):
        return {"workers": 0} if now.get("workers") else {}
    now = _DEFAULTS | now
    in_full = {"workers": wanted["workers"]} | _DEFAULTS | wanted
    return {name: value for name, value in in_full.items() if value != now.get(name)}


def first_question(trials: Sequence[Trial]) -> Settings:
    """A change that stands for a tuning's, from all trials of a loader. It must not be to the job's own settings."""
    name = "workers"
    if trials[-1].traits.get("iterable") and trials[-1].knobs.get("workers"):
        name = "prefetch"
    return {name: 1 + max(trial.knobs.get(name, 0) for trial in trials)}


def is_measured(trial: Trial) -> bool:
    """Workers deliver in rounds, so a rate needs several of them."""
    totals = trial.recent()
    least_calls = max(_LEAST_CALLS, _ROUNDS * trial.knobs.get("workers", 0))
    if totals.seconds < _LEAST_S or totals.calls < least_calls:
        return False
    if totals.seconds >= _LONGEST_S:
        return True
    estimate = throughput(trial)
    return estimate is not None and 0 < (estimate.margin or 0) <= _PRECISE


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


def judge(settings: Settings, before: Estimate, after: Estimate, earlier: Sequence[Step] = ()) -> Step:
    has_shown_before = any(step.settings == settings and step.is_promising for step in earlier)
    gain = ratio(before, after)
    return Step(settings, gain, has_helped(gain, has_shown_before))


def _was_tried(wanted: Settings, steps: Sequence[Step]) -> bool:
    return any(wanted == step.settings for step in _trusted(steps))


def _trusted(steps: Sequence[Step]) -> list[Step]:
    """All steps but the first doubtful failure, which may be tried again."""
    forgiven = next((step for step in steps if step.is_in_doubt or step.is_promising), None)
    return [step for step in steps if step is not forgiven]


def _is_ruled_out(wanted: Settings, now: Settings, steps: Sequence[Step]) -> bool:
    """Going further in a direction that has failed would not help either."""
    before, after = _DEFAULTS | now, _DEFAULTS | wanted

    def is_beyond(step: Step) -> bool:
        tried = _DEFAULTS | step.settings
        moved = [name for name in before if tried[name] != before[name]]
        return bool(moved) and all((after[name] - tried[name]) * (tried[name] - before[name]) >= 0 for name in moved)

    return _was_tried(wanted, steps) or any(is_beyond(step) for step in _trusted(steps) if not step.is_kept)


def _can_change(facts: Evidence, name: str) -> bool:
    """A loader without workers has none of their settings to change."""
    return name in facts.trial.traits.get("changeable", ()) and (name == "workers" or facts.workers > 0)


def _most_that_may_fit(now: Settings, steps: Sequence[Step]) -> int:
    """The search goes half of the way to the fewest workers that were too many."""
    too_many = [
        step.settings["workers"] for step in steps if step.problem and step.settings["workers"] > now["workers"]
    ]
    return min(((now["workers"] + each) // 2 for each in too_many), default=MOST_WORKERS)


def _cores_of_a_rank(facts: Evidence) -> int:
    return max(1, int(facts.pool.cores / facts.pool.ranks))


def _candidates(facts: Evidence, now: Settings, steps: Sequence[Step]) -> list[Settings]:
    changes = []
    if _can_change(facts, "workers"):
        most = min(wanted_workers(facts, _MOST_GROWTH), _most_that_may_fit(now, steps))
        changes += [{"workers": most}, {"workers": _cores_of_a_rank(facts)}]
    if _can_change(facts, "prefetch"):
        changes += [{"prefetch": min(now["prefetch"] * times, _MOST_PREFETCH)} for times in (2, 4)]
    found = [settings_in(now | change) for change in changes]
    return [each for each in found if each != now and not _is_ruled_out(each, now, steps)]


def _by_the_model(facts: Evidence, now: Settings, steps: Sequence[Step]) -> Settings | None:
    """The first candidate that is predicted to be nearly the best."""

    def speed_up(settings: Settings) -> float:
        return 1 + (facts.model.predict(Change(workers=settings["workers"], prefetch=settings["prefetch"])).gain or 0)

    candidates = _candidates(facts, now, steps)
    best = max(map(speed_up, candidates), default=1)
    if best < 1 + _WORTH_TRYING:
        return None
    return next(each for each in candidates if is_as_good(speed_up(each), best))


def _computes(facts: Evidence) -> bool:
    return bool(facts.wall) and facts.blocked < facts.working / 2


def _by_the_wait(facts: Evidence, now: Settings, steps: Sequence[Step], short_of: str | None) -> Settings | None:
    """A step that needs no model: a longer prefetch if the workers idle, or as many workers as would keep up."""
    wanted = {}
    if short_of in ("workers", "storage", None) and facts.workers and facts.wall and facts.worker_load < _KEPT_BUSY:
        wanted["prefetch"] = min(4 * now["prefetch"], _MOST_PREFETCH)
    if short_of in ("workers", "storage"):
        most: float = MOST_WORKERS
        if _computes(facts):
            most = max(now["workers"], 1) + max(1.0, facts.free_cores)
        advised = advised_workers(facts.workers, facts.loss.lost, most, _MOST_GROWTH)
        wanted["workers"] = min(advised, _most_that_may_fit(now, steps))
    for name, value in wanted.items():
        if _can_change(facts, name) and value > now[name]:
            settings = settings_in(now | {name: value})
            if not _is_ruled_out(settings, now, steps):
                return settings
    return None


def _by_the_cores(facts: Evidence, now: Settings, steps: Sequence[Step]) -> Settings | None:
    """A trainer's threads spin while they wait for work, so cores that look busy may have time for workers."""
    if not (_can_change(facts, "workers") and _computes(facts)):
        return None
    share = _cores_of_a_rank(facts)
    keeping_up = workers_to_keep_up(facts.workers, facts.loss.lost, _MOST_GROWTH)
    most = min(max(_FEW_WORKERS, math.ceil(2 * keeping_up)), _most_that_may_fit(now, steps))
    more, fewer = math.ceil(1.5 * share), math.ceil(share / 2)
    counts = (share, fewer, more)
    if now["workers"] >= share:
        counts = (share, more, fewer)
    for count in counts:
        settings = settings_in(now | {"workers": min(count, most)})
        if settings != now and not _was_tried(settings, steps):
            return settings
    return None


def _with_fewer_workers(facts: Evidence, now: Settings, steps: Sequence[Step]) -> Settings | None:
    """On full cores, workers that more than keep up may slow the training's threads, which wait for each other."""
    if not (_can_change(facts, "workers") and _computes(facts) and facts.saturated):
        return None
    fewer = math.ceil(now["workers"] / 2)
    has_run = any(entry.trial.knobs.get("workers") == fewer for entry in facts.job.trials_of(facts.entry))
    wanted = settings_in(now | {"workers": fewer})
    if has_run or _was_tried(wanted, steps):
        return None
    return wanted


def _share_of_epoch_starts(facts: Evidence) -> float:
    totals = facts.totals
    return (totals.epoch_starts.ns + totals.count("epoch.ending")) / max(totals.ns, 1)


def _with_persistent_workers(facts: Evidence, now: Settings, steps: Sequence[Step]) -> Settings | None:
    wanted = now | {"persistent": True}
    is_worth_it = _can_change(facts, "persistent") and _share_of_epoch_starts(facts) >= _SLOW_STARTS
    has_failed = any(step.settings.get("persistent") and not step.is_kept for step in _trusted(steps))
    if is_worth_it and wanted != now and not has_failed:
        return wanted
    return None


def _why_the_model_cannot_say(facts: Evidence, short_of: str | None) -> str | None:
    if facts.model.withheld:
        return facts.model.withheld
    if short_of == "storage" and facts.pool.others > _CROWDED * facts.pool.cores:
        return "other processes fill the cores"
    return None


def propose(facts: Evidence, steps: Sequence[Step]) -> Settings | str:
    """The next settings to try, or why there are none."""
    now = settings_in(facts.trial.knobs)
    if facts.loss.lost < _LOSES_NOTHING:
        if not steps:
            return "The job does not wait for data."
        return _with_fewer_workers(facts, now, steps) or "The job no longer waits for data."
    if not facts.trial.traits.get("changeable"):
        return "This loader cannot be changed while it runs; `dltui set` says why."
    persistent = _with_persistent_workers(facts, now, steps)
    if persistent and _share_of_epoch_starts(facts) > facts.loss.lost / 2:
        return persistent
    if facts.lacks_bandwidth:
        return persistent or "The storage is at the limit of its bandwidth, so more workers would not help."
    short_of: str | None = "workers"
    if facts.wall:
        short_of = shortage(facts).of
    if short_of in ("workers", "storage") and not _can_change(facts, "workers"):
        return "It needs more workers, and their number cannot change while this dataset is read."
    doubt = _why_the_model_cannot_say(facts, short_of)
    proposal = None
    if not doubt:
        proposal = _by_the_model(facts, now, steps)
    if not proposal and facts.loss.lost >= _WORTH_A_BLIND_TRY:  # the model cannot say, and the measurement will
        proposal = _by_the_wait(facts, now, steps, short_of) or _by_the_cores(facts, now, steps)
    if proposal := proposal or persistent:
        return proposal
    if steps and facts.loss.lost < _WORTH_A_BLIND_TRY:
        return "The job hardly waits for data now."
    if doubt:
        return f"Nothing else can be proposed, as {doubt}."
    return "No other number of workers or prefetch is predicted to help."
