"""A whole job's costs, from its account, its phases and its incidents."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from statistics import fmean, pstdev

from dltui.analysis.attribution import sightings
from dltui.analysis.comparing.costs import (
    DATA,
    ONCE,
    START_UP,
    STEPS,
    Costs,
    IncidentCost,
    LineShare,
    PartCost,
    taken_from,
)
from dltui.analysis.comparing.noise import steady_noise
from dltui.analysis.run import Account, Incident, JobPhase, Part, Run
from dltui.analysis.run.rank_time import DATA as TRAINING_WAIT
from dltui.analysis.run.rank_time import was_cut_short
from dltui.model.loader_names import LoaderName
from dltui.model.stack_samples import STEP_AREAS
from dltui.session.course import Recurrence
from dltui.session.reading import Entry

_EPOCH_STARTS = "waiting at epoch starts"
_MOST_LINES = 8
_MOST_INCIDENTS = 100
_LEAST_PAUSES = 3
_MOST_STRATA = 64
_A_SLIVER = 0.15  # Less than this share of a pause, at the edge of a part, is not counted.


def _lines(part: Part, main: Entry, span_names: set[str]) -> PartCost:
    """A steady part of the steps, with the lines that its stack samples show."""
    trial, seen = main.trial, Counter[str]()
    of_pauses = {line for pause in trial.loop.pauses.values() for line in pause.lines} if trial.loop else set()
    for each in sightings(trial, trial.totals(), *STEP_AREAS):
        span = each.sample.stage if each.sample.stage in span_names else None
        is_its_own = span == part.name or (span is None and part.kind == STEPS)
        if is_its_own and each.sample.line and each.sample.line not in of_pauses:
            seen[each.sample.line] += round(each.weight)
    looks = seen.total()
    lines = [LineShare(line, trial.code.get(line), n / looks) for line, n in seen.most_common(_MOST_LINES) if n]
    return PartCost(part.name, part.kind, part.seconds, lines=lines, looks=looks)


def _count(part: Part, recurrence: Recurrence, since: float) -> float | None:
    """A pause at the edge of what is compared would otherwise make them all look shorter."""
    whole_s = [each.lost_s for each in recurrence.hitches if each.since >= since]
    if not whole_s or len(recurrence.hitches) < recurrence.lengths.count:
        return part.count
    count = part.seconds / fmean(whole_s)
    if abs(count - len(whole_s)) < _A_SLIVER:
        return len(whole_s)
    return count


def _pause(part: Part, run: Run) -> PartCost:
    cost = PartCost(part.name, part.kind, part.seconds, part.line, part.code, part.count)
    seen = [each for entry in run.live.entries if (each := entry.trial.course.recurrences.get(part.name))]
    if not seen:
        return cost
    recurrence = max(seen, key=lambda each: each.lengths.total)
    lengths, error = recurrence.lengths, None
    if lengths.count >= _LEAST_PAUSES and lengths.total:
        spread = pstdev(lengths.strata(min(lengths.count, _MOST_STRATA))) / (lengths.total / lengths.count)
        error = spread / math.sqrt(lengths.count - 1)
    since = run.live.entries[0].node.since
    cost = replace(cost, count=_count(part, recurrence, since), error=error)
    if since:  # Its first may lie before the chosen part of the session.
        return cost
    return replace(cost, first_step=recurrence.in_steps.first)


def _rounds(entry: Entry) -> int:
    """How often a loader was gone through."""
    trial = entry.trial
    if entry.node.since or not trial.position:
        return trial.totals().epochs.count
    return trial.position.epoch


def _part(part: Part, run: Run, main: Entry, span_names: set[str]) -> PartCost:
    if part.count:
        return _pause(part, run)
    if part.kind in (STEPS, "span"):
        return _lines(part, main, span_names)
    if part.kind == "validation" or (part.kind == DATA and part.name != TRAINING_WAIT):
        rounds = max(map(_rounds, run.live.other_loaders(main)), default=0)
        return PartCost(part.name, part.kind, part.seconds, count=rounds or None)
    return PartCost(part.name, part.kind, part.seconds)


def _of_the_steps(parts: list[PartCost]) -> list[str]:
    return [part.name for part in parts if part.kind in (STEPS, "span", "unknown") and not part.count]


def _is_of_the_pause(incident: Incident, pause: PartCost) -> bool:
    return f" in {pause.name} took " in incident.what or (pause.line is not None and pause.line == incident.line)


def _lies_in(incident: Incident, parts: list[PartCost], phases: list[JobPhase]) -> list[str]:
    """The names of the parts in which the account has counted its time."""
    if incident.cause == "pause":
        pauses = [part for part in parts if part.count and part.kind in ("pause", "span")]
        named = [part.name for part in pauses if _is_of_the_pause(incident, part)]
        return named or _of_the_steps(parts)
    if incident.cause == "other_ranks":
        return [part.name for part in parts if part.kind == "ranks"]
    if LoaderName.parse(incident.loader).evaluates:
        is_in_steps = incident.cause == "slow_step"
        of_validation = (part for part in parts if part.name != TRAINING_WAIT and part.name != _EPOCH_STARTS)
        return [part.name for part in of_validation if part.kind == ("validation" if is_in_steps else DATA)]
    if incident.cause == "epoch_restart" and any(part.name == _EPOCH_STARTS for part in parts):
        return [_EPOCH_STARTS]
    is_in_steps = incident.cause == "slow_step"
    if incident.cause == "cpu_saturated":  # That can slow the loading or the steps.
        during = [each for each in phases if each.start_s < incident.end_s and incident.start_s < each.end_s]
        is_in_steps = sum(each.pace.wait_s for each in during if each.is_incident) < incident.lost_s / 2
    return _of_the_steps(parts) if is_in_steps else [TRAINING_WAIT]


def _with_first_wait_as_start_up(parts: list[PartCost], first: Entry) -> list[PartCost]:
    """Workers start once, and take a time for it that differs by chance."""
    if first.node.since or first.node.attached is not None or not first.trial.first_samples_s:
        return parts
    parts, waited_s = taken_from(parts, [TRAINING_WAIT], first.trial.first_samples_s[0])
    return [replace(part, seconds=part.seconds + waited_s) if part.kind == START_UP else part for part in parts]


def _with_epoch_starts_apart(parts: list[PartCost], trials: list[Entry]) -> list[PartCost]:
    """Workers that begin each epoch anew make a regular pause."""
    starts = [each.trial.totals().epoch_starts for each in trials if each.trial.knobs.get("workers")]
    parts, waited_s = taken_from(parts, [TRAINING_WAIT], sum(each.ns for each in starts) / 1e9)
    if not waited_s:
        return parts
    return [*parts, PartCost(_EPOCH_STARTS, DATA, waited_s, count=sum(each.count for each in starts))]


def _with_warm_up_apart(parts: list[PartCost], phases: list[JobPhase]) -> list[PartCost]:
    """What a job loses before it reaches its pace, as to a cold cache, it loses once however long it runs."""
    usual = max(phases, key=lambda each: each.pace.calls).pace
    waited_s = stepped_s = 0.0
    for pace in (each.pace for each in phases):
        if pace.cost_s <= usual.cost_s:
            break
        lost_s = pace.lost_against(usual)
        in_waits_s = min(max(pace.wait_s - usual.wait_s / usual.calls * pace.calls, 0), lost_s)
        waited_s += in_waits_s
        stepped_s += lost_s - in_waits_s
    parts, waited_s = taken_from(parts, [TRAINING_WAIT], waited_s)
    parts, stepped_s = taken_from(parts, _of_the_steps(parts), stepped_s)
    if not waited_s + stepped_s:
        return parts
    return [*parts, PartCost("warm-up", "pause", waited_s + stepped_s, count=1, first_step=0)]


def _with_copies_as_steps(account: Account) -> list[Part]:
    """Two runs may have timed their copies in different ways, or not at all. The steps' lines show what moved."""
    copies_s = account.share_of("copy") * account.seconds
    others = (part for part in account.parts if part.kind != "copy")
    return [replace(part, seconds=part.seconds + copies_s) if part.kind == STEPS else part for part in others]


