"""No batch has come for a long time, or none has been asked for."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from dltui.analysis.attribution import count_of, sightings
from dltui.analysis.findings.cause import Cause, Claim, Harm
from dltui.analysis.findings.confirming import Confirm
from dltui.analysis.findings.evidence import Evidence
from dltui.model.stack_samples import LOADING
from dltui.model.units import seconds
from dltui.protocol.events import CONSUMER
from dltui.session.state import Trial

_LEAST_STALL_S = 3
_LEAST_FIRST_STALL_S = 8
_LEAST_BUSY_START_S = 5
_LEAST_HUNG_STEP_S = 4
_LEAST_AFTER_AN_EPOCH_S = 30
_TIMES_THE_LONGEST = 3
_NAMED_STACKS = 4
_REPORTED_EVERY_S = 3
_COMPUTES = 0.2
_OFTEN = 0.02
_COLLECTIVES = "distributed_c10d.py:"
_END_THE_LOOP = "Look there for a loop or a retry that never ends. It computes all this time, and waits for nothing."
_END_THE_WAIT = "Give that call a timeout, and any retries a limit. If it is a lock, start workers by spawn."


def rule(facts: Evidence) -> Iterator[Claim]:
    node = facts.entry.node
    is_done = facts.trial.status == "done" and (node.attached is None or node.job_ended)
    if facts.trial.waiting_since is not None and (facts.is_job or not is_done):  # a hung job may still exit with 0
        yield from _in_a_call(facts)
    elif not is_done:
        yield from _in_a_step(facts)


def _in_a_call(facts: Evidence) -> Iterator[Claim]:
    trial = facts.trial
    # A call that has ended with an error is no longer reported.
    waited_s = min(facts.now, trial.last_seen_stuck + _REPORTED_EVERY_S) - (trial.waiting_since or 0)
    stuck = [name for name in sorted(trial.stacks) if name != CONSUMER] or [CONSUMER]
    where = max(stuck, key=lambda name: _cpu_of(trial, name))
    evidence, line = f"No batch has come for {seconds(waited_s)}{where_stuck(trial)}.", _line_in(trial, where)
    computes = _cpu_of(trial, where) > _COMPUTES
    if computes:
        line = _line_that_goes_round(facts, where) or line
    if trial.last_call is None and _cpu_of(trial) > _COMPUTES:  # a first batch may take long, if it is being worked on
        if computes and line and waited_s >= _LEAST_BUSY_START_S:
            advice = "If a first batch should not take so long, look there for a loop that never ends."
            yield Claim(where, evidence, advice, line=line, harm=Harm.MAY_BE_MEANT)
        return
    least_s: float = _LEAST_FIRST_STALL_S
    if trial.last_call is not None:
        longest_s = max(facts.totals.latency.high / 1e9, *trial.first_samples_s, 0)
        least_s = max(_LEAST_STALL_S, _TIMES_THE_LONGEST * longest_s)
    if waited_s >= least_s:
        yield Claim(where, evidence, _END_THE_LOOP if computes else _END_THE_WAIT, line=line)


def _line_that_goes_round(facts: Evidence, whose: str) -> str | None:
    """A function whose caller is often seen at work keeps returning, so the loop is further out."""
    seen = sightings(facts.trial, facts.totals, LOADING)
    places = (frame.rpartition(" in ") for frame in facts.trial.stacks.get(whose, ()))
    own = [(line, function) for line, _, function in places if line in facts.trial.code]
    for (line, _), (_, caller) in pairwise(own):
        if count_of(each for each in seen if each.sample.function == caller) <= _OFTEN * count_of(seen):
            return line
    return own[-1][0] if own else None


def _cpu_of(trial: Trial, name: str | None = None) -> float:
    """In cores, by default of all its processes. A job that has ended is judged as it last was with its workers."""
    rows = trial.processes
    if name and not any(row.get("name") == name for row in rows):
        rows = trial.last_with_workers
    return sum(float(row.get("cpu") or 0) for row in rows if name in (None, row.get("name")))


def _in_a_step(facts: Evidence) -> Iterator[Claim]:
    """A step that computes may be compiling or evaluating. One that waits for other ranks may spin as it does."""
    trial, since = facts.trial, facts.trial.stepping_since
    if since is None or any((each.trial.last_call or 0) > since for each in facts.job.other_loaders(facts.entry)):
        return
    line, waited_s = _line_in(trial, CONSUMER), facts.now - since
    is_collective = any(frame.startswith(_COLLECTIVES) for frame in trial.stacks.get(CONSUMER, ()))
    stuck_ranks = [each.trial.rank for each in facts.ranks.entries if each.trial.waiting_since is not None]
    is_idle = _cpu_of(trial) < _COMPUTES
    is_resting = trial.position and trial.position.ended and not is_collective
    least_s = _LEAST_AFTER_AN_EPOCH_S if is_resting else _LEAST_HUNG_STEP_S
    if waited_s < max(least_s, _TIMES_THE_LONGEST * facts.totals.step_times.high / 1e9):
        return
    evidence = (
        f"The job has asked for no batch for {seconds(waited_s)}, so the loader is not at fault{where_stuck(trial)}."
    )
    if not facts.job.world(facts.entry).is_whole:
        evidence = f"No batch was asked for in {seconds(waited_s)}{where_stuck(trial)}. An unseen rank may lack data."
    if stuck_ranks:
        evidence = f"This rank's step has lasted {seconds(waited_s)}, while rank {stuck_ranks[0]} waits for a batch."
        yield Claim(f"rank {stuck_ranks[0]}", evidence, "Look at that rank's own findings.", line=line)
    elif is_collective:
        advice = "It waits for other ranks. See that all of them make the same calls, in the same order."
        yield Claim(CONSUMER, evidence, advice, line=line)
    elif is_idle:
        yield Claim(CONSUMER, evidence, "Find what that call waits for, and give it a timeout.", line=line)


def _line_in(trial: Trial, whose: str) -> str | None:
    lines = (frame.rpartition(" in ")[0] for frame in trial.stacks.get(whose, ()))
    return next((line for line in lines if line in trial.code), None)


def where_stuck(trial: Trial) -> str:
    """The consumer only waits for its workers, so it is named only where there are none."""
    stacks = {name: stack for name, stack in trial.stacks.items() if name != CONSUMER} or trial.stacks
    named = sorted(stacks.items())[:_NAMED_STACKS]
    return "".join(f"; {name} is at {', called from '.join(stack[:2])}" for name, stack in named)


CAUSE = Cause("stalled", Harm.STOPS_IT, rule, needs=(), confirm=Confirm.NOT_AT_ALL)
