"""The tuner's search. It proposes trials and is given their results; the engine runs them."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dltui.analysis.advice import MOST_WORKERS, advised_workers, most_useful_workers
from dltui.analysis.findings import findings_of
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.analysis.intervals import Estimate, in_tokens, ratio, throughput
from dltui.analysis.judging import HOPELESS, has_helped, is_as_good, is_decisive
from dltui.analysis.resource_fit import Footprint, why_too_big
from dltui.model.errors import UsageError
from dltui.model.knobs import Knob
from dltui.model.text import sentence
from dltui.model.units import seconds
from dltui.session.reading import Entry
from dltui.session.state import Trial

DEFAULT_BUDGET_S = 60.0
_ROLES = {
    "workers": ("workers", "num_workers"),
    "threads": ("threads", "num_threads", "concurrency"),
    "prefetch": ("prefetch", "prefetch_factor"),
    "persistent": ("persistent", "persistent_workers"),
    "pin_memory": ("pin_memory",),
    "torch_threads": ("torch_threads",),
}
_TRIAL_S = 1.0
# Workers finish their batches together, so a trial must span several such waves.
_WAVES_A_TRIAL = 5
_CONFIRM_ROUNDS = 2
# Workers that are busy for less of the time are not what the consumer waits for.
_KEPT_BUSY = 0.85
# One step multiplies the workers by at most this.
_MOST_GROWTH = 16
# Workers are kept between epochs if starting them takes this share of one.
_WORTH_PERSISTING = 0.02
_ENDED_EARLY = "The budget ended the search early; a larger one may find more."

Settings = dict[str, Any]


@dataclass(frozen=True)
class Proposal:
    changes: Settings
    seconds: float
    drop_below: float = 0
    """The trial may end as soon as it is clearly slower than this."""


@dataclass(frozen=True)
class Result:
    knobs: Settings
    changes: Settings
    searched: tuple[str, ...]
    start: Estimate | None
    best: Estimate | None
    remarks: tuple[str, ...]
    unit: str = "samples"
    is_confirmed: bool = True

    @property
    def gain(self) -> Estimate | None:
        if not (self.start and self.best and self.changes):
            return None
        return ratio(self.start, self.best)


@dataclass(frozen=True)
class _Tried:
    changes: Settings
    entry: Entry

    @property
    def rate(self) -> float:
        """Settings under which the model would see other data do not count."""
        trial = self.entry.trial
        if trial.status == "failed" or (self.changes and trial.sample_faults.get("duplicate_samples")):
            return 0
        return trial.tokens_per_s or trial.rate or 0

    def beats(self, other: _Tried) -> bool:
        """One short trial says little about its own error, so only the rates count."""
        return has_helped(Estimate(self.rate / other.rate))


class OutOfTime(Exception):
    """The engine throws it into the search in place of a trial's result."""


Steps = Generator[Proposal, Entry, Any]


def can_be_tuned(entry: Entry) -> bool:
    """Whether the tuner has a setting to try. Of a job's DataLoader it can at least work out the next run's."""
    trial = entry.trial
    if entry.node.mode != "run":
        # torch's own threads are no setting of another framework's loader.
        roles = _ROLES.keys() - ({"torch_threads"} if "loader" in trial.traits else set())
        return any(name in trial.knobs for role in roles for name in _ROLES[role])
    if not trial.is_probed:
        return "loader" not in trial.traits
    return trial.kind == "dataloader" or bool(trial.traits.get("changeable"))


def _why_untunable(entry: Entry) -> str:
    loader = entry.trial.traits.get("loader", "loader")
    return f"dltui can change no setting of this {loader}. `dltui bench` names the argument to edit."


def _within_limits(value: int, knob: Knob) -> int:
    if isinstance(value, bool):
        return value
    return int(min(max(value, knob.low or 0), knob.high or math.inf))


def _more_workers(facts: Evidence, now: int, is_blocked: bool) -> int:
    """Enough workers or threads to keep up with the training step, as far as the cores allow."""
    computing = facts.cpu / max(now, 1)
    most = min(most_useful_workers(now, computing, facts.cores, _MOST_GROWTH), max(now, 1) * _MOST_GROWTH)
    if not is_blocked:
        most = min(most, math.ceil(facts.cores))
    return min(advised_workers(now, facts.wait, most), MOST_WORKERS)


