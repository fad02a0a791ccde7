"""Naming what holds a job back, from measurements alone. docs/causes.md explains each cause."""

from __future__ import annotations

from dataclasses import replace

from dltui.analysis.activities import ANOTHER_LOADER
from dltui.analysis.feeding import HOW_TO_TELL
from dltui.analysis.findings.cause import Finding, Harm
from dltui.analysis.findings.cures import costliest
from dltui.analysis.findings.evidence import Evidence, Figure
from dltui.analysis.findings.gains import Basis
from dltui.analysis.findings.ranking import Claims, Found, in_order_of_gain, reasons_for_the_wait
from dltui.analysis.forecast import Forecasts
from dltui.analysis.from_outside import state_of_rank
from dltui.analysis.job import Job
from dltui.analysis.stages import HARDLY_WAITS
from dltui.analysis.starvation import has_untimed_reads, waits_for_a_rank
from dltui.model.units import percent, plural, seconds
from dltui.protocol.events import DISPATCHED
from dltui.session.reading import Entry

__all__ = ["Finding", "findings_of", "undecided", "waits_of"]

_ONLY_SPEED = "Its speed needs no work."
_NO_CURE = "Make the loading cheaper. The usual cure {} to gain nothing here."
_HOSTS_WAIT = "A GPU may be busy during part of the job's waits."
_FIRST_LOOKS_NS = 4e9
_FIRST_STACKS_NS = 15e9


def _findings(found: list[Found]) -> list[Finding]:
    return [each.finding for each in found]


def _waits(claims: Claims) -> list[Finding]:
    found = _findings(reasons_for_the_wait(claims))
    if not found:
        return []
    leader = found[0]
    if leader.predicted_gain is not None and leader.predicted_gain < 0:
        advice = _NO_CURE.format("was measured" if leader.gain_basis == "measured" else "is predicted")
        basis: Basis | None = "ceiling" if leader.gain else None
        leader = replace(leader, advice=advice, predicted_gain=None, predicted_interval=None, gain_basis=basis)
    if claims.facts.is_job and claims.facts.loss.gpu_idle is None:
        leader = replace(leader, evidence=f"{leader.evidence} {_HOSTS_WAIT}")
    return [leader, *found[1:]]


def waits_of(entry: Entry, job: Job, forecasts: Forecasts) -> list[Finding]:
    """The findings on why the job waits for this loader, if it does."""
    facts = Evidence(entry, job, forecasts)
    if not facts.has(Figure.WAIT) or waits_for_a_rank(job, entry):
        return []
    claims = Claims(facts)
    if claims.is_healthy:
        return []
    return _waits(claims)


def _of_other_loaders(facts: Evidence, forecasts: Forecasts) -> list[Finding]:
    """A job is not healthy if it waits for another of its loaders, such as the validation's."""
    found = []
    for entry in facts.job.other_loaders(facts.entry):
        if facts.job.presence(entry) < HARDLY_WAITS:
            continue
        other = Claims(Evidence(entry, facts.job, forecasts))
        if not other.is_healthy and (waits := _waits(other)):
            found.append(replace(waits[0], evidence=f"In {entry.trial.loader}: {waits[0].evidence}"))
    return sorted(found, key=lambda each: -(each.predicted_gain or each.gain or 0))


def _slowness(claims: Claims, forecasts: Forecasts, waits: list[Finding] | None) -> list[Finding]:
    """What slows the job, the costliest first."""
    facts = claims.facts
    held_up = claims.of(Harm.HOLDS_UP_OTHER_RANKS)
    is_wrapper = any(part.activity is ANOTHER_LOADER and part.share > 0.5 for part in facts.parts)
    is_wrapper |= any(facts.job.outer_loader(each) is facts.entry for each in facts.job.other_loaders(facts.entry))
    is_held_up = held_up and waits_for_a_rank(facts.job, facts.entry)
    own = []
    if not (claims.is_healthy or is_held_up):
        own = waits or _waits(claims)
    of_others = []
    if is_wrapper or (facts.is_main and not own):
        of_others = _of_other_loaders(facts, forecasts)
    if is_wrapper and of_others:
        own = []
    return _findings(held_up) + in_order_of_gain(own + of_others, _findings(claims.of(Harm.SLOWS_THE_STEP)))


def _of_timed_calls(claims: Claims) -> list[Finding]:
    """For a job that also reads where nothing is timed. Nothing is said of the time between this loader's calls."""
    facts = claims.facts
    grave = _findings(claims.of(Harm.STOPS_IT, Harm.SPOILS_THE_DATA, Harm.WILL_END_IT, Harm.LOSES_SAMPLES))
    if facts.trial.waiting_since is None:
        grave = [each for each in grave if each.cause != "stalled"]
    if facts.has(Figure.WAIT) and not claims.is_healthy:
        return grave + _waits(claims)
    return grave


