"""Naming what holds a job back, from measurements alone. docs/causes.md explains each cause."""

from __future__ import annotations

from dataclasses import replace

from dltui.analysis.activities import ANOTHER_LOADER
from dltui.analysis.findings.cause import Finding, Harm
from dltui.analysis.findings.evidence import Evidence
from dltui.analysis.findings.from_outside import slowness_from_outside, undecided_from_outside
from dltui.analysis.findings.ranking import Claims, Found, in_order_of_gain, reasons_for_the_wait
from dltui.analysis.forecast import Forecasts
from dltui.analysis.job import Job
from dltui.analysis.stages import HARDLY_WAITS
from dltui.model.units import percent, plural, seconds
from dltui.protocol.events import DISPATCHED
from dltui.session.reading import Entry

__all__ = ["Finding", "findings_of", "undecided"]

_ONLY_SPEED = "Its speed needs no work."
_NO_CURE = "The usual cure is predicted to gain nothing here. Make the loading cheaper, or the batches larger."
_HOSTS_WAIT = "A GPU may be busy during part of the job's waits."


def _waits(claims: Claims) -> list[Finding]:
    facts, found = claims.facts, [each.finding for each in reasons_for_the_wait(claims)]
    if found and found[0].predicted_gain is not None and found[0].predicted_gain < 0:
        found[0] = replace(found[0], advice=_NO_CURE, predicted_gain=None, predicted_interval=None)
    if found and facts.is_job and facts.loss.gpu_idle is None:
        found[0] = replace(found[0], evidence=f"{found[0].evidence} {_HOSTS_WAIT}")
    return found


def _of_other_loaders(facts: Evidence, forecasts: Forecasts) -> list[Finding]:
    """A job is not healthy if it waits for another of its loaders, such as the validation's."""
    found = []
    weighty = (each for each in facts.job.other_loaders(facts.entry) if facts.job.presence(each) >= HARDLY_WAITS)
    for entry in weighty:
        other = Claims(Evidence(entry, facts.job, forecasts))
        if not other.of(Harm.NOTHING):
            found += [replace(each, evidence=f"In {entry.trial.loader}: {each.evidence}") for each in _waits(other)[:1]]
    return sorted(found, key=lambda each: -(each.predicted_gain or each.gain or 0))


def _slowness(claims: Claims, forecasts: Forecasts) -> tuple[list[Finding], list[Found]]:
    """What slows the job, and failing that, the claim that nothing does."""
    facts = claims.facts
    held_up, healthy = claims.of(Harm.HOLDS_UP_OTHER_RANKS), claims.of(Harm.NOTHING)
    is_wrapper = any(part.activity is ANOTHER_LOADER and part.share > 0.5 for part in facts.parts)
    borrowed = _of_other_loaders(facts, forecasts) if is_wrapper or (healthy and facts.is_main) else []
    waits_itself = not healthy and not (held_up and facts.wait < facts.loss.on_host / 2)
    own = _waits(claims) if waits_itself and not (is_wrapper and borrowed) else []
    in_step = [each.finding for each in claims.of(Harm.SLOWS_THE_STEP)]
    found = [each.finding for each in held_up] + in_order_of_gain(own + borrowed, in_step)
    return found, [] if found else healthy


def findings_of(entry: Entry, job: Job | None = None, forecasts: Forecasts | None = None) -> list[Finding]:
    """By cost: what stops or spoils the training, then what will end it, then what slows it.

    `job` holds the whole session. Pass the same `forecasts` for all of its entries, so that they share their models.
    """
    if entry.trial.lost_its_start or entry.node.lost_its_header:  # every rule reads the settings or the machine
        return []
    forecasts = forecasts or Forecasts()
    facts = Evidence(entry, job, forecasts)
    loads = (each for each in facts.ranks.entries if each.trial.detail != DISPATCHED)
    if entry.trial.detail == DISPATCHED and (first := next(loads, None)):
        return findings_of(first, facts.job, forecasts)
    claims = Claims(facts)
    stopped = claims.of(Harm.STOPS_IT)
    grave = stopped + claims.of(Harm.SPOILS_THE_DATA, Harm.WILL_END_IT, Harm.LOSES_SAMPLES)
    slowness, healthy = _slowness(claims, forecasts) if facts.is_enough and not stopped else ([], [])
    symptoms = {name for each in grave for name in each.claim.explains}
    found = [each.finding for each in grave if each.cause.name not in symptoms]
    if not (entry.trial.is_probed or stopped or facts.lacks_records):
        slowness = slowness_from_outside(facts)
    slowness = [replace(each, advice=_ONLY_SPEED) if found and each.cause == "healthy" else each for each in slowness]
    found += [each for each in slowness if each.cause not in symptoms]
    found += [each.finding for each in claims.of(Harm.MAY_BE_MEANT) if each.cause.name not in symptoms]
    return found + [replace(each.finding, advice=_ONLY_SPEED) if found else each.finding for each in healthy]


def undecided(entry: Entry) -> str:
    """What to say where there is no finding."""
    facts = Evidence(entry)
    if facts.lacks_records:
        return "No verdict is given, as records are missing that could change it."
    if not entry.trial.is_probed:
        return undecided_from_outside(facts)
    if not facts.is_enough:
        measured = f"{plural(facts.totals.calls, 'call')} in {seconds(facts.totals.seconds)}"
        return f"Too little evidence for a verdict: {measured}."
    return f"The consumer waits {percent(facts.wait)} of the time, but there is too little evidence for any one cause."
