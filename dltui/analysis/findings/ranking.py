"""Turning claims into findings with their predicted gains, and deciding which of them leads."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from dltui.analysis.findings.cause import Cause, Claim, Finding, Harm
from dltui.analysis.findings.causes import all_causes
from dltui.analysis.findings.evidence import Evidence

_WORTH_NAMING = 0.25
_SPECIFIC_FIRST = 1.25
_WORTH_DOING = 0.04
_CLEARLY_MORE = 2.5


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
        claim, gain, interval = self.claim, None, None
        predictions = [self.facts.model.predict(change) for change in claim.cure]
        withheld = next((each.withheld for each in predictions if each.withheld), None)
        if bounds := [bound for each in predictions for bound in each.gain_interval or () if not withheld]:
            gain, interval = predictions[len(predictions) // 2].gain, (min(bounds), max(bounds))
        ceiling = claim.gain and max(claim.gain, interval[1] if interval else 0)
        code = self.facts.trial.code.get(claim.line or "")
        words = claim.where, claim.evidence, claim.advice
        settings = self.facts.settings_for(claim.cure[0]) if len(claim.cure) == 1 and (gain or 0) >= 0 else ()
        if claim.stopgap and (self.facts.model.predict(claim.stopgap).gain_interval or (0,))[0] >= _WORTH_DOING:
            settings = self.facts.settings_for(claim.stopgap)
        if claim.worth_trying:
            settings = self.facts.settings_for(claim.worth_trying)
        prediction = gain, interval, withheld
        return Finding(
            self.cause.name, *words, ceiling, claim.line, code, *prediction, settings, self.facts.entry.number
        )

    @property
    def gains_little(self) -> bool:
        gain = self.finding.predicted_gain
        return gain is not None and gain < _WORTH_DOING

    @property
    def would_not_help(self) -> bool:
        interval = self.finding.predicted_interval
        return interval is not None and interval[1] < _WORTH_DOING


class Claims:
    """What every rule says of one trial."""

    def __init__(self, facts: Evidence) -> None:
        self.facts = facts
        causes = [each for each in all_causes() if facts.is_enough or each.harm.value <= Harm.LOSES_SAMPLES.value]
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
    symptoms = {name for _, each in costs for name in each.claim.explains}
    return [each for _, each in sorted(costs, key=lambda cost: -cost[0]) if each.cause.name not in symptoms]


def _clearly_helpful(claims: Claims) -> list[Found]:
    """A fault whose cure gains little must not hide one whose cure clearly helps."""
    others = claims.of(Harm.WAIT_FOR_ONE_STAGE, Harm.WAIT_FOR_CAPACITY)
    return [each for each in others if (each.finding.predicted_interval or (0,))[0] >= _WORTH_DOING][:1]


def reasons_for_the_wait(claims: Claims) -> list[Found]:
    """The shares give a first order, and the model has the last word: advice that would not help is not given."""
    found = _by_share_of_the_wait(claims)
    better = _clearly_helpful(claims) if found and all(each.gains_little for each in found) else []
    found = better + [each for each in found if not each.would_not_help] or found[:1]
    are_all_general = all(each.harm is Harm.WAIT_FOR_CAPACITY for each in found)  # their rules have set their order
    gains = [each.finding.predicted_gain for each in found]
    if len(found) > 1 and not are_all_general and (leaders := gains[0]) is not None:
        best = max(range(len(found)), key=lambda at: gains[at] or 0)
        if (gains[best] or 0) > leaders * (1.05 if found[0].claim.yields else _CLEARLY_MORE):
            found.insert(0, found.pop(best))
    return found


def in_order_of_gain(first: list[Finding], second: list[Finding]) -> list[Finding]:
    """Two lists that are each in order. The second goes first if its leader gains more, both as a rule and at worst."""
    if not (first and second):
        return first + second
    usual, other_usual = (each[0].predicted_gain or each[0].gain or 0 for each in (first, second))
    ranges = first[0].predicted_interval, second[0].predicted_interval
    is_less_sure = ranges[0] and ranges[1] and ranges[1][0] < ranges[0][0]
    return second + first if other_usual > usual > 0 and not is_less_sure else first + second