def costs_of(run: Run) -> Costs | None:
    """None unless a probe has timed the job's loop, as without that its pauses cannot be told from its steps."""
    account = run.account
    if not (account and account.samples and account.batches):
        return None
    trials = [each for each in run.live.trials_of(run.live.main_loader()) if each.trial.loop]
    if not trials:
        return None
    main = max(trials, key=lambda each: each.trial.totals().ns)
    span_names = {part.name for part in account.parts if part.kind == "span"}
    # The steps of a gap are not counted, so its time is not either.
    parts = [
        _part(part, run, main, span_names) for part in _with_copies_as_steps(account) if part.name != "not recorded"
    ]
    if not was_cut_short(run.job):  # Otherwise the account has done it.
        parts = _with_first_wait_as_start_up(parts, trials[0])
    parts = _with_epoch_starts_apart(parts, trials)
    steady = [each for each in run.phases if not each.is_incident and each.pace.calls]
    # In a job whose settings were changed, a slower beginning is no warm-up.
    if steady and len(trials) == 1 and not main.node.since:
        parts = _with_warm_up_apart(parts, steady)
    if not any(part.seconds for part in parts if part.kind not in ONCE):
        return None
    incidents = [
        IncidentCost(
            each.start_s, each.end_s, each.lost_s, each.what, _lies_in(each, parts, run.phases), each.line, each.code
        )
        for each in run.incidents[:_MOST_INCIDENTS]
    ]
    noise = steady_noise(run, trials, account.batches)
    stolen = main.trial.totals().usage.stolen_share or 0
    return Costs(account.batches, account.samples, account.tokens, parts, incidents, noise.error, noise.degrees, stolen)
