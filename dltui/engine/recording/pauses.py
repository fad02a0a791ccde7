"""Telling a job's pauses from its steps. Their timing finds them, and their stacks name them."""

from __future__ import annotations

import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dltui.model.histogram import Histogram
from dltui.model.stack_samples import StepLook
from dltui.protocol import events, records
from dltui.protocol.counters import Counts

OTHER_RANKS = "other ranks"

_LEAST_PAUSE_NS = 200_000_000
_LEAST_STEPS = 3
_STEPS_REMEMBERED = 256
# Steps this short, up to this share of the time, only lie between batches that are taken together.
_NO_STEP = 0.1
_HARDLY_A_STEP_NS = 5_000_000
# Code is the usual steps' if it has this share of their looks.
_USUAL_IN_A_FUNCTION = 0.1
_USUAL_AT_A_SPOT = 0.03
_LOOKS_REMEMBERED_NS = 600 * 10**9
_MOST_NAMES = 500
_MOST_LINES = 4

Looks = list[tuple[StepLook, int]]
"""Samples of the training thread's stack, each with the nanoseconds that it stands for."""


def _looks(packed: Mapping[str, int]) -> Looks:
    return [(StepLook.of_key(key), ns) for key, ns in packed.items()]


def _time_of(looks: Iterable[tuple[StepLook, int]]) -> int:
    return sum(ns for _, ns in looks)


