"""Folding a job's time into its account and its course."""

from __future__ import annotations

from msgspec import convert

from dltui.model.bounding import bounded_name
from dltui.model.loader_names import LoaderName
from dltui.protocol import events
from dltui.session.course import Hitch, HitchKind, commonest_stacks
from dltui.session.loop import LoopTotals, PauseTotals
from dltui.session.pace import Reading, Stall, Stretch
from dltui.session.state import Trial

SPIED_LAG_S = 9
"""py-spy tells of its stacks up to so long afterwards."""

_MOST_NAMES = 64
_MOST_LINES = 16
_WORTH_A_LINE_S = 2  # A shorter stall has too few stacks to name a line.
_REPORTS_LAG_S = 1.5  # Workers tell of a batch up to so long after it has been taken.
_LEAST_WAVE_S = 1.5
_NEARLY_ALL = 0.9
_LEAST_AMOUNT = 1e-9


def _check(*amounts: float) -> None:
    if not all(0 <= amount < 2**63 for amount in amounts):
        raise ValueError("an amount is out of range")


def _check_loop(event: events.Loop) -> None:
    """A log may come from anywhere, and a half-applied event would leave the state unsound."""
    _check(event["ns"], event["wait_ns"], event["calls"], event["samples"], abs(event["since"]))
    _check(event.get("ranks_ns", 0), *event.get("openings", []), *event.get("spans", {}).values())
    for pause in (*event.get("pauses", []), *filter(None, [event.get("unfinished")])):
        _check(pause["ns"], pause.get("count", 1) - 1, abs(pause["since"]), abs(pause["until"]))


def _add_pause(pauses: dict[str, PauseTotals], pause: events.Pause) -> None:
    totals = pauses.setdefault(bounded_name(pauses, pause["name"], _MOST_NAMES), PauseTotals())
    seconds = pause["ns"] / 1e9
    totals.seconds += seconds
    totals.count += int(pause.get("count", 1))
    totals.is_for_ranks = bool(pause.get("is_for_ranks"))
    for line in convert(pause["lines"], list[str]):
        if line in totals.lines or len(totals.lines) < _MOST_LINES:
            totals.lines[line] = totals.lines.get(line, 0) + seconds
        seconds = 0  # The first line is the one that was seen most, and it gets all of the time.


def _add_to_account(loop: LoopTotals, event: events.Loop, t: float) -> None:
    seconds = event["ns"] / 1e9
    wait_s = min(event["wait_ns"], event["ns"]) / 1e9
    loop.until = max(loop.until, t)
    loop.seconds += seconds
    loop.wait_s += wait_s
    loop.calls += int(event["calls"])
    loop.samples += int(event["samples"])
    loop.ranks_s += event.get("ranks_ns", 0) / 1e9
    pauses = event.get("pauses", [])
    in_spans = [(pause["span"], -pause["ns"]) for pause in pauses if "span" in pause]
    for name, ns in (*event.get("spans", {}).items(), *in_spans):
        name = bounded_name(loop.spans, name, _MOST_NAMES)
        loop.spans[name] = loop.spans.get(name, 0) + ns / 1e9
    for pause in pauses:
        _add_pause(loop.pauses, pause)
    loop.unfinished = {}
    if "unfinished" in event:
        _add_pause(loop.unfinished, event["unfinished"])
    if event["warmup"]:
        loop.warmup_steps_s += seconds - wait_s - sum(pause["ns"] for pause in pauses) / 1e9
        loop.warmup_calls += int(event["calls"])


def _add_hitches(trial: Trial, event: events.Loop, t: float) -> None:
    course = trial.course
    evaluates = LoaderName.parse(trial.loader).evaluates
    for pause in event.get("pauses", []):
        line = next(map(str, pause["lines"]), None)
        hitch = Hitch(float(pause["since"]), float(pause["until"]), pause["ns"] / 1e9, course.steps, line)
        kind: HitchKind = "ranks" if pause.get("is_for_ranks") else "pause"
        is_at_an_end = evaluates or bool(pause.get("is_at_an_end"))
        course.add_hitch(str(pause["name"]), kind, hitch, count=int(pause.get("count", 1)), is_at_an_end=is_at_an_end)
    for ns in event.get("openings", []):
        hitch = Hitch(float(event["since"]), t, ns / 1e9, course.steps, trial.sites.get("iterated"))
        course.add_hitch("epoch start", "epoch start", hitch, is_at_an_end=True)


