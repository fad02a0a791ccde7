"""Comparing a trial's traces across samples, workers and epochs, to find the steps whose results recur."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean, median
from typing import Literal, NamedTuple

from dltui.protocol import events
from dltui.protocol.records import Trace, TracedStep
from dltui.protocol.traces import DecodedImage, LoadingStep, TracedUnit

_MOST_TRACES = 200
_LEAST_TRACES = 3
_LEAST_TO_COUNT = 2  # Amounts need fewer traces than sameness does, and long loops make traces costly.
_LEAST_RECURRENCES = 2
_FEW = 6
_MOST_CLASSES = 8
_NEARLY_ALL = 0.8
_USUAL = 0.3  # A step that fewer of the traces have is no part of the usual sample.
_NEWS = 1.15  # The summary is logged again once there are this many times as many traces.


class _Seen(NamedTuple):
    trace: Trace
    step: TracedStep


class _Repetition(NamedTuple):
    repeats: Literal["always", "few", "each visit", "no", "unknown"]
    distinct: int | None = None


def _population(counts: Counter[int]) -> int:
    """How many different results there are, by Chao's estimate from those that were seen once and twice."""
    times = Counter(counts.values())
    return len(counts) + round(times[1] * (times[1] - 1) / (2 * (times[2] + 1)))


def _repetition(seen: list[_Seen]) -> _Repetition:
    examined = [each for each in seen if each.step["is_examined"]]
    if any(each.step["drew"] for each in examined):
        return _Repetition("no")
    known = [(each.trace["index"], frozenset(sums)) for each in examined if (sums := each.step["results"])]
    if len(known) < max(_LEAST_TRACES, _NEARLY_ALL * len(examined)):
        return _Repetition("unknown")
    by_sample = defaultdict[object, list[frozenset[int]]](list)
    for at, (index, results) in enumerate(known):
        by_sample[(at,) if index is None else index].append(results)
    if len({results for _, results in known}) == 1 and len(by_sample) >= _LEAST_TRACES:
        return _Repetition("always", len(known[0][1]))

    # What is done with a random crop is random. But a file that was chosen at random still gives what it gave before.
    step = examined[-1].step
    follows_draw = any(each.step["follows_draw"] for each in examined)
    counts = Counter(result for visits in by_sample.values() for result in visits[0])
    # So does a function of a few plain values that were drawn, such as a filter for one of three speeds.
    has_few_results = len(counts) <= counts.total() / 2
    if follows_draw and (step["takes_bulk"] or not (step["read"] or has_few_results)):
        return _Repetition("no")
    if not follows_draw and any(len(set(visits)) > 1 for visits in by_sample.values()):
        return _Repetition("no")
    # One result that recurs among many that do not is a stand-in, as for a missing picture.
    recurring = sum(count > 1 for count in counts.values())
    if recurring >= _LEAST_RECURRENCES or (recurring and 1 < len(counts) <= _FEW):
        return _Repetition("few", _population(counts))
    second_visits = sum(len(visits) - len(set(visits)) for visits in by_sample.values())
    if second_visits >= _LEAST_RECURRENCES and not step["is_object"]:
        return _Repetition("each visit", max(each.trace["length"] for each in seen) * step["visits"] or None)
    return _Repetition("unknown")


def _by_chance(steps: list[TracedStep]) -> bool | None:
    return max((step["drew"] or step["follows_draw"] for step in steps if step["is_examined"]), default=None)


def _reopens(seen: list[_Seen]) -> bool:
    files = Counter(file for each in seen for file in each.step["files"])
    return len(seen) >= _LEAST_TRACES and max(files.values(), default=0) >= _NEARLY_ALL * len(seen)


def _usual(amounts: Iterable[float]) -> float:
    """The median, as a stream reads much for one sample and nothing for the next thousand."""
    return round(median(list(amounts) or [0]), 2)


