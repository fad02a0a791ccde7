"""Many events of one type as one. Amounts are summed, so totals stay exact; of a level, the last reading stays."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from dltui.model.bounding import bounded_name
from dltui.model.histogram import Histogram
from dltui.protocol import events
from dltui.session.log import Line

_MERGED_AT_ONCE = 32
# A merged stretch keeps at most so many of each.
_MOST_SLOW_SAMPLES = 12
_MOST_ORDER_POINTS = 32
_MOST_OUTPUT_LINES = 200
_MOST_OPENINGS = 8
_MOST_PAUSES = 32
_MOST_EPOCH_STARTS = 2000
_MOST_NAMES = 2000


@dataclass
class _Stage:
    calls: int = 0
    wall_ns: int = 0
    cpu_ns: int | None = None
    times: Histogram = field(default_factory=Histogram)


def merged_stages(stages: Iterable[events.PackedStage]) -> list[events.PackedStage]:
    merged: dict[str, _Stage] = {}
    for name, calls, wall_ns, cpu_ns, times in stages:
        name = bounded_name(merged, name, _MOST_NAMES)
        stage = merged.get(name) or merged.setdefault(name, _Stage())
        stage.calls += calls
        stage.wall_ns += wall_ns
        if cpu_ns is not None:
            stage.cpu_ns = (stage.cpu_ns or 0) + cpu_ns
        stage.times.merge(Histogram.unpack(times))
    return [(name, each.calls, each.wall_ns, each.cpu_ns, each.times.pack()) for name, each in merged.items()]


def _histograms(packed: list[events.PackedHistogram]) -> events.PackedHistogram:
    merged = Histogram()
    for each in packed:
        merged.merge(Histogram.unpack(each))
    return merged.pack()


def _amounts(all_amounts: list[dict[str, float]]) -> dict[str, float]:
    merged: dict[str, float] = {}
    for amounts in all_amounts:
        for name, amount in amounts.items():
            name = bounded_name(merged, name, _MOST_NAMES)
            merged[name] = merged.get(name, 0) + amount
    return merged


def _columns(rows: Iterable[list[int]]) -> list[int]:
    return [sum(column) for column in zip(*rows, strict=True)]


def _joined(lists: Iterable[list[Any]]) -> list[Any]:
    return [item for each in lists for item in each]


def _united(mappings: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: value for each in mappings for name, value in each.items()}


def _seconds(amounts: Iterable[float]) -> float:
    return round(sum(amounts), 6)


def _parts(lists: list[list[list[int]]]) -> list[list[int]]:
    parts = _joined(lists)
    return [_columns(parts)] if parts else []


def _slowest(lists: list[list[Any]]) -> list[Any]:
    return heapq.nlargest(_MOST_SLOW_SAMPLES, _joined(lists), key=lambda sample: sample[0])


def _points(lists: list[list[Any]]) -> list[Any]:
    points = _joined(lists)
    return points[:: len(points) // _MOST_ORDER_POINTS + 1]


def _pauses(lists: list[list[Line]]) -> list[Line]:
    """The longest stay as they are, and the others become one for each name."""
    pauses = sorted(_joined(lists), key=lambda pause: ("count" not in pause, pause["ns"]), reverse=True)
    by_name: dict[tuple[str, str | None], list[Line]] = {}
    for pause in pauses[_MOST_PAUSES:]:
        by_name.setdefault((pause["name"], pause.get("span")), []).append({"count": 1, **pause})
    rules: _Rules = {"since": max, "until": max, "ns": sum, "count": sum}
    joined = [_by_fields(alike, rules) for alike in by_name.values()]
    return sorted([*pauses[:_MOST_PAUSES], *joined], key=lambda pause: pause["since"])


def _openings(lists: list[list[int]]) -> list[int]:
    """Beyond so many, their time is shared out evenly among that many."""
    lengths = _joined(lists)
    if len(lengths) <= _MOST_EPOCH_STARTS:
        return lengths
    return [sum(lengths) // _MOST_EPOCH_STARTS] * _MOST_EPOCH_STARTS


def _levels(readings: list[dict[str, float]]) -> dict[str, float]:
    """The peak of the memory is one of a trial's figures."""
    merged = _united(readings)
    if "memory" in merged:
        merged["memory"] = max(each.get("memory", 0) for each in readings)
    return merged


def left_out_line(count: int) -> str:
    return f"({count:,} lines of output left out)"


def _output(outputs: list[Line]) -> Line:
    """The newest lines stay, and one line stands for all before them."""
    lines: list[str] = []
    left_out: dict[int, int] = {}
    for output in outputs:
        left_out |= {len(lines) + index: number for index, number in output.get("left_out", ())}
        lines += output["lines"]
    excess = len(lines) - _MOST_OUTPUT_LINES
    if excess > 0:
        dropped = sum(left_out.get(index, 1) for index in range(excess))
        lines = [left_out_line(dropped), *lines[excess:]]
        left_out = {0: dropped} | {index - excess + 1: number for index, number in left_out.items() if index >= excess}
    merged = {**outputs[-1], "lines": lines}
    if left_out:
        merged["left_out"] = list(left_out.items())
    return merged


def _records(counts: list[int | None]) -> int | None:
    if None in counts:
        return None
    return sum(filter(None, counts))


def _mean(values: Iterable[float], weights: list[float]) -> float:
    total = sum(value * weight for value, weight in zip(values, weights, strict=True))
    if not sum(weights):
        return 0
    return total / sum(weights)