def apply_loop(trial: Trial, event: events.Loop, t: float) -> None:
    _check_loop(event)
    since, course = float(event["since"]), trial.course
    trial.loop = trial.loop or LoopTotals(since, t)
    _add_to_account(trial.loop, event, t)
    _add_hitches(trial, event, t)
    course.steps += event["calls"]
    if event["warmup"]:
        return
    opening_s = sum(event.get("openings", [])) / 1e9
    apart_s = opening_s + sum(pause["ns"] for pause in event.get("pauses", [])) / 1e9
    busy_s = course.unread_s + max(event["ns"], event["wait_ns"]) / 1e9 - apart_s
    course.unread_s = 0 if event["calls"] else busy_s
    if event["calls"]:
        seconds = max(busy_s, t - since - apart_s)
        wait_s = event["wait_ns"] / 1e9 - opening_s
        _take(trial, Reading(since, t, seconds, busy_s, wait_s, event["calls"], event["samples"]))


def apply_calls(trial: Trial, event: events.Calls, t: float, calls: int, samples: int) -> None:
    """For a session without `loop` events. Its steps may hold pauses and validation, so only its waits are read."""
    if trial.loop is None and calls:
        wait_s = event["wait_ns"] / 1e9
        trial.course.steps += calls
        since, seconds = float(event["since"]), event["ns"] / 1e9
        _take(trial, Reading(since, t, seconds, busy_s=wait_s, wait_s=wait_s, calls=calls, samples=samples))


def apply_batches(trial: Trial, since: float, t: float, count: int) -> None:
    """For a job without a probe. Only its stacks tell how much of that time it waited."""
    trial.course.steps += count
    _take(trial, Reading(since, t, seconds=t - since, busy_s=t - since, wait_s=0, calls=count, samples=0))


def _is_part_of_a_wave(trial: Trial, reading: Reading) -> bool:
    """Workers that cannot keep up deliver a batch each at about the same time. Only whole waves show the pace."""
    workers = trial.knobs.get("workers")
    if not isinstance(workers, int) or reading.calls >= workers or not trial.is_probed:
        return False
    latest = next((each for each in reversed(trial.recent_periods) if each.count("fetch.batches")), None)
    batch_s = latest.count("fetch.wall") / latest.count("fetch.batches") / 1e9 if latest else 0
    step_s = (reading.busy_s - reading.wait_s) / reading.calls
    return batch_s >= max(_LEAST_WAVE_S, _NEARLY_ALL * workers * step_s)


def _take(trial: Trial, reading: Reading) -> None:
    """The figures of held readings are kept apart, so that a new phase can begin with them."""
    _check(*map(abs, reading))
    if min(reading.seconds, reading.calls) < _LEAST_AMOUNT:
        return
    course = trial.course
    if course.since is None:
        course.since = reading.since
    if course.gathered:
        reading = course.gathered.with_later(reading)
    course.gathered = reading if _is_part_of_a_wave(trial, reading) else None
    if course.gathered:
        return
    held_since = course.pace.held_since
    ended = course.pace.take(reading)
    if isinstance(ended, Stall) and trial.is_probed:  # From outside, a stall may be a checkpoint.
        _add_stall(trial, ended)
    if isinstance(ended, Stretch):
        if len(trial.before_splits) < 2 or trial.period_starts[-1] < course.pace.usual.since:
            trial.split_period(reading.since)  # The latest figures are partly the old phase's.
        course.add_phase(ended, trial.end_phase())
    elif course.pace.held_since != held_since:
        trial.rejoin_period()
        if course.pace.held:
            trial.split_period(reading.since)
    elif len(trial.before_splits) == 1 and _is_past_the_change(trial, reading):
        trial.split_period(reading.since)  # What lies between the two splits belongs to neither phase.


def _is_past_the_change(trial: Trial, reading: Reading) -> bool:
    """Whether the workers have told of all batches from before the first held reading's end."""
    held, lag_s = trial.course.pace.held, _REPORTS_LAG_S if trial.is_probed else SPIED_LAG_S
    return bool(held) and reading.since >= held[0].until + lag_s


def _add_stall(trial: Trial, stall: Stall) -> None:
    hitch = Hitch(stall.since, stall.until, stall.lost_s, trial.course.steps)
    if stall.lost_s >= _WORTH_A_LINE_S:
        hitch.stacks = commonest_stacks(trial.stacks_since_split)
    kind: HitchKind = "wait" if stall.is_a_wait else "step"
    trial.course.add_hitch(f"<{kind}>", kind, hitch)  # The brackets keep it apart from a span of that name.
