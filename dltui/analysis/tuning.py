"""The tuner's search. It proposes trials and is given their results; the engine runs them."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dltui.analysis.findings import findings_of
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.forecast import Change
from dltui.analysis.intervals import Estimate, in_tokens, merit, ratio
from dltui.analysis.resource_fit import Footprint, why_too_big
from dltui.model.errors import UsageError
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
_PROBE_S, _PROBE_BATCH_TIMES = 1.0, 5
_CONFIRM_ROUNDS = 2
_BETTER, _AS_GOOD, _HOPELESS = 1.06, 0.97, 0.7
_DECISIVE = 1.2
_KEPT_BUSY = 0.85
_MOST_PARALLEL, _MOST_GROWTH = 128, 16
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
        return ratio(self.start, self.best) if self.start and self.best and self.changes else None


@dataclass(frozen=True)
class _Tried:
    changes: Settings
    entry: Entry

    @property
    def rate(self) -> float:
        """Settings under which the model would see other data do not count."""
        trial = self.entry.trial
        return (
            0
            if trial.status == "failed" or (self.changes and trial.sample_faults.get("duplicate_samples"))
            else trial.tokens_per_s or trial.rate or 0
        )


class OutOfTime(Exception):
    """The engine throws it into the search in place of a trial's result."""


Steps = Generator[Proposal, Entry, Any]