class _UsualSteps:
    """How long one loader's steps take, and which spans, functions and lines they run."""

    def __init__(self) -> None:
        self._older, self._newer = Histogram(), Histogram()
        self._seen = Counter[str]()
        self._seen_ns = self.total_ns = 0

    def add_times(self, steps: Histogram) -> None:
        if self._newer.count >= _STEPS_REMEMBERED:
            self._older, self._newer = self._newer, Histogram()
        self._newer.merge(steps)
        self.total_ns += steps.total

    @property
    def length_ns(self) -> float | None:
        """The median length of the latest steps. None until there have been a few."""
        steps = Histogram()
        steps.merge(self._older)
        steps.merge(self._newer)
        if steps.count < _LEAST_STEPS:
            return None
        rising = steps.strata(min(steps.count, _STEPS_REMEMBERED))
        left_out = _NO_STEP * sum(rising)
        while len(rising) > 1 and rising[0] < min(left_out, _HARDLY_A_STEP_NS):
            left_out -= rising.pop(0)
        return rising[(len(rising) - 1) // 2]

    def add_looks(self, looks: Looks) -> None:
        for look, ns in looks:
            if look.line:
                self._seen_ns += ns
                self._seen.update(dict.fromkeys((look.span, *look.functions, _spot(look)), ns))
        if self._seen_ns > _LOOKS_REMEMBERED_NS or len(self._seen) > _MOST_NAMES:
            self._seen_ns //= 2
            self._seen = Counter({name: ns // 2 for name, ns in self._seen.most_common(_MOST_NAMES // 2)})

    @property
    def are_known(self) -> bool:
        return self._seen_ns > 0

    def often_run(self, code: str, least_share: float) -> bool:
        """`code` is the name of a span or a function, or a spot."""
        return self._seen[code] > least_share * self._seen_ns


def _spot(look: StepLook) -> str:
    """Under a framework, one line of the user's runs the whole loop, so the calls tell its parts apart."""
    return " ".join((look.line, *look.calls))


def _call_in_short(look: StepLook) -> str:
    """The function by which the last library was entered. Python's own modules count only if there is no other."""
    packages = [call.partition(".")[0] for call in look.calls]
    package = next((each for each in reversed(packages) if each not in sys.stdlib_module_names), packages[0])
    function = look.calls[packages.index(package)].rpartition(".")[2]
    if function.startswith(("__", "<")):  # Python made this call, so the user would find no such name in the script.
        return f"{package.lstrip('_')} at {look.line}" if look.line else package.lstrip("_")
    return f"{package.lstrip('_')}.{function}()"


class _Paused(NamedTuple):
    thread: int
    since: int
    until: int
    ns: int


class _Window(NamedTuple):
    """The span of one record of calls. `ns` leaves out the time between epochs."""

    since: int
    until: int
    ns: int


@dataclass
class ProcessLoop:
    """What the loaders of one process share. A pause after one's call may lie within another's step."""

    steps: dict[str, _UsualSteps] = field(default_factory=dict)
    pauses: deque[_Paused] = field(default_factory=lambda: deque(maxlen=64))
    """The latest."""

    def usually_runs(self, code: str) -> bool:
        return any(each.often_run(code, _USUAL_IN_A_FUNCTION) for each in self.steps.values())

    def name_of(self, look: StepLook) -> str:
        """A pause is named by where it leaves the code of the usual steps."""
        if look.is_for_ranks:
            return OTHER_RANKS
        if look.span and not (look.has_calls_in_span or self.usually_runs(look.span)):
            return look.span
        own = [name for name in look.functions if not (name.startswith("<") or self.usually_runs(name))]
        if own:
            if any(each.are_known for each in self.steps.values()):
                return f"{own[0]}()"
            return f"{own[-1]}()"  # The outer functions may be the loop's own, which has not been seen yet.
        if look.calls:
            return _call_in_short(look)
        return look.line or "a pause"


class PauseFinder:
    """Turns one loader's `loop` records into events, with the pauses among its long steps found and named."""

    def __init__(self, process: ProcessLoop, loader: str, seconds: Callable[[int], float]) -> None:
        self._process, self._seconds = process, seconds
        self._usual = process.steps.setdefault(loader, _UsualSteps())
        self._thread = self._last_unusual_end = 0
        self._windows: list[_Window] = []

    def note_calls(self, record: records.Calls) -> None:
        self._usual.add_times(Histogram.unpack(record["steps"]))
        if not record["warmup"]:
            self._windows.append(_Window(record["since"], record["until"], record["ns"]))

    def take_counts(self) -> Counts:
        """How much of the time of the latest calls was pauses. The time between two epochs is no part of theirs."""
        windows, self._windows = self._windows, []
        paused_ns = pauses = 0
        of_thread = [each for each in self._process.pauses if each.thread == self._thread]
        for since, until, ns in windows:
            inside = [each.ns for each in of_thread if since <= each.since and each.until <= until]
            if inside and (own := sum(inside) - (until - since - ns)) > 0:
                paused_ns += own
                pauses += len(inside)
        return {"step.paused": paused_ns, "step.pauses": pauses} if pauses else {}

    def _lost_in(self, step: records.LongStep) -> float:
        """Its time beyond a usual step, if that is far more. Otherwise 0."""
        length = step["until"] - step["since"]
        if step["is_between_epochs"]:
            return length
        usual = self._usual.length_ns
        if usual is None or length - usual < max(_LEAST_PAUSE_NS, usual / 2):
            return 0
        if usual < _HARDLY_A_STEP_NS and self._usual.total_ns < _NO_STEP * length:  # This may be the first real one.
            return 0
        return length - usual

    def _pause(self, step: records.LongStep, lost_ns: float) -> events.Pause | None:
        """None if the step has only taken longer over what it always does."""
        looks = [(look, ns) for look, ns in _looks(step["looks"]) if look.line or look.calls or look.is_for_ranks]
        is_at_an_end = step["is_between_epochs"] or step["is_last"]
        if not step["is_between_epochs"]:
            unusual = [(look, ns) for look, ns in looks if self._is_unusual(look)]
            lost_share = lost_ns / (step["until"] - step["since"])
            if _time_of(unusual) < lost_share * _time_of(looks) / 2:
                return None
            looks = unusual
        by_name = Counter[str]()
        for look, ns in looks:
            by_name[self._process.name_of(look)] += ns
        name = max(by_name, key=by_name.__getitem__, default="a pause")
        named = [(ns, look) for look, ns in looks if self._process.name_of(look) == name]
        longest_first = [look for _, look in sorted(named, reverse=True)]
        pause: events.Pause = {
            "name": name,
            "lines": list(dict.fromkeys(look.line for look in longest_first if look.line))[:_MOST_LINES],
            "since": self._seconds(step["since"]),
            "until": self._seconds(step["until"]),
            "ns": round(lost_ns),
        }
        if longest_first and longest_first[0].span and not longest_first[0].has_calls_in_span:
            pause["span"] = longest_first[0].span
        if name == OTHER_RANKS:
            pause["is_for_ranks"] = True
        if is_at_an_end:
            pause["is_at_an_end"] = True
        return pause

    def _is_rare(self, step: records.LongStep) -> bool:
        """What happens in every step or every other one is a part of the steps, even if it is new."""
        return step["is_between_epochs"] or step["since"] - self._last_unusual_end >= 1.5 * (self._usual.length_ns or 0)

    def _is_unusual(self, look: StepLook) -> bool:
        if look.is_for_ranks:
            return True
        if look.is_in_model:  # An evaluation without a loader runs the model too.
            return not all(map(self._process.usually_runs, look.functions))
        return not (look.is_training or self._usual.often_run(_spot(look), _USUAL_AT_A_SPOT))

    def _take_long_steps(self, steps: Iterable[records.LongStep]) -> tuple[list[events.Pause], Looks]:
        """Returns the pauses among them, and the looks of those that were only steps."""
        pauses: list[events.Pause] = []
        looks: Looks = []
        for step in steps:
            lost_ns = self._lost_in(step)
            pause = self._pause(step, lost_ns) if lost_ns else None
            if pause and self._is_rare(step):
                pauses.append(pause)
                self._process.pauses.append(_Paused(self._thread, step["since"], step["until"], pause["ns"]))
            else:
                looks += _looks(step["looks"])
            if pause:
                self._last_unusual_end = step["until"]
            elif not lost_ns:
                self._usual.add_looks(_looks(step["looks"]))
        return pauses, looks

    def event(self, record: records.Loop) -> events.Loop:
        self._thread = record["thread"]
        looks = _looks(record["looks"])
        self._usual.add_looks(looks)
        pauses, looks_in_long_steps = self._take_long_steps(record["long"])
        event: events.Loop = {
            "type": "loop",
            "warmup": record["warmup"],
            "since": self._seconds(record["since"]),
            "ns": record["ns"],
            "wait_ns": record["wait_ns"],
            "calls": record["calls"],
            "samples": record["samples"],
        }
        self._add_parts(event, record, looks + looks_in_long_steps)
        if pauses:
            event["pauses"] = pauses
        step_so_far = record["unfinished"]
        if step_so_far and (lost_ns := self._lost_in(step_so_far)) and (pause := self._pause(step_so_far, lost_ns)):
            event["unfinished"] = pause
        return event

    def _add_parts(self, event: events.Loop, record: records.Loop, looks: Looks) -> None:
        spans = Counter(record["spans"])
        for look, ns in looks:
            if look.has_calls_in_span:
                spans[look.span] += ns
        if spans:
            event["spans"] = dict(spans)
        if ranks_ns := _time_of((look, ns) for look, ns in looks if look.is_for_ranks and not look.span):
            event["ranks_ns"] = ranks_ns
        if openings := [ns for ns in record["openings"] if ns >= _LEAST_PAUSE_NS]:
            event["openings"] = openings
