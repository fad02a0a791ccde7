"""Turning claims into findings with their predicted gains, and deciding which of them leads."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

from dltui.analysis.advice import HELPS, WORTH_A_CEILING, WORTH_A_SETTING
from dltui.analysis.findings.cause import Cause, Claim, Finding, Harm
from dltui.analysis.findings.causes import all_causes
from dltui.analysis.findings.confirming import confirmation_of
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.gains import Gain, gain_of
from dltui.analysis.forecast import Change
from dltui.analysis.measures import BUSY
from dltui.analysis.stages import HARDLY_WAITS

_WORTH_NAMING = 0.25
_SPECIFIC_FIRST = 1.25
# A setting is little work, so it leads unless ending needless work could make the job this many times as fast as it.
_WORTH_CODING = 1.5
_CLEARLY_MORE = 2.5
_KEPT_BUSY = 0.85
# A job that loses this much of its time is told why, even if no cure is known to gain much.
_LARGE_LOSS = 1 / 3


def _surely_helps(gain_interval: tuple[float, float] | None) -> bool:
    return gain_interval is not None and gain_interval[0] >= HELPS


@dataclass
class Found:
    cause: Cause
    claim: Claim
    facts: Evidence

    @property
    def harm(self) -> Harm:
        return self.claim.harm or self.cause.harm

    @cached_property
    def _gain(self) -> Gain:
        claim, facts = self.claim, self.facts
        if claim.cure and facts.has(Figure.PROBE):
            return gain_of(facts, claim.cure)
        return Gain()

    @cached_property
    def _change(self) -> Change | None:
        """The change of settings that the advice names, unless it would lose."""
        claim, facts = self.claim, self.facts
        if claim.stopgap and facts.has(Figure.PROBE) and _surely_helps(gain_of(facts, claim.stopgap).interval):
            return claim.stopgap
        change = claim.cure
        return change if change and change.settings and (self._gain.value or 0) >= 0 else None

    @cached_property
    def finding(self) -> Finding:
        claim, facts = self.claim, self.facts
        gain = self._gain
        ceiling, basis = claim.gain, gain.basis
        if ceiling and gain.interval:
            ceiling = max(ceiling, *gain.interval)
        if ceiling and not basis:
            basis = "ceiling"
        confirm = claim.confirm or self.cause.confirm or self.harm.confirm
        finding = Finding(
            self.cause.name,
            claim.where,
            claim.evidence + claim.costliest,
            claim.advice,
            gain=ceiling,
            line=claim.line,
            code=facts.trial.code.get(claim.line or ""),
            predicted_gain=gain.value,
            predicted_interval=gain.interval,
            withheld=gain.withheld,
            gain_basis=basis,
            path=facts.trial.paths.get(claim.line or ""),
            change=claim.cure if gain.basis == "modelled" else None,
            setting=claim.setting,
            trial=facts.entry.number,
            confirmation=confirmation_of(confirm, facts.entry, facts.job),
        )
        if self._change is None:
            return finding
        return replace(finding, setting=facts.typed(self._change), settings=facts.settings_for(self._change))

    @property
    def is_a_setting(self) -> bool:
        if self.claim.setting:
            return True
        return self._change is not None and self._change is not self.claim.stopgap

    @property
    def speed_up(self) -> float:
        """How many times as fast the job would be, or at most could be."""
        finding, facts = self.finding, self.facts
        if finding.predicted_gain is not None:
            return 1 + finding.predicted_gain
        most = 1 + (finding.gain or 0)
        if finding.gain is None and (facts.loss.lost > 0.5 or not facts.has(Figure.WAIT_SHARE)):
            most = math.inf  # No ceiling is given where nearly all of the time is lost.
        if facts.has(Figure.CALLS):  # The rest of a ceiling is a margin, which grows with the machine's load.
            most = min(most, 1 + facts.gain_without_waits)
        if self._change and self._change.workers:
            return min(most, self._change.workers / max(facts.workers, 1))
        return most

    @property
    def gains_little(self) -> bool:
        gain = self.finding.predicted_gain
        return gain is not None and gain < HELPS

    @property
    def is_trifling(self) -> bool:
        """Whether there is too little to win for this to be worth the user's attention."""
        facts = self.facts
        if not facts.has(Figure.CALLS) or facts.loss.lost >= _LARGE_LOSS:
            return False
        if self.finding.predicted_gain is not None:
            return self.finding.predicted_gain < HARDLY_WAITS
        least_gain = HARDLY_WAITS if self._is_seen_to_hold_up else WORTH_A_CEILING
        return self.speed_up < 1 + least_gain

    @property
    def _is_seen_to_hold_up(self) -> bool:
        """Whether its cause was observed, in loading that never rests. Its cure then shortens the wait."""
        return (self.claim.is_waste or self.claim.is_traced) and self.facts.worker_load >= BUSY

    @property
    def would_not_help(self) -> bool:
        interval = self.finding.predicted_interval
        return interval is not None and interval[1] < HELPS


class Claims:
    """What the rules say of one trial. Each is asked if the trial has the figures that it needs."""

    def __init__(self, facts: Evidence) -> None:
        self.facts = facts
        causes = [each for each in all_causes() if all(map(facts.has, each.needs))]
        self._found = [Found(cause, claim, facts) for cause in causes for claim in cause.rule(facts)]

    def of(self, *harms: Harm) -> list[Found]:
        """The gravest first, and of those the heaviest."""
        found = [each for each in self._found if each.harm in harms]
        return sorted(found, key=lambda each: (each.harm.value, -each.claim.weight))

    @property
    def is_healthy(self) -> bool:
        """Whether the loader is cleared, whatever else is claimed of its waits."""
        return any(not each.claim.is_last_resort for each in self.of(Harm.NOTHING))


