"""Naming what holds a loader back, from measurements alone. docs/reading.md explains each cause."""

from __future__ import annotations

from dltui.analysis.findings.cause import Cause, Claim, Finding, Harm
from dltui.analysis.findings.causes import all_causes
from dltui.analysis.findings.evidence import Evidence
from dltui.model.units import percent, plural, seconds
from dltui.session.reading import Entry

__all__ = ["Finding", "findings_of", "undecided"]

_WORTH_NAMING = 0.25
_SPECIFIC_FIRST = 1.25

_Found = list[tuple[Cause, Claim]]


def _claims(facts: Evidence, *harms: Harm) -> _Found:
    found = [(cause, claim) for cause in all_causes() if cause.harm in harms for claim in cause.rule(facts)]
    return sorted(found, key=lambda each: (each[0].harm.value, -each[1].weight))


def _reasons_for_the_wait(facts: Evidence) -> _Found:
    """A specific cause claims its share of the wait, and a shortage of capacity gets what is left."""
    between = _claims(facts, Harm.WAIT_BETWEEN_EPOCHS)
    within_epochs = 1 - sum(claim.weight for _, claim in between)
    shares = [(each[1].weight, each) for each in between]
    shares += [(within_epochs * each[1].weight, each) for each in _claims(facts, Harm.WAIT_FOR_ONE_STAGE)]
    shares = [(share, each) for share, each in shares if share >= _WORTH_NAMING]
    left = max(0.0, 1 - sum(share for share, _ in shares))
    costs = [(share * _SPECIFIC_FIRST, each) for share, each in shares]
    general = _claims(facts, Harm.WAIT_FOR_CAPACITY)
    costs += [(left, each) for each in general if left >= _WORTH_NAMING or each[0].named_however_small]
    return [each for _, each in sorted(costs, key=lambda cost: -cost[0])]


def findings_of(entry: Entry, ranks: dict[str, list[Entry]] | None = None) -> list[Finding]:
    """By cost: what stops or spoils the training, then what will end it, then what slows it.

    `ranks` is `same_loader_on_all_ranks()` of the whole session.
    """
    facts = Evidence(entry, (ranks or {}).get(entry.trial.loader, ()))
    stopped = _claims(facts, Harm.STOPS_IT)
    found = stopped + _claims(facts, Harm.SPOILS_THE_DATA, Harm.WILL_END_IT, Harm.LOSES_SAMPLES)
    if facts.is_enough and not stopped:
        held_up, healthy = _claims(facts, Harm.HOLDS_UP_OTHER_RANKS), _claims(facts, Harm.NOTHING)
        found += (held_up or healthy) if healthy else held_up + _reasons_for_the_wait(facts)
    return [Finding(cause.name, claim.where, claim.evidence, claim.advice, claim.gain) for cause, claim in found]


def undecided(entry: Entry) -> str:
    """What to say where there is no finding."""
    facts = Evidence(entry)
    if not facts.is_enough:
        measured = f"{plural(facts.totals.calls, 'call')} in {seconds(facts.totals.seconds)}"
        return f"Too little evidence for a verdict: {measured}."
    return f"The consumer waits {percent(facts.wait)} of the time, but there is too little evidence for any one cause."