class Search:
    def __init__(self, budget_s: float, also: Sequence[str] = ()) -> None:
        self._budget_s, self._also = budget_s, tuple(also)
        self._tried: list[_Tried] = []
        self._names: dict[str, str] = {}
        self._remarks: dict[str, str] = {}
        self._held: tuple[str, ...] = ()
        """The roles whose settings stay as they are."""
        self._trial_s = min(_TRIAL_S, budget_s / 8)

    def run(self) -> Generator[Proposal, Entry, Result]:
        start = _Tried({}, (yield Proposal({}, self._trial_s)))
        if not start.rate:
            raise UsageError(start.entry.trial.error or "the starting settings gave no samples")
        self._begin(start)
        try:
            return (yield from self._search(start))
        except OutOfTime:
            best = max(self._tried, key=lambda each: each.rate)
            if not best.beats(start):
                best = start
            self._remarks["budget"] = _ENDED_EARLY
            before, after = self._throughput(start.entry.trial), self._throughput(best.entry.trial)
            return self._result(best, before, after, is_confirmed=False)

    @property
    def _by_tokens(self) -> bool:
        return in_tokens([self._tried[0].entry.trial])

    @property
    def _parallel(self) -> str:
        """The role of the setting that says how much is loaded side by side."""
        return "workers" if "workers" in self._names else "threads"

    def _throughput(self, *repeats: Trial) -> Estimate | None:
        return throughput(*repeats, by_tokens=self._by_tokens)

    def _result(self, winner: _Tried, before: Estimate | None, after: Estimate | None, is_confirmed: bool) -> Result:
        searched = (*(name for role, name in self._names.items() if role not in self._held), *self._also)
        knobs = winner.entry.trial.knobs | winner.changes
        unit = "tokens" if self._by_tokens else "samples"
        return Result(knobs, winner.changes, searched, before, after, tuple(self._remarks.values()), unit, is_confirmed)

    def _search(self, start: _Tried) -> Generator[Proposal, Entry, Result]:
        fastest = yield from self._climb(start)
        cheapest = yield from self._descend(fastest)
        saves = cheapest is not fastest or self._cost(cheapest) < self._cost(start)
        persistent = self._persisting(cheapest)
        return (yield from self._confirm(start, persistent or cheapest, saves or persistent is not None))

    def _begin(self, start: _Tried) -> None:
        knobs = start.entry.trial.knobs
        for name in self._also:
            if type(knobs.get(name)) is not int:
                raise UsageError.unknown(
                    "whole-number knob", name, [each for each in knobs if type(knobs[each]) is int]
                )
        self._tried.append(start)
        self._names = {role: name for role, names in _ROLES.items() for name in reversed(names) if name in knobs}
        if obstacle := start.entry.trial.traits.get("obstacle_to_workers"):
            self._held = ("workers", "persistent")
            said = [f"The workers were left alone: {obstacle['reason']}", obstacle["remedy"]]
            self._remarks["workers"] = " ".join(map(sentence, filter(None, said)))
        if not (can_be_tuned(start.entry) or self._also):
            self._remarks["untunable"] = _why_untunable(start.entry)
        batch_s = Evidence(start.entry).batch_s
        self._trial_s = min(max(self._trial_s, _WAVES_A_TRIAL * batch_s), self._budget_s / 8)

    def _has_time(self, trials: float) -> bool:
        first, last = self._tried[0].entry.trial, self._tried[-1].entry
        trial, totals = last.trial, last.trial.totals()
        if trial is first:  # the first trial spent its start on imports, which later ones skip
            around_s = sum(trial.setups_s + trial.first_samples_s) + trial.warmup_calls * totals.seconds / totals.calls
        else:
            around_s = (trial.ended or last.node.t) - trial.began - totals.seconds
        began = (first.measuring_since or 0) - sum(first.setups_s + first.first_samples_s)
        return last.node.t - began + trials * (around_s + self._trial_s) <= self._budget_s

    def _value(self, tried: _Tried, role: str) -> Any:
        return tried.entry.trial.knobs.get(self._names.get(role, role))

    def _try(self, base: _Tried, moves: Settings) -> Generator[Proposal, Entry, _Tried | None]:
        start = self._tried[0].entry.trial
        declared = {knob.name: knob for knob in start.declared_knobs()}
        wanted = dict(base.changes)
        for role, value in moves.items():
            if role not in self._held and (knob := declared.get(self._names.get(role, role))):
                wanted[knob.name] = _within_limits(value, knob)
        changes = {name: value for name, value in wanted.items() if value != start.knobs[name]}
        if known := next((each for each in self._tried if each.changes == changes), None):
            return known
        if why_too_big([Footprint.recorded(base.entry.trial)], changes, base.entry.node.system):
            return None
        if not self._has_time(3):  # leave time for this trial, and for measuring the winner again
            self._remarks["budget"] = _ENDED_EARLY
            return None
        self._tried.append(_Tried(changes, (yield Proposal(changes, self._trial_s, HOPELESS * base.rate))))
        return self._tried[-1]

    def _moves(self, best: _Tried) -> Iterator[Settings]:
        """The settings to try: first what the findings and the model advise, then nearby values that might help."""
        facts, causes = Evidence(best.entry), {finding.cause for finding in findings_of(best.entry)}
        if "healthy" in causes and facts.wait < 0.03:
            return
        if facts.lacks_bandwidth and not self._also and "epoch_restart" not in causes:
            self._remarks["storage"] = "The storage is at the limit of its bandwidth, so more workers would not help."
            return
        persistent = {}
        if facts.totals.epoch_starts.count:
            persistent = {"persistent": True}
        are_cores_full = bool(causes & {"cpu_saturated", "cpu_limited", "oversubscribed"})
        yield from self._advised_moves(best, facts, causes, are_cores_full, persistent)
        yield from self._nearby_moves(best, facts, are_cores_full, persistent)

    def _advised_moves(
        self, best: _Tried, facts: Evidence, causes: set[str], are_cores_full: bool, persistent: Settings
    ) -> Iterator[Settings]:
        parallel, cores = self._parallel, math.ceil(facts.cores)
        threads = 1 if parallel == "workers" else cores
        # A slow trial may be too short for a finding.
        is_blocked = "io_wait" in causes or 0 < facts.all_cpu + facts.delay < 0.5 * facts.wall
        if "epoch_restart" in causes:
            yield {"persistent": True}
        if "oversubscribed" in causes:
            yield {"torch_threads": 1, "threads": threads}
        if are_cores_full:
            yield {parallel: cores, **persistent, "threads": threads}
        elif facts.worker_load >= _KEPT_BUSY:
            wanted = _more_workers(facts, self._value(best, parallel) or 0, is_blocked)
            if parallel == "workers":
                wanted = facts.model.enough_workers(wanted, Change(persistent=bool(persistent))) or wanted
            yield {parallel: wanted, **persistent}

        receiving = facts.stage("receive").wall_ns / max(facts.totals.ns, 1)
        waits_for_idle_workers = not are_cores_full and facts.worker_load < _KEPT_BUSY and facts.wait - receiving > 0.05
        if causes & {"slow_samples", "short_prefetch"} or waits_for_idle_workers:
            yield {"prefetch": 4 * (self._value(best, "prefetch") or 2)}
        moving = facts.stage("receive").cpu_ns + facts.stage("collate").cpu_ns
        if not is_blocked and ("handoff" in causes or moving > 0.25 * facts.all_cpu > 0):
            yield {parallel: 0, "threads": cores}

    def _nearby_moves(
        self, best: _Tried, facts: Evidence, are_cores_full: bool, persistent: Settings
    ) -> Iterator[Settings]:
        parallel, knobs = self._parallel, best.entry.trial.knobs
        now = self._value(best, parallel) or 0
        if now and persistent:
            yield persistent
        if 0 < now < MOST_WORKERS and facts.cpu < 0.93 * facts.cores and facts.worker_load >= _KEPT_BUSY:
            yield {parallel: min(MOST_WORKERS, math.ceil(now * 1.5)), **persistent}
        if parallel == "workers" and not are_cores_full:
            yield {"threads": max(math.ceil(facts.cores), 2 * (self._value(best, "threads") or 1))}
        if knobs.get("device") == "cuda":
            yield {"pin_memory": True}
        for name in self._also:
            yield {name: max(1, knobs[name] * 2)}
            yield {name: max(1, knobs[name] // 2)}

    def _climb(self, best: _Tried) -> Steps:
        """Takes the first move that helps and starts again from there, until none does."""
        while True:
            for moves in self._moves(best):
                tried = yield from self._try(best, moves)
                if tried is not None and tried.beats(best):
                    best = tried
                    break
            else:
                return best

    def _descend(self, fastest: _Tried) -> Steps:
        """Tries fewer workers or threads while the speed holds."""
        parallel, cheapest = self._parallel, fastest
        while parallel not in self._held and (now := self._value(cheapest, parallel) or 0) > 1:
            fewer = self._fewest_for_the_work(Evidence(cheapest.entry), now)
            if fewer >= now:
                break
            tried = yield from self._try(cheapest, {parallel: fewer})
            if tried is None or tried is cheapest or not is_as_good(tried.rate, fastest.rate):
                break
            cheapest = tried
        return cheapest

    def _fewest_for_the_work(self, facts: Evidence, now: int) -> int:
        """The fewest workers or threads that could do the work that `now` of them were measured to do."""
        has_workers = self._parallel == "workers"
        if has_workers:
            not_delayed = (facts.wall - facts.delay) / max(facts.wall, 1)
            needed = now * facts.worker_load * not_delayed
        elif facts.saturated:
            needed = min(now, facts.cores)
        else:
            needed = now / 2
        fewest = max(1, math.ceil(needed * 1.1), math.ceil(facts.cpu))
        while has_workers and fewest < now and 1 + (facts.model.predict(Change(workers=fewest)).gain or 0) < HOPELESS:
            fewest += 1
        return fewest

    def _persisting(self, pick: _Tried) -> _Tried | None:
        """In a trial shorter than an epoch, the workers' start is measured but is not part of the throughput."""
        trial, totals = pick.entry.trial, pick.entry.trial.totals()
        restarts = self._value(pick, "workers") and self._value(pick, "persistent") is False
        if self._held:
            return None
        if not (restarts and trial.epoch_calls and trial.first_samples_s) or totals.epoch_starts.count:
            return None
        start_s = trial.first_samples_s[0] - Evidence(pick.entry).batch_s
        epoch_s = trial.epoch_calls * totals.seconds / totals.calls
        if start_s < _WORTH_PERSISTING * epoch_s:
            return None
        self._remarks["persistent"] = (
            f"Starting workers adds {seconds(start_s)} to each epoch of {seconds(epoch_s)}, which short trials miss."
        )
        return _Tried(pick.changes | {self._names["persistent"]: True}, pick.entry)

    def _confirm(self, start: _Tried, winner: _Tried, saves: bool) -> Steps:
        """The best of many noisy trials was partly lucky, so the verdict rests on new trials, run in turns."""
        if winner is start:
            rate = self._throughput(start.entry.trial)
            return self._result(start, rate, rate, is_confirmed=True)
        of_start: list[Trial] = []
        of_winner: list[Trial] = []
        turns = [(start, of_start), (winner, of_winner)]
        before = after = gain = None
        for _ in range(_CONFIRM_ROUNDS):
            for tried, trials in turns:
                entry = yield Proposal(tried.changes, self._trial_s)
                trials.append(entry.trial)
            turns.reverse()
            before, after = self._throughput(*of_start), self._throughput(*of_winner)
            gain = ratio(before, after) if before and after else None
            if not self._has_time(2) or (gain and is_decisive(gain)):
                break
        if gain and (has_helped(gain) or (saves and is_as_good(gain.value, 1))):
            return self._result(winner, before, after, is_confirmed=True)
        return self._result(start, before, before, is_confirmed=True)

    def _cost(self, tried: _Tried) -> tuple[float, ...]:
        return tuple(self._value(tried, role) or 0 for role in ("workers", "threads", "prefetch"))