def _is_worth_setting(found: Found) -> bool:
    """Whether it is a setting that gains enough to lead. Without a prediction, the workers must be kept busy."""
    is_founded = found.finding.predicted_gain is not None or found.facts.worker_load >= _KEPT_BUSY
    return found.is_a_setting and is_founded and found.speed_up >= 1 + WORTH_A_SETTING


def _by_share_of_the_wait(claims: Claims) -> list[Found]:
    """A specific cause claims its share of the wait, and a shortage of capacity gets what is left."""
    own = claims.of(Harm.WAIT_IN_THE_CONSUMER)
    for_workers = max(0.0, 1 - sum(each.claim.weight for each in own))
    shares = [(each.claim.weight, each) for each in own]
    shares += [(for_workers * each.claim.weight, each) for each in claims.of(Harm.WAIT_FOR_ONE_STAGE)]
    shares = [(share, each) for share, each in shares if share >= _WORTH_NAMING]
    left = max(0.0, 1 - sum(share for share, each in shares if not each.claim.is_last_resort))
    costs = [(share * _SPECIFIC_FIRST, each) for share, each in shares]
    general = claims.of(Harm.WAIT_FOR_CAPACITY)
    for each in general:
        is_always_named = each.cause.named_however_small or each.claim.is_named_however_small
        if left >= _WORTH_NAMING or is_always_named or _is_worth_setting(each):
            costs.append((left, each))
    if not all(each.claim.is_last_resort for _, each in costs):
        costs = [(cost, each) for cost, each in costs if not each.claim.is_last_resort]
    symptoms = {name for _, each in costs for name in each.claim.explains}
    return [each for _, each in sorted(costs, key=lambda cost: -cost[0]) if each.cause.name not in symptoms]


def _clearly_helpful(claims: Claims) -> list[Found]:
    """A fault whose cure gains little must not hide one whose cure clearly helps."""
    others = claims.of(Harm.WAIT_FOR_ONE_STAGE, Harm.WAIT_FOR_CAPACITY)
    return [each for each in others if _surely_helps(each.finding.predicted_interval)][:1]


def _leader(found: list[Found]) -> Found:
    """What gives the job most for the least work. `found` is in the order of their shares of the wait."""
    first = found[0]
    if all(each.harm is Harm.WAIT_FOR_CAPACITY for each in found):  # Their rules have set their order.
        return first
    setting = max(filter(_is_worth_setting, found), key=lambda each: each.speed_up, default=None)
    to_beat = _WORTH_CODING * setting.speed_up if setting else 0
    if waste := next((each for each in found if each.claim.is_waste and each.speed_up >= to_beat), None):
        return first if first.harm is Harm.WAIT_IN_THE_CONSUMER else waste
    if setting is None:
        return first
    # The model has played both of these, so the one that explains the wait keeps its place against a like gain.
    if first.finding.predicted_gain is not None and setting.speed_up - 1 < _CLEARLY_MORE * (first.speed_up - 1):
        return first
    if first.harm is Harm.WAIT_IN_THE_CONSUMER and setting.finding.predicted_gain is None:
        return first  # No setting of the workers shortens such a wait.
    return setting


def _with_its_cause(leader: Found, found: list[Found]) -> Found:
    """More workers leave the costly work as it is, so their finding also says what was observed of that work."""
    stages = [each.claim for each in found if each.harm is Harm.WAIT_FOR_ONE_STAGE]
    observed = [each for each in stages if each.is_waste] or [each for each in stages if each.is_traced]
    if leader.harm is not Harm.WAIT_FOR_CAPACITY or not leader.is_a_setting:
        return leader
    own = leader.claim
    if not observed:
        return replace(leader, claim=replace(own, advice=own.advice + own.cheaper))
    cause = observed[0]
    advice = f"{own.advice} Or remove the cause. {cause.advice}"
    claim = replace(own, costliest=f" {cause.evidence}", advice=advice, line=cause.line or own.line)
    return replace(leader, claim=claim)


def reasons_for_the_wait(claims: Claims) -> list[Found]:
    """The shares give a first order, and the model has the last word: advice that would not help is not given."""
    by_share = _by_share_of_the_wait(claims)
    if not by_share:
        return []
    found = [each for each in by_share if not each.would_not_help]
    if all(each.gains_little for each in by_share):
        found = _clearly_helpful(claims) + found
    found = [each for each in found or by_share[:1] if not each.is_trifling]
    if not found:
        return []
    leader = _leader(found)
    return [_with_its_cause(leader, found), *(each for each in found if each is not leader and not each.gains_little)]


def in_order_of_gain(first: list[Finding], second: list[Finding]) -> list[Finding]:
    """The waits, and what slows the step. That goes first only if its ceiling is well above what the waits gain."""
    if not (first and second):
        return first + second
    of_waits, of_step = (each[0].predicted_gain or each[0].gain or 0 for each in (first, second))
    if of_waits > 0 and 1 + of_step >= _WORTH_CODING * (1 + of_waits):
        return second + first
    return first + second
