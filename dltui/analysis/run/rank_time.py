"""One rank's wall time, split so that nothing is dropped and nothing is counted twice."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from dltui.analysis.copying import COPYING, copying_of
from dltui.analysis.job import Job
from dltui.analysis.measures import fraction
from dltui.model.loader_names import LoaderName
from dltui.protocol.events import DISPATCHED
from dltui.session.loop import LoopTotals, PauseTotals
from dltui.session.reading import Entry
from dltui.session.state import Node, Trial, is_training
from dltui.session.totals import added

Kind = Literal[
    "start_up", "steps", "data", "copy", "validation", "ranks", "pause", "span", "ending", "other", "unknown"
]
DATA = "waiting for data"
OTHER_RANKS = "other ranks"

_A_PEEK = 8  # A loader that gave no more batches than this before the training was a part of the start-up.
_LAG_S = 3  # A running job's last report is up to this old.


@dataclass(frozen=True)
class Part:
    name: str
    kind: Kind
    seconds: float = 0
    share: float = 0
    line: str | None = None
    code: str | None = None
    path: str | None = None
    count: int | None = None
    """How often a pause came."""


@dataclass(frozen=True)
class RankTime:
    rank: int
    since: float
    until: float
    parts: list[Part]
    batches: int
    samples: int
    tokens: float | None
    wait_of_any_rank: float
    """The share in which this rank or another waits for the training's data."""

    @property
    def seconds(self) -> float:
        return self.until - self.since

    def share_of(self, kind: Kind) -> float:
        return sum(part.share for part in self.parts if part.kind == kind)


class _Counted(NamedTuple):
    entry: Entry
    loop: LoopTotals


class _LoaderParts(NamedTuple):
    """The parts to which one loader's time is added."""

    steps: Part
    waits: Part


def _loop_of(trial: Trial, node: Node) -> LoopTotals | None:
    """A trial without `loop` events has its waits from its calls or its stacks, and its pauses are unknown."""
    if trial.loop:
        return trial.loop
    totals = trial.totals()
    if totals.wait_share is None:
        return None
    seconds = totals.span_ns / 1e9
    since = max(trial.measuring_since or trial.began, node.since)
    until = trial.last_call or min(since + seconds, node.t)
    own_s = max(seconds - totals.count("step.away") / 1e9, totals.wait_share * seconds)
    calls = totals.calls or round(totals.count("seen.batches"))
    wait_s = totals.wait_share * seconds
    return LoopTotals(since, until, seconds=own_s, wait_s=wait_s, calls=calls, samples=totals.samples)


class _Parts:
    def __init__(self) -> None:
        self._parts: dict[str, Part] = {}

    def add(self, part: Part) -> None:
        """Two parts with one name are added up, and keep the kind and the line of the larger."""
        if known := self._parts.get(part.name):
            smaller, larger = sorted((known, part), key=lambda each: each.seconds)
            count = (known.count or 0) + (part.count or 0)
            part = replace(larger, seconds=larger.seconds + smaller.seconds, count=count or None)
        self._parts[part.name] = part

    def add_pause(self, name: str, pause: PauseTotals, trial: Trial, *, is_a_span: bool) -> None:
        if pause.is_for_ranks:
            self.add(Part(OTHER_RANKS, "ranks", pause.seconds))
            return
        line = pause.line
        code, path = trial.code.get(line or ""), trial.paths.get(line or "")
        kind: Kind = "span" if is_a_span else "pause"
        self.add(Part(name, kind, pause.seconds, line=line, code=code, path=path, count=pause.count))

    @property
    def seconds(self) -> float:
        return sum(max(0.0, part.seconds) for part in self._parts.values())

    def with_shares(self) -> list[Part]:
        return [replace(part, share=part.seconds / self.seconds) for part in self._parts.values() if part.seconds > 0]


def _steps_part(trial: Trial, seconds: float = 0) -> Part:
    """A trial without `loop` events has its pauses among its steps."""
    return Part("steps" if trial.loop else "steps and pauses", "steps", seconds)