def _queues(lists: list[list[Line]]) -> list[Line]:
    by_queue: dict[tuple[str, int], list[Line]] = {}
    for reading in _joined(lists):
        by_queue.setdefault((reading["name"], reading["capacity"]), []).append(reading)
    merged = []
    for readings in by_queue.values():
        queue = _by_fields(readings, {"seconds": _seconds, "puts": sum, "put_ns": sum, "gets": sum, "get_ns": sum})
        for name in ("fill", "occupied"):
            queue[name] = _mean((each[name] for each in readings), [each["seconds"] for each in readings])
        merged.append(queue)
    return merged


_Rules = dict[str, Callable[[Any], Any]]
_RULES: dict[str, _Rules] = {
    "calls": {
        "since": min,
        "ns": sum,
        "wait_ns": sum,
        "kept": sum,
        "latency": _histograms,
        "steps": _histograms,
        "parts": _parts,
    },
    "loop": {
        "since": min,
        **dict.fromkeys(("ns", "wait_ns", "calls", "samples", "ranks_ns"), sum),
        "openings": _openings,
        "spans": _amounts,
        "pauses": _pauses,
    },
    "batches": {"count": sum},
    "work": {
        "stages": lambda lists: merged_stages(_joined(lists)),
        "counts": _amounts,
        "lines": _amounts,
        "stacks": _amounts,
        "batch_times": _histograms,
        "sample_times": _histograms,
        "slowest": _slowest,
    },
    "usage": {
        "cpu_s": _seconds,
        "consumer_cpu_s": _seconds,
        "machine_cpu_s": _seconds,
        "stolen_s": _seconds,
        "throttled_s": _seconds,
        "levels": _levels,
    },
    "failures": {"counted": _amounts, "named": _joined},
    "order": {"sums": _columns, "points": _points, "counts": _amounts},
    "epochs": {"whole": _columns, "starts": _columns},
    "queues": {"queues": _queues},
    "setup": {"traits": _united, "sites": _united, "code": _united, "paths": _united},
    "system": {"since": min},
    "output": {},
    "gap": {"since": min, "records": _records},
    "waiting": {},
    "progress": {},
    "position": {},
    "traced": {},
    "loop_lines": {},
    "opening": {},
    "notice": {},
}
"""How the fields of each type are merged. Of a field without a rule, the last value stays."""
_MUST_AGREE = ("trial", "warmup", "labels", "what", "cause")


def _by_fields(lines: list[Line], rules: _Rules) -> Line:
    merged = _united(lines)
    for name in rules.keys() & merged.keys():
        merged[name] = rules[name]([line[name] for line in lines if name in line])
    return merged


def _mean_gpus(lines: list[Line]) -> list[Line]:
    means = []
    for gpu in lines[-1]["gpus"]:
        busy, seconds = [], []
        for line in lines:
            for each in line["gpus"]:
                if each["index"] == gpu["index"] and each.get("utilisation") is not None:
                    busy.append(each["utilisation"])
                    seconds.append(line["t"] - line["since"])
        mean = dict(gpu)
        if busy:
            mean["utilisation"] = _mean(busy, seconds)
        means.append(mean)
    return means


def merge(lines: list[Line]) -> Line:
    if len(lines) == 1:
        return lines[0]
    kind = lines[0]["type"]
    if kind == "output":
        return _output(lines)
    if not _RULES[kind]:
        return lines[-1]
    merged = _by_fields(lines, _RULES[kind])
    if kind in ("usage", "batches"):
        # Their length is `t` less `since`, and there may have been pauses between them.
        lengths = [line["t"] - line["since"] for line in lines]
        merged["since"] = round(merged["t"] - sum(lengths), 6)
        if "gpu_busy" in merged:
            merged["gpu_busy"] = _mean((line["gpu_busy"] for line in lines), lengths)
    elif kind == "loop" and "unfinished" not in lines[-1]:
        merged.pop("unfinished", None)
    elif kind == "system":
        merged["gpus"] = _mean_gpus(lines)
    return merged


class HeldEvents:
    """Events that wait for the log. Its size follows the number of trials, and not the time."""

    def __init__(self) -> None:
        self._held: dict[Hashable, list[Line]] = {}
        self._unique = count()
        self._counts = Counter[tuple[str, int]]()

    def add(self, line: Line) -> None:
        if line["type"] == "lanes":  # only the last minute of a timeline is ever shown
            return
        key = self._key(line)
        # Each takes the place of its latest, so a wait that calls have ended still comes before them.
        lines = self._held[key] = self._held.pop(key, [])
        lines.append(line)
        if len(lines) >= _MERGED_AT_ONCE:
            lines[:] = [merge(lines)]

    def _key(self, line: Line) -> Hashable:
        """Events with the same key may be merged."""
        kind, trial = line["type"], line.get("trial", 0)
        self._counts[kind, trial] += 1
        if kind not in _RULES:
            return next(self._unique)
        variant: Hashable = None
        if kind == "opening":
            variant = self._counts[kind, trial] % _MOST_OPENINGS
        elif kind == "notice":
            variant = line["text"]
        elif kind == "batches":
            variant = line["count"] > 0
        elif kind == "waiting":  # each process tells of its own threads
            variant = tuple(line["stacks"])
        elif kind == "usage":
            variant = line["counted"], "gpu_busy" in line
        # Nothing is merged across a `measuring` event of its trial.
        return kind, variant, self._counts["measuring", trial], *map(line.get, _MUST_AGREE)

    def lines(self) -> list[Line]:
        for lines in self._held.values():
            lines[:] = [merge(lines)]
        return [lines[0] for lines in self._held.values()]

    def clear(self) -> None:
        self._held.clear()
