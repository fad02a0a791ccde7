"""Turning claims into findings with their predicted gains, and deciding which of them leads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from dltui.analysis.findings.cause import Cause, Claim, Finding, Harm
from dltui.analysis.findings.causes import all_causes
from dltui.analysis.findings.evidence import Evidence, Figure

_WORTH_NAMING = 0.25
_SPECIFIC_FIRST = 1.25
_WORTH_DOING = 0.04
_CLEARLY_MORE = 2.5


def _surely_helps(gain_interval: tuple[float, float] | None) -> bool:
    return gain_interval is not None and gain_interval[0] >= _WORTH_DOING


@dataclass
class Found:
    cause: Cause
    claim: Claim
    facts: Evidence

    @property
    def harm(self) -> Harm:
        return self.claim.harm or self.cause.harm

    @cached_property
    def finding(self) -> Finding:
        claim, facts = self.claim, self.facts
        code = facts.trial.code.get(claim.line or "")
        finding = Finding(
            self.cause.name,
            claim.where,
            claim.evidence,
            claim.advice,
            claim.gain,
            claim.line,
            code,
            trial=facts.entry.number,
        )
        if not facts.has(Figure.PROBE):  # Without one, nothing is predicted and no setting can be changed.
            return finding
        finding = self._with_prediction(finding)
        return replace(finding, settings=self._settings(finding.predicted_gain))

    def _with_prediction(self, finding: Finding) -> Finding:
        predictions = [self.facts.model.predict(change) for change in self.claim.cure]
        if withheld := next((each.withheld for each in predictions if each.withheld), None):
            return replace(finding, withheld=withheld)
        bounds = [bound for each in predictions for bound in each.gain_interval or ()]
        if not bounds:
            return finding
        usual = predictions[len(predictions) // 2]
        ceiling = finding.gain and max(finding.gain, *bounds)
        return replace(finding, gain=ceiling, predicted_gain=usual.gain, predicted_interval=(min(bounds), max(bounds)))

    def _settings(self, predicted_gain: float | None) -> tuple[tuple[str, int | bool], ...]:
        claim, facts = self.claim, self.facts
        if claim.worth_trying:
            return facts.settings_for(claim.worth_trying)
        if claim.stopgap and _surely_helps(facts.model.predict(claim.stopgap).gain_interval):
            return facts.settings_for(claim.stopgap)
        if len(claim.cure) == 1 and (predicted_gain or 0) >= 0:
            return facts.settings_for(claim.cure[0])
        return ()

    @property
    def gains_little(self) -> bool:
        gain = self.finding.predicted_gain
        return gain is not None and gain < _WORTH_DOING

    @property
    def would_not_help(self) -> bool:
        interval = self.finding.predicted_interval
        return interval is not None and interval[1] < _WORTH_DOING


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


def _by_share_of_the_wait(claims: Claims) -> list[Found]:
    """A specific cause claims its share of the wait, and a shortage of capacity gets what is left."""
    own = claims.of(Harm.WAIT_IN_THE_CONSUMER)
    for_workers = max(0.0, 1 - sum(each.claim.weight for each in own))
    shares = [(each.claim.weight, each) for each in own]
    shares += [(for_workers * each.claim.weight, each) for each in claims.of(Harm.WAIT_FOR_ONE_STAGE)]
    shares = [(share, each) for share, each in shares if share >= _WORTH_NAMING]
    left = max(0.0, 1 - sum(share for share, _ in shares))
    may_lead = any(each.claim.yields for _, each in shares)
    costs = [(share * _SPECIFIC_FIRST, each) for share, each in shares]
    general = claims.of(Harm.WAIT_FOR_CAPACITY)
    costs += [(left, each) for each in general if left >= _WORTH_NAMING or may_lead or each.cause.named_however_small]
    if not all(each.claim.is_last_resort for _, each in costs):
        costs = [(cost, each) for cost, each in costs if not each.claim.is_last_resort]
    symptoms = {name for _, each in costs for name in each.claim.explains}
    return [each for _, each in sorted(costs, key=lambda cost: -cost[0]) if each.cause.name not in symptoms]


def _clearly_helpful(claims: Claims) -> list[Found]:
    """A fault whose cure gains little must not hide one whose cure clearly helps."""
    others = claims.of(Harm.WAIT_FOR_ONE_STAGE, Harm.WAIT_FOR_CAPACITY)
    return [each for each in others if _surely_helps(each.finding.predicted_interval)][:1]


def _leader(found: list[Found], facts: Evidence) -> Found:
    """The first of these, unless another one gains clearly more."""
    first = found[0]
    general = [each for each in found if each.harm is Harm.WAIT_FOR_CAPACITY]
    if len(general) == len(found):  # Their rules have set their order.
        return first
    if first.claim.yields and general and not facts.has(Figure.CALLS):
        return general[0]  # No gain is predicted, and changing a setting is less work than changing the code.
    if (first_gain := first.finding.predicted_gain) is None:
        return first
    best = max(found, key=lambda each: each.finding.predicted_gain or 0)
    margin = 1.05 if first.claim.yields else _CLEARLY_MORE
    if (best.finding.predicted_gain or 0) > margin * first_gain:
        return best
    return first


def reasons_for_the_wait(claims: Claims) -> list[Found]:
    """The shares give a first order, and the model has the last word: advice that would not help is not given."""
    by_share = _by_share_of_the_wait(claims)
    if not by_share:
        return []
    found = [each for each in by_share if not each.would_not_help]
    if all(each.gains_little for each in by_share):
        found = _clearly_helpful(claims) + found
    if not found:
        return by_share[:1]
    leader = _leader(found, claims.facts)
    return [leader, *(each for each in found if each is not leader)]


def in_order_of_gain(first: list[Finding], second: list[Finding]) -> list[Finding]:
    """Two lists that are each in order. The second goes first if its leader gains more, both as a rule and at worst."""
    if not (first and second):
        return first + second
    usual, other_usual = (each[0].predicted_gain or each[0].gain or 0 for each in (first, second))
    interval, other_interval = first[0].predicted_interval, second[0].predicted_interval
    is_less_sure = interval and other_interval and other_interval[0] < interval[0]
    if other_usual > usual > 0 and not is_less_sure:
        return second + first
    return first + second