def findings_of(
    entry: Entry, job: Job | None = None, forecasts: Forecasts | None = None, waits: list[Finding] | None = None
) -> list[Finding]:
    """By cost: what stops or spoils the training, then what will end it, then what slows it.

    `job` holds the whole session. Pass the same `forecasts` for all of its entries, so that they share their models.
    `waits` take the place of those that its own figures would give.
    """
    if entry.trial.lost_its_start or entry.node.lost_its_header:  # Every rule reads the settings or the machine.
        return []
    forecasts = forecasts or Forecasts()
    facts = Evidence(entry, job, forecasts)
    loads = (each for each in facts.ranks.entries if each.trial.detail != DISPATCHED)
    if entry.trial.detail == DISPATCHED and (first := next(loads, None)):
        return findings_of(first, facts.job, forecasts)

    claims = Claims(facts)
    if has_untimed_reads(facts.job):
        return _of_timed_calls(claims)
    stopped = claims.of(Harm.STOPS_IT)
    grave = stopped + claims.of(Harm.SPOILS_THE_DATA, Harm.WILL_END_IT, Harm.LOSES_SAMPLES)
    judges_speed = facts.has(Figure.WAIT) and not stopped
    slowness = _slowness(claims, forecasts, waits) if judges_speed else []
    symptoms = {name for each in grave for name in each.claim.explains}
    found = _findings(grave) + slowness + _findings(claims.of(Harm.MAY_BE_MEANT))
    found = [each for each in found if each.cause not in symptoms]
    if slowness or not judges_speed:
        return found
    healthy = _findings(claims.of(Harm.NOTHING))
    if found:
        return found + [replace(each, advice=_ONLY_SPEED) for each in healthy]
    return healthy


def _costliest_in_words(facts: Evidence) -> str:
    part = costliest(facts)
    if not (part and part.line):
        return ""
    return f" The costliest part is {part.name} at {part.line}, {percent(facts.charted(part.share))} of the loading."


def undecided(entry: Entry, job: Job | None = None) -> str:
    """What to say where there is no finding."""
    facts = Evidence(entry, job)
    totals, trial = facts.totals, facts.trial
    waits = facts.waits_in_words.capitalize()
    if facts.lacks_records:
        return "No verdict is given, as records are missing that could change it."
    if has_untimed_reads(facts.job):
        return "No verdict is given, as the job also reads data where its calls cannot be timed."
    if (feeding := facts.job.feeding(entry)) and not feeding.is_told:
        return f"{waits}, which may cost the training nothing. To tell, {HOW_TO_TELL}."
    if facts.has(Figure.CALLS) and (unexposed := trial.traits.get("unexposed")):
        return f"{waits}, but no stage that is seen explains it. {unexposed}"
    if facts.has(Figure.CALLS):
        return f"{waits}, but no one cause was seen whose cure would gain much.{_costliest_in_words(facts)}"
    if facts.has(Figure.PROBE):
        return f"Too little evidence for a verdict: {plural(totals.calls, 'call')} in {seconds(totals.seconds)}."
    if facts.has(Figure.WAIT):
        if trial.level == "stacks" and totals.span_ns < _FIRST_STACKS_NS and not trial.is_over:
            return f"{waits}. Looking for the reason…"
        return f"{waits}, but this level cannot see why."
    if not trial.is_probed and len(facts.ranks.entries) > 1 and state_of_rank(facts) == "keeping_up":
        return "This rank keeps up, but too little is known of another. A longer look, or going inside, would tell."
    if facts.has(Figure.WAIT_SHARE):
        return f"{waits}, which is too near the line to call."
    if trial.level == "outside" and "io" in facts.machine.withheld:
        return "No batches can be counted from outside, as /proc withholds the job's io."
    if totals.span_ns < _FIRST_LOOKS_NS:
        return "It was watched too briefly for a verdict." if trial.is_over else "Looking at the job…"
    if totals.count("spied.stacks"):
        return "Too few stacks have been seen for a verdict."
    if totals.count("seen.unused") > totals.count("seen.looks") / 2:
        return "Its workers are hardly used, so it may have a loader without any. Going inside would tell."
    if not facts.workers:
        return "No loader's worker process has been seen, and without one, /proc shows no batches."
    return "It is unclear whether the job waits for data."