def _step(seen: list[_Seen], traces: int, parent: int | None) -> LoadingStep:
    steps = [each.step for each in seen]
    examined = [each for each in seen if each.step["is_examined"] or parent is None]
    repetition = _repetition(seen)
    tables = [step["table"] for step in steps if step["table"]]
    busy = [(busiest[0], busiest[1] / each.trace["samples"]) for each in seen if (busiest := each.step["busiest"])]
    is_in_most = len(seen) > traces / 2
    return {
        "name": steps[0]["name"],
        "is_line": steps[0]["is_line"],
        "parent": parent,
        "share": round(sum(step["share"] for step in steps) / traces, 4),
        "visits": round(fmean(each.step["visits"] / each.trace["samples"] for each in seen), 4),
        "repeats": repetition.repeats,
        "distinct": repetition.distinct,
        "is_object": any(step["is_object"] for step in steps),
        "takes_bulk": any(step["takes_bulk"] for step in steps),
        "drew": any(step["drew"] for step in steps),
        "by_chance": _by_chance(steps),
        "result_bytes": _usual(each.step["result_bytes"] for each in examined),
        "read": _usual(each.step["read"] / each.trace["samples"] for each in examined if is_in_most),
        "decoded": _usual(each.step["decoded"] / each.trace["samples"] for each in examined if is_in_most),
        "opens": _usual(each.step["opens"] / each.trace["samples"] for each in seen if is_in_most),
        "reopens": is_in_most and _reopens(seen),
        "connections": _usual(each.step["connections"] / each.trace["samples"] for each in seen if is_in_most),
        "listings": _usual(each.step["listings"] / each.trace["samples"] for each in seen if is_in_most),
        "processes": _usual(each.step["processes"] / each.trace["samples"] for each in seen if is_in_most),
        "chunk_bytes": _usual(each.step["chunk_bytes"] / each.trace["samples"] for each in examined if is_in_most),
        "numbers_in_lists": _usual(each.step["numbers_in_lists"] for each in examined),
        "table": tables[-1] if len(tables) > max(1, len(examined) / 2) else None,
        "classes": sorted({name for step in steps for name in step["classes"]})[:_MOST_CLASSES],
        "decodes_image": steps[0]["decodes_image"],
        "busiest": (busy[-1][0], _usual(count for _, count in busy)) if len(busy) > traces / 2 else None,
    }


def _image(traces: list[Trace]) -> DecodedImage | None:
    """The usual size, and the least that any image was shrunk."""
    images = sorted(filter(None, (each["image"] for each in traces)), key=lambda each: each["width"] * each["height"])
    if len(images) <= len(traces) / 2:
        return None
    usual = images[len(images) // 2].copy()
    alike = [each for each in images if each["width"] * each["height"] >= usual["width"] * usual["height"]]
    usual["shrink"] = min(each["shrink"] or 0 for each in alike) or None
    return usual


def _unit(traces: list[Trace]) -> TracedUnit:
    within = defaultdict[int | None, dict[int, list[_Seen]]](lambda: defaultdict(list))
    for trace in traces:
        for step in trace["steps"]:
            within[step["parent"]][step["key"]].append(_Seen(trace, step))
    steps: list[LoadingStep] = []

    def add(parent: int | None, position: int | None) -> None:
        """Adds the usual steps within that one, in the order in which they run."""
        usual = {key: seen for key, seen in within.pop(parent, {}).items() if len(seen) >= _USUAL * len(traces)}
        for key in sorted(usual, key=lambda key: median(each.step["start"] for each in usual[key])):
            steps.append(_step(usual[key], len(traces), position))
            add(key, len(steps) - 1)

    add(None, None)
    indices = [each["index"] for each in traces if each["index"] is not None]
    return {
        "traces": len(traces),
        "second_visits": len(indices) - len(set(indices)),
        "samples": _usual(each["samples"] for each in traces),
        "delivered": _usual(each["delivered"] / each["samples"] for each in traces),
        "image": _image(traces),
        "steps": steps,
    }


class TraceComparer:
    def __init__(self) -> None:
        self._traces = defaultdict[str, list[Trace]](list)
        self._taken, self._told = Counter[str](), Counter[str]()

    def take(self, trace: Trace) -> None:
        traces = self._traces[trace["unit"]]
        traces.append(trace)
        self._taken[trace["unit"]] += 1
        if len(traces) > _MOST_TRACES:  # The first half stays, since a second visit may be an epoch away.
            del traces[_MOST_TRACES // 2]

    def _has_news(self, unit: str) -> bool:
        return self._taken[unit] > min(self._told[unit] * _NEWS, self._told[unit] + _MOST_TRACES / 4)

    def event(self) -> events.Traced | None:
        """A summary of the traces, if enough have come since the last one."""
        units = {name: traces for name, traces in self._traces.items() if len(traces) >= _LEAST_TO_COUNT}
        if not any(map(self._has_news, units)):
            return None
        self._told = self._taken.copy()
        return {"type": "traced", "units": {name: _unit(traces) for name, traces in units.items()}}