def _parts_for(entry: Entry, main: Entry) -> _LoaderParts:
    trial = entry.trial
    if trial.loader != main.trial.loader:
        if LoaderName.parse(trial.loader).evaluates:
            return _LoaderParts(Part("validation", "validation"), Part("waiting for validation data", "data"))
        own, of_main = trial.totals(), main.trial.totals()
        is_in_the_same_loop = 2 * own.calls >= of_main.calls and own.ns >= 0.7 * of_main.ns
        if not (is_training(trial.loader) or is_in_the_same_loop):
            return _LoaderParts(Part("steps of other loaders", "validation"), Part(DATA, "data"))
    return _LoaderParts(_steps_part(trial), Part(DATA, "data"))


def _copy_part(trial: Trial, loop: LoopTotals) -> list[Part]:
    if not (copying := copying_of(trial, trial.totals())):
        return []
    line = copying.line
    code, path = trial.code.get(line or ""), trial.paths.get(line or "")
    name = COPYING if copying.basis == "measured" else f"{COPYING}, at most"
    return [Part(name, "copy", copying.ns_in(loop.calls) / 1e9, line=line, code=code, path=path)]


def _add_loader(parts: _Parts, entry: Entry, loop: LoopTotals, main: Entry, start_up_s: float) -> None:
    steps, waits = _parts_for(entry, main)
    parts.add(replace(waits, seconds=loop.wait_s))
    for name, pause in (*loop.pauses.items(), *loop.unfinished.items()):
        parts.add_pause(name, pause, entry.trial, is_a_span=name in loop.spans)
    left_s = max(0.0, loop.seconds - loop.wait_s - loop.paused_s - start_up_s)
    named = [Part(name, "span", max(0.0, seconds)) for name, seconds in loop.spans.items()]
    if steps.kind == "steps":
        named.append(Part(OTHER_RANKS, "ranks", loop.ranks_s))
        named += _copy_part(entry.trial, loop)
    scale = min(1.0, fraction(left_s, sum(part.seconds for part in named)))
    for part in named:
        parts.add(replace(part, seconds=part.seconds * scale))
        left_s -= part.seconds * scale
    parts.add(replace(steps, seconds=left_s))


def _warming_up_s(loop: LoopTotals) -> float:
    """What the first steps took beyond the later ones, as for building or compiling the model."""
    later_calls = loop.calls - loop.warmup_calls
    if not later_calls:
        return 0
    step_s = (loop.seconds - loop.wait_s - loop.paused_s - loop.warmup_steps_s) / later_calls
    return max(0.0, loop.warmup_steps_s - (loop.warmup_calls + 1) * 2 * step_s)


def was_cut_short(job: Job) -> bool:
    """Whether the job was ended before its time, as by `--seconds`."""
    return any(each.trial.status == "stopped" for each in job.last_start)


def _move_first_waits_to_start_up(parts: _Parts, counted: Sequence[_Counted], main: Entry) -> None:
    """What a warm-up waited beyond the later calls comes once, and a run that was cut short would overrate it."""
    warm_at = counted[0].entry.trial.measuring_since
    for entry, loop in counted:
        trial = entry.trial
        if warm_at is None or loop.since > warm_at:
            continue
        first_s = min(loop.wait_s, trial.warmup_wait_ns / 1e9)
        usual_s = fraction(loop.wait_s - first_s, max(0, loop.calls - trial.warmup_calls))
        once_s = max(0.0, first_s - trial.warmup_calls * usual_s)
        parts.add(replace(_parts_for(entry, main).waits, seconds=-once_s))
        parts.add(Part("start-up", "start_up", once_s))


def _add_fed_loop(parts: _Parts, seconds: float, wait: float | None) -> None:
    """A thread or a subprocess calls the loader, so its calls do not show the training's time."""
    if wait is None:
        parts.add(Part("steps or waiting for data", "unknown", seconds))
    else:
        parts.add(Part(DATA, "data", wait * seconds))
        parts.add(Part("steps and pauses", "steps", (1 - wait) * seconds))


def _add_the_end(parts: _Parts, entries: Sequence[Entry], last: float) -> None:
    """Adds the time since the last report. A call or a step that hangs has not been reported, so it counts here."""
    node = entries[0].node
    is_over = node.closed or node.job_ended or all(each.trial.is_over for each in entries)
    for trial in (each.trial for each in entries if (each.trial.last_call or 0) >= last - _LAG_S):
        stuck_until = max(last, trial.last_seen_stuck if is_over else node.t)
        if trial.waiting_since is not None:
            parts.add(Part(DATA, "data", stuck_until - last))
        elif trial.stepping_since is not None:
            parts.add(_steps_part(trial, stuck_until - last))
        else:
            continue
        last = stuck_until
    # When dltui leaves a job that it saw from outside, the loop goes on.
    was_only_left = not node.job_ended and not any(each.trial.is_probed for each in entries)
    if (is_over and not was_only_left) or node.t - last > _LAG_S:
        parts.add(Part("after the loop", "ending", node.t - last))


