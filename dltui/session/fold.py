"""Folding a log's events into its state. Live view, replay, export and comparison all come through here."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from typing import Any

from dltui.model.errors import UsageError
from dltui.model.events import FORMAT, Event
from dltui.model.histogram import Histogram
from dltui.model.knobs import Knob
from dltui.model.order import OrderSums
from dltui.session.packing import unpack
from dltui.session.series import Series, Trend
from dltui.session.state import ENDED, Failure, LogLine, Machine, Node, QueueLevel, SlowSample, Trial
from dltui.session.totals import QueueTotals, StageTotals, Tally, add_into

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
"""What folding raises for an event that is not as the format says."""

_LOG_LINES = 2000
_NAMED_FAILURES = 50
_SLOWEST = 12
_ORDER_POINTS = 1200
_BLOCKS = 240
_LEAST_CHARTED_NS = 0.3e9
_MOST_NAMES = 200  # a span named after each sample must not grow the state


class NewerFormat(UsageError):
    pass


def apply(node: Node, event: Event) -> None:
    """Types that this release does not know are passed over."""
    kind, t = event["type"], float(event["t"])
    if kind != "session" and not node.mode:
        raise ValueError("a log starts with its header")
    if kind in _OF_A_TRIAL:
        if event["trial"] < 1:
            raise IndexError(event["trial"])
        _OF_A_TRIAL[kind](node, node.trials[event["trial"] - 1], event, t)
    elif kind in _OF_THE_NODE:
        _OF_THE_NODE[kind](node, event, t)
    node.t = max(node.t, t)


def _update(target: Any, event: Event, *names: str) -> None:
    """Set the fields that the event holds, checked against their types."""
    given = {name: event[name] for name in names if name in event}
    checked = unpack(type(target), {"id": 0, "began": 0, **given})
    for name in given:
        setattr(target, name, getattr(checked, name))


def _session(node: Node, event: Event, t: float) -> None:
    if event["format"] > FORMAT:
        raise NewerFormat(f"this session has format {event['format']}, and this dltui reads {FORMAT}; upgrade dltui")
    node.machine = unpack(Machine, event["machine"])
    _update(node, event, "started", "mode", "command", "allows_changes")


def _trial(node: Node, event: Event, t: float) -> None:
    trial = Trial(len(node.trials) + 1, t)
    _update(trial, event, "source", "portable", "kind", "rank", "loader", "given", "cores")
    _describe(trial, event)
    node.trials.append(trial)


def _describe(trial: Trial, event: Event) -> None:
    for packed in event.get("declared", ()):
        Knob.unpack(packed)
    _update(trial, event, "declared", "knobs", "detail", "epoch_calls")


def _add_lines(node: Node, t: float, level: str, texts: list[str]) -> None:
    node.log += [LogLine(t, level, line) for text in texts for line in text.splitlines()]
    del node.log[:-_LOG_LINES]


def _notice(node: Node, event: Event, t: float) -> None:
    level = "error" if event.get("error") else "note"
    _add_lines(node, t, level, [event["text"]])
    node.notice = LogLine(t, level, event["text"])


def _system(node: Node, event: Event, t: float) -> None:
    gpus = [unpack(dict[str, float | str | None], gpu) for gpu in event.get("gpus", ())]
    node.system = {name: float(event[name]) for name in ("available", "shm_used", "shm_size") if name in event}
    node.system["gpus"] = gpus
    for gpu in gpus:
        if gpu.get("utilisation") is not None:
            node.gpu_series.setdefault(str(gpu["index"]), Series()).add(event["since"], t, gpu["utilisation"])


def _series(node: Node, trial: Trial, name: str) -> Series:
    lane = node.lanes.setdefault(trial.lane, {})
    return lane.get(name) or lane.setdefault(name, Series())


def _described(node: Node, trial: Trial, event: Event, t: float) -> None:
    _describe(trial, event)
    if event.get("setup_s") is not None:
        trial.setups_s.append(float(event["setup_s"]))
    if "detail" in event and trial.status == "starting":
        trial.status, trial.progress = "warming", ""


def _measuring(node: Node, trial: Trial, event: Event, t: float) -> None:
    trial.status, trial.measuring_since, trial.progress = "measuring", t, ""


def _calls(node: Node, trial: Trial, event: Event, t: float) -> None:
    latency = Histogram.unpack(event["latency"])
    trial.calls_kept += int(event["kept"])
    if latency.count:
        trial.last_call, trial.waiting_since, trial.stacks = t, None, {}
    if event["warmup"]:
        trial.warmup_calls += latency.count
        return
    trial.roll_period()
    totals, ns = trial.current, float(event["ns"])
    samples = sum(int(part[0]) for part in event["parts"])
    totals.latency.merge(latency)
    totals.samples += samples
    totals.ns += ns
    totals.wait_ns += event["wait_ns"]
    for part_samples, part_ns in event["parts"]:
        _add_block(trial, part_samples, part_ns)
    if latency.count and ns > 0:
        p50, p99 = latency.quantiles(0.5, 0.99)
        # A young trial reports so often that one burst of batches would set the chart's scale.
        since, held_samples, held_ns = trial.uncharted or (event["since"], 0, 0)
        samples, ns = samples + int(held_samples), ns + held_ns
        trial.uncharted = () if ns >= _LEAST_CHARTED_NS else (since, samples, ns)
        if not trial.uncharted:
            _series(node, trial, "throughput").add(since, t, samples / ns * 1e9)
        _series(node, trial, "latency").add(event["since"], t, p50, p99, latency.high)


def _add_block(trial: Trial, samples: float, ns: float) -> None:
    blocks = trial.blocks
    if blocks and blocks[-1][1] < trial.block_ns:
        blocks[-1] = (blocks[-1][0] + samples, blocks[-1][1] + ns)
    else:
        blocks.append((float(samples), float(ns)))
    if len(blocks) >= _BLOCKS:
        trial.blocks = [(a[0] + b[0], a[1] + b[1]) for a, b in zip(blocks[::2], blocks[1::2], strict=True)]
        trial.block_ns = sum(block[1] for block in blocks) / len(trial.blocks)


def _bounded(names: dict[str, Any], name: object) -> str:
    return str(name) if name in names or len(names) < _MOST_NAMES else "other"


def _stage(trial: Trial, name: object) -> StageTotals:
    stages = trial.current.stages
    name = _bounded(stages, name)
    return stages.get(name) or stages.setdefault(name, StageTotals())


def _add_amounts(totals: dict[str, float], amounts: dict[str, float]) -> None:
    for name, amount in amounts.items():
        name = _bounded(totals, name)
        totals[name] = totals.get(name, 0) + amount


def _work(node: Node, trial: Trial, event: Event, t: float) -> None:
    for name, calls, wall_ns, cpu_ns, times in event["stages"]:
        stage = _stage(trial, name)
        stage.calls += calls
        stage.wall_ns += wall_ns
        if cpu_ns is not None:
            stage.cpu_ns += cpu_ns
            stage.cpu_slices += 1
        stage.times.merge(Histogram.unpack(times))
    _add_amounts(trial.current.counts, event.get("counts", {}))
    _add_amounts(trial.current.lines, event.get("lines", {}))
    if "sample_times" in event:
        trial.current.sample_times.merge(Histogram.unpack(event["sample_times"]))
        found = [SlowSample(float(ns), index, path and str(path)) for ns, index, path in event["slowest"]]
        by_index = {sample.index: sample for sample in sorted(trial.slowest + found, key=lambda sample: sample.ns)}
        trial.slowest = heapq.nlargest(_SLOWEST, by_index.values(), key=lambda sample: sample.ns)


def _failures(node: Node, trial: Trial, event: Event, t: float) -> None:
    for name, count in event["counted"].items():
        _stage(trial, name).failures += int(count)
        trial.current.failures += int(count)
    for failure in unpack(list[Failure], event["named"]):
        if failure not in trial.failures and len(trial.failures) < _NAMED_FAILURES:
            trial.failures.append(failure)
            _add_lines(node, t, "error", [f"{failure.stage} failed: {failure}"])


def _order(node: Node, trial: Trial, event: Event, t: float) -> None:
    (trial.current.labels if event["labels"] else trial.current.order).merge(OrderSums(*map(int, event["sums"])))
    _add_amounts(trial.current.counts, event["counts"])
    trial.order_points += [(float(position), float(index)) for position, index in event["points"]]
    if len(trial.order_points) > _ORDER_POINTS:
        del trial.order_points[::2]


def _epochs(node: Node, trial: Trial, event: Event, t: float) -> None:
    add_into(trial.current.epochs, Tally(*event["whole"]))
    add_into(trial.current.epoch_starts, Tally(*event["starts"]))


def _queues(node: Node, trial: Trial, event: Event, t: float) -> None:
    for queue in event["queues"]:
        name, seconds = _bounded(trial.levels, queue["name"]), float(queue["seconds"])
        capacity, fill = float(queue["capacity"]), float(queue["fill"])
        trial.levels[name] = QueueLevel(capacity, fill, bool(queue.get("feeds_consumer")))
        if capacity > 0:
            _series(node, trial, f"queue/{name}").add(t - seconds, t, fill / capacity)
        if not event["warmup"]:
            totals = trial.current.queues.get(name) or trial.current.queues.setdefault(name, QueueTotals())
            totals.seconds += seconds
            totals.level_s += fill * seconds
            totals.capacity_s += capacity * seconds
            totals.occupied_s += queue["occupied"] * seconds
            for flow in ("puts", "put_ns", "gets", "get_ns"):
                setattr(totals, flow, getattr(totals, flow) + queue.get(flow, 0))


def _usage(node: Node, trial: Trial, event: Event, t: float) -> None:
    seconds = t - event["since"]
    if seconds >= 0.1:
        _series(node, trial, "cpu").add(event["since"], t, event["cpu_s"] / seconds)
    if event.get("memory") is not None:
        _series(node, trial, "memory").add(event["since"], t, event["memory"])
    if "processes" in event:
        trial.processes = unpack(list[dict[str, float | str | None]], event["processes"])
    if event["counted"]:
        usage = trial.current.usage
        usage.seconds += seconds
        for name in ("cpu_s", "consumer_cpu_s", "machine_cpu_s", "throttled_s"):
            setattr(usage, name, getattr(usage, name) + event[name])
        usage.stolen_s += event.get("stolen_s", 0)
    if trial.measuring_since is not None:
        for name, level in event["levels"].items():
            trial.trends.setdefault(_bounded(trial.trends, name), Trend()).add(t, level)
        if "memory" in event["levels"]:
            trial.memory_peak = max(trial.memory_peak or 0, float(event["levels"]["memory"]))


def _waiting(node: Node, trial: Trial, event: Event, t: float) -> None:
    if event.get("since") is not None:
        trial.waiting_since = float(event["since"])
    trial.stacks.update(unpack(dict[str, list[str]], event["stacks"]))


def _end(node: Node, trial: Trial, event: Event, t: float) -> None:
    if event["status"] not in ENDED:
        raise ValueError(event["status"])
    _update(trial, event, "status", "error", "refused")
    trial.ended, trial.progress = t, ""
    if trial.error:
        _add_lines(node, t, "error", [event.get("traceback") or "", f"Trial {trial.id} failed: {trial.error}"])


def _closed(node: Node, event: Event, t: float) -> None:
    _update(node, event, "refusal", "exit_status")
    node.closed, node.activity = True, ""


_OF_THE_NODE: dict[str, Callable[[Node, Event, float], object]] = {
    "session": _session,
    "trial": _trial,
    "output": lambda node, event, t: _add_lines(node, t, "output", event["lines"]),
    "notice": _notice,
    "system": _system,
    "activity": lambda node, event, t: _update(node, event, "activity", "tuning"),
    "closed": _closed,
}
_OF_A_TRIAL: dict[str, Callable[[Node, Trial, Event, float], object]] = {
    "progress": lambda node, trial, event, t: setattr(trial, "progress", str(event["text"])),
    "described": _described,
    "flow": lambda node, trial, event, t: _update(trial, event, "flow"),
    "first_sample": lambda node, trial, event, t: trial.first_samples_s.append(float(event["seconds"])),
    "measuring": _measuring,
    "calls": _calls,
    "work": _work,
    "failures": _failures,
    "order": _order,
    "epochs": _epochs,
    "queues": _queues,
    "usage": _usage,
    "waiting": _waiting,
    "hazard": lambda node, trial, event, t: trial.hazards.update({str(event["cause"]): dict(event["facts"])}),
    "end": _end,
}