class Search:
    def __init__(self, budget_s: float, also: Sequence[str] = ()) -> None:
        self._budget_s, self._also = budget_s, tuple(also)
        self._tried: list[_Tried] = []
        self._names: dict[str, str] = {}
        self._remarks: dict[str, str] = {}
        self._held: tuple[str, ...] = ()
        """The roles whose settings stay as they are."""
        self._probe_s = min(_PROBE_S, budget_s / 8)

    def run(self) -> Generator[Proposal, Entry, Result]:
        start = _Tried({}, (yield Proposal({}, self._probe_s)))
        if not start.rate:
            raise UsageError(start.entry.trial.error or "the starting settings gave no samples")
        self._begin(start)
        try:
            return (yield from self._search(start))
        except OutOfTime:
            best = max(self._tried, key=lambda each: each.rate)
            best = best if best.rate > _BETTER * start.rate else start
            self._remarks["budget"] = _ENDED_EARLY
            return self._result(best, self._merit(start.entry.trial), self._merit(best.entry.trial), is_confirmed=False)

    def _merit(self, *repeats: Trial) -> Estimate | None:
        return merit(*repeats, by_tokens=in_tokens([self._tried[0].entry.trial]))

    def _result(self, winner: _Tried, before: Estimate | None, after: Estimate | None, is_confirmed: bool) -> Result:
        searched = (*(name for role, name in self._names.items() if role not in self._held), *self._also)
        knobs = winner.entry.trial.knobs | winner.changes
        unit = "tokens" if in_tokens([self._tried[0].entry.trial]) else "samples"
        return Result(knobs, winner.changes, searched, before, after, tuple(self._remarks.values()), unit, is_confirmed)

    def _search(self, start: _Tried) -> Generator[Proposal, Entry, Result]:
        fastest = yield from self._climb(start)
        cheapest = yield from self._descend(fastest)
        saves = cheapest is not fastest or self._cost(cheapest) < self._cost(start)
        lasting = self._persisting(cheapest)
        return (yield from self._confirm(start, lasting or cheapest, saves or lasting is not None))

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
        # Workers finish their batches together, so a trial must span several such waves.
        batch_s = Evidence(start.entry).batch_s
        self._probe_s = min(max(self._probe_s, _PROBE_BATCH_TIMES * batch_s), self._budget_s / 8)

    def _has_time(self, trials: float) -> bool:
        first, last = self._tried[0].entry.trial, self._tried[-1].entry
        trial, totals = last.trial, last.trial.totals()
        if trial is first:  # the first trial spent its start on imports, which later ones skip
            around_s = sum(trial.setups_s + trial.first_samples_s) + trial.warmup_calls * totals.seconds / totals.calls
        else:
            around_s = (trial.ended or last.node.t) - trial.began - totals.seconds
        began = (first.measuring_since or 0) - sum(first.setups_s + first.first_samples_s)
        return last.node.t - began + trials * (around_s + self._probe_s) <= self._budget_s

    def _value(self, tried: _Tried, role: str) -> Any:
        return tried.entry.trial.knobs.get(self._names.get(role, role))

    def _try(self, base: _Tried, moves: Settings) -> Generator[Proposal, Entry, _Tried | None]:
        start = self._tried[0].entry.trial
        declared = {knob.name: knob for knob in start.declared_knobs()}
        wanted = dict(base.changes)
        for role, value in moves.items():
            if role not in self._held and (knob := declared.get(self._names.get(role, role))):
                within = min(max(value, 0 if knob.low is None else knob.low), knob.high or math.inf)
                wanted[knob.name] = value if isinstance(value, bool) else int(within)
        changes = {name: value for name, value in wanted.items() if value != start.knobs[name]}
        if known := next((each for each in self._tried if each.changes == changes), None):
            return known
        if why_too_big([Footprint.recorded(base.entry.trial)], changes, base.entry.node.system):
            return None
        if not self._has_time(3):  # leave time for this trial, and for measuring the winner again
            self._remarks["budget"] = _ENDED_EARLY
            return None
        self._tried.append(_Tried(changes, (yield Proposal(changes, self._probe_s, _HOPELESS * base.rate))))
        return self._tried[-1]

    def _moves(self, best: _Tried) -> Iterator[Settings]:
        """The settings to try: first what the findings and the model advise, then nearby values that might help."""
        facts, causes = Evidence(best.entry), [finding.cause for finding in findings_of(best.entry)]
        parallel = "workers" if "workers" in self._names else "threads"
        now, cores = self._value(best, parallel) or 0, math.ceil(facts.cores)
        lasting = {"persistent": True} if facts.totals.epoch_starts.count else {}
        full = bool({"cpu_saturated", "cpu_limited", "oversubscribed"} & set(causes))
        # A slow trial may be too short for a finding.
        blocked = "io_wait" in causes or 0 < facts.all_cpu + facts.delay < 0.5 * facts.wall
        receiving = facts.stage("receive").wall_ns / max(facts.totals.ns, 1)
        if "healthy" in causes and facts.wait < 0.03:
            return
        if "epoch_restart" in causes:
            yield {"persistent": True}
        if "oversubscribed" in causes:
            yield {"torch_threads": 1, **({"threads": 1} if parallel == "workers" else {parallel: cores})}
        if full:
            yield {parallel: cores, **lasting, **({"threads": 1} if parallel == "workers" else {})}
        elif facts.worker_load >= _KEPT_BUSY:
            # Enough to fill the cores, or to keep up with the training step.
            needed = max(now, 1) * min(
                facts.cores / max(facts.cpu, 0.01), 1.3 / max(1 - facts.wait, 0.01), _MOST_GROWTH
            )
            wanted = min(_MOST_PARALLEL, max(now + 1, math.ceil(needed if blocked else min(needed, cores))))
            predicted = (
                facts.model.enough_workers(wanted, Change(persistent=bool(lasting))) if parallel == "workers" else None
            )
            yield {parallel: predicted or wanted, **lasting}
        if {"slow_samples", "short_prefetch"} & set(causes) or (
            not full and facts.worker_load < _KEPT_BUSY and facts.wait - receiving > 0.05
        ):
            yield {"prefetch": 4 * (self._value(best, "prefetch") or 2)}
        moving = facts.stage("receive").cpu_ns + facts.stage("collate").cpu_ns
        if not blocked and ("handoff" in causes or moving > 0.25 * facts.all_cpu > 0):
            yield {parallel: 0, "threads": cores}
        if now and lasting:
            yield lasting
        if 0 < now < _MOST_PARALLEL and facts.cpu < 0.93 * facts.cores and facts.worker_load >= _KEPT_BUSY:
            yield {parallel: min(_MOST_PARALLEL, math.ceil(now * 1.5)), **lasting}
        if parallel == "workers" and not full:
            yield {"threads": max(cores, 2 * (self._value(best, "threads") or 1))}
        if best.entry.trial.knobs.get("device") == "cuda":
            yield {"pin_memory": True}
        for name in self._also:
            yield from (
                {name: max(1, value)} for value in (best.entry.trial.knobs[name] * 2, best.entry.trial.knobs[name] // 2)
            )

    def _climb(self, best: _Tried) -> Steps:
        improved = True
        while improved:
            improved = False
            for moves in self._moves(best):
                tried = yield from self._try(best, moves)
                if improved := tried is not None and tried.rate > _BETTER * best.rate:
                    best = tried or best
                    break
        return best

    def _descend(self, fastest: _Tried) -> Steps:
        """Try fewer workers or threads while the speed holds. Counts too low for the measured work are skipped."""
        parallel, cheapest = "workers" if "workers" in self._names else "threads", fastest
        while (now := self._value(cheapest, parallel) or 0) > 1:
            facts = Evidence(cheapest.entry)
            computing = (facts.wall - facts.delay) / max(facts.wall, 1)
            needed = (
                now * facts.worker_load * computing
                if parallel == "workers"
                else min(now, facts.cores if facts.saturated else now / 2)
            )
            fewer = max(1, math.ceil(needed * 1.1), math.ceil(facts.cpu))
            while (
                fewer < now
                and parallel == "workers"
                and (facts.model.predict(Change(workers=fewer)).gain or 0) < _HOPELESS - 1
            ):
                fewer += 1
            if fewer >= now or parallel in self._held:
                break
            tried = yield from self._try(cheapest, {parallel: fewer})
            if tried is None or tried is cheapest or tried.rate < _AS_GOOD * fastest.rate:
                break
            cheapest = tried
        return cheapest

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
        again = {id(start): list[Any](), id(winner): []}
        before = after = self._merit(start.entry.trial)
        gain = None
        for round_number in range(_CONFIRM_ROUNDS if winner is not start else 0):
            for each in (winner, start) if round_number % 2 else (start, winner):
                again[id(each)].append((yield Proposal(each.changes, self._probe_s)).trial)
            before, after = (self._merit(*again[id(each)]) for each in (start, winner))
            gain = ratio(before, after) if before and after else None
            if not self._has_time(2) or (gain and gain.interval and gain.interval[0] > _DECISIVE):
                break
        if not (gain and (gain.verdict == "faster" or gain.value > _BETTER or (saves and gain.value >= _AS_GOOD))):
            winner, after = start, before
        return self._result(winner, before, after, is_confirmed=True)

    def _cost(self, tried: _Tried) -> tuple[float, ...]:
        return tuple(self._value(tried, role) or 0 for role in ("workers", "threads", "prefetch"))