def _counted(job: Job, entries: Sequence[Entry], main: Entry) -> list[_Counted]:
    """The trials whose time is the training thread's own."""
    alike = (each for each in entries if each.trial.is_probed == main.trial.is_probed)
    loops = [_Counted(each, loop) for each in alike if (loop := _loop_of(each.trial, each.node))]
    own = [each for each in loops if each.entry.trial.loader == main.trial.loader]
    if not own or job.feeding(main):
        return own
    began = own[0].loop.since
    others = [each for each in loops if each.entry.trial.loader != main.trial.loader and not job.feeding(each.entry)]
    return own + [each for each in others if each.loop.calls > _A_PEEK or each.loop.until > began + _LAG_S]


def _training_loader(job: Job, entries: Sequence[Entry]) -> Entry:
    """In a part of a session that holds no call of it, the job's main loader may be the validation's."""
    main = job.main_loader(max(reversed(entries), key=lambda each: each.trial.is_probed))
    if not LoaderName.parse(main.trial.loader).evaluates:
        return main
    return next((each for each in reversed(entries) if each.trial.loop and is_training(each.trial.loader)), main)


def _add_unexplained(parts: _Parts, node: Node, seconds: float) -> None:
    """Adds whatever the parts so far leave of that many seconds, unless it is hardly anything."""
    unexplained_s = seconds - parts.seconds
    if unexplained_s <= 0.01 * seconds:
        return
    if any(gap.touches_figures for gap in node.gaps):
        parts.add(Part("not recorded", "unknown", unexplained_s))
    else:
        parts.add(Part("other", "other", unexplained_s))


def _wait_of_any_rank_s(job: Job, main: Entry) -> float:
    if not job.ranks(main).are_in_step:
        return 0
    return job.loss(main).on_host * job.measures(main).totals.seconds


def rank_time(job: Job, entries: Sequence[Entry], offset: float) -> RankTime | None:
    """`entries` are all of that rank's, and `offset` is when its machine's clock started."""
    main = _training_loader(job, entries)
    if not (counted := _counted(job, entries, main)):
        return None
    node, parts = main.node, _Parts()
    first, last = min(each.loop.since for each in counted), max(each.loop.until for each in counted)
    saw_the_start = node.attached is None
    since = node.since if saw_the_start else max(first, node.since)
    parts.add(Part("start-up", "start_up", first - since))
    if feeding := job.feeding(main):
        _add_fed_loop(parts, last - first, feeding.wait)
    else:
        for at, (entry, loop) in enumerate(counted):
            start_up_s = _warming_up_s(loop) if at == 0 and saw_the_start else 0
            parts.add(Part("start-up", "start_up", start_up_s))
            _add_loader(parts, entry, loop, main, start_up_s)
        if saw_the_start and was_cut_short(job):
            _move_first_waits_to_start_up(parts, counted, main)
    _add_unexplained(parts, node, last - since)
    _add_the_end(parts, [each.entry for each in counted], last)
    if not parts.seconds:
        return None
    training = [each for each in counted if each.entry.trial.loader == main.trial.loader]
    samples = sum(each.loop.samples for each in training)
    if main.trial.detail == DISPATCHED:  # The first rank has counted these samples.
        samples = 0
    per_sample = added(*(each.entry.trial.totals() for each in training)).tokens_per_sample
    until = max(last, node.t)
    return RankTime(
        rank=main.trial.rank,
        # A reading that lies across the start of a part is counted whole.
        since=max(0.0, min(since, until - parts.seconds)) + offset,
        until=until + offset,
        parts=parts.with_shares(),
        batches=sum(each.loop.calls for each in training),
        samples=samples,
        tokens=None if per_sample is None else per_sample * samples,
        wait_of_any_rank=_wait_of_any_rank_s(job, main) / parts.seconds,
    )
