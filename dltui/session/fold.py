"""Folding a log's events into its state. Live view, replay, export and comparison all come through here."""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from dltui.model.errors import UsageError
from dltui.model.histogram import Histogram
from dltui.model.knobs import Knob
from dltui.model.order import OrderSums
from dltui.protocol import events
from dltui.protocol.events import FORMAT
from dltui.protocol.promises import Promise
from dltui.session import losses
from dltui.session.gaps import Gap
from dltui.session.lanes import Lane
from dltui.session.log import Line
from dltui.session.packing import unpack
from dltui.session.series import Series, Trend
from dltui.session.state import (
    ENDED,
    EpochOpening,
    EpochPosition,
    Failure,
    LogLine,
    Machine,
    Node,
    QueueLevel,
    SlowSample,
    Trial,
)
from dltui.session.totals import QueueTotals, StageTotals, Tally, add_into

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
"""What folding raises for an event that is not as the format says."""

_LOG_LINES = 2000
_NAMED_FAILURES = 50
_SLOWEST, _ALIKE_TIMES = 12, 3
_ORDER_POINTS = 1200
_BLOCKS = 240
_LEAST_CHARTED_NS = 0.3e9
_OPENINGS = 8
_MOST_STACKS = 600
_MOST_NAMES = 200  # a span named after each sample must not grow the state


class NewerFormat(UsageError):
    pass


def apply(node: Node, line: Line) -> None:
    """Types that this release does not know are passed over. Values are checked, as a log may come from anywhere."""
    event, t = cast(events.Event, line), float(line["t"])
    if event["type"] != "session" and not node.mode:
        raise ValueError("a log starts with its header")
    match event["type"]:
        case "session":
            _session(node, event)
        case "trial":
            _trial(node, event, t)
        case "output":
            _add_lines(node, t, "output", event["lines"])
        case "notice":
            _notice(node, event, t)
        case "system":
            _system(node, event, t)
        case "activity":
            node.activity = unpack(str, event.get("activity", node.activity))
            node.tuning = unpack(dict[str, Any] | None, event.get("tuning", node.tuning))
        case "reach":
            node.level, node.how_to_see_more = unpack(str, event["level"]), unpack(str, event["more"])
            node.option_to_see_more = unpack(str, event.get("more_by_option", ""))
        case "gap":
            since, records = float(event["since"]), unpack(int | None, event["records"])
            losses.note_recorded_gap(node, Gap(str(event["what"]), str(event["cause"]), since, t, records), since, t)
        case "closed":
            node.job_ended = unpack(bool, event.get("job_ended", False))
            node.what_stays = unpack(str, event.get("what_stays", ""))
            node.refusal = unpack(str | None, event.get("refusal"))
            node.exit_status = unpack(int | None, event.get("exit_status"))
            node.closed, node.activity = True, ""
            losses.end_lost_trials(node)
        case _:
            if line.get("trial", 1) < 1:
                raise IndexError(line["trial"])
            if "trial" in line:
                losses.add_lost_trials(node, line["trial"])
                _apply_to_trial(node, node.trials[line["trial"] - 1], event, t)
    node.t = max(node.t, t)


def _apply_to_trial(node: Node, trial: Trial, event: events.TrialEvent, t: float) -> None:
    trial.note_change()
    match event["type"]:
        case "calls":
            _calls(node, trial, event, t)
        case "batches":
            _batches(node, trial, event, t)
        case "work":
            _work(trial, event)
        case "queues":
            _queues(node, trial, event, t)
        case "lanes":
            _lanes(node, trial, event)
        case "usage":
            _usage(node, trial, event, t)
        case "order":
            _order(trial, event)
        case "epochs":
            add_into(trial.current.epochs, Tally(*event["whole"]))
            add_into(trial.current.epoch_starts, Tally(*event["starts"]))
        case "failures":
            _failures(node, trial, event, t)
        case "progress":
            trial.progress = str(event["text"])
        case "described":
            _described(trial, event)
        case "flow":
            trial.flow = unpack(dict[str, int], event["flow"])
        case "first_sample":
            trial.first_samples_s.append(float(event["seconds"]))
        case "measuring":
            trial.status, trial.measuring_since, trial.progress = "measuring", t, ""
        case "waiting":
            _waiting(trial, event, t)
        case "setup":
            _setup(trial, event)
        case "opening":
            trial.openings = [*trial.openings[1 - _OPENINGS :], unpack(EpochOpening, event)]
        case "position":
            trial.position = unpack(EpochPosition, event)
            trial.waiting_since = None if event["ended"] else trial.waiting_since
        case "hazard":
            trial.sample_faults[str(event["cause"])] = unpack(events.HazardFacts, event["facts"])
        case "end":
            _end(node, trial, event, t)


def _session(node: Node, event: events.Session) -> None:
    if event["format"] > FORMAT:
        raise NewerFormat(f"this session has format {event['format']}, and this dltui reads {FORMAT}; upgrade dltui")
    node.machine = unpack(Machine, event["machine"])
    node.started = unpack(float, event.get("started", 0))
    node.command = unpack(str, event.get("command", ""))
    node.allows_changes = unpack(bool, event.get("allows_changes", False))
    node.attached = unpack(int | None, event.get("attached"))
    node.mode = unpack(str, event["mode"])


def _trial(node: Node, event: events.Trial, t: float) -> None:
    losses.add_lost_trials(node, event.get("id", 0) - 1)
    if node.mode != "run":  # a profile runs one trial at a time
        losses.end_lost_trials(node)
    trial = Trial(
        id=len(node.trials) + 1,
        began=t,
        source=unpack(str, event["source"]),
        portable=unpack(str, event.get("portable", "")),
        kind=unpack(str, event["kind"]),
        rank=unpack(int, event.get("rank", 0)),
        loader=unpack(str, event.get("loader", "train")),
        given=unpack(dict[str, Any], event.get("given", {})),
        promise=unpack(Promise | None, event.get("promise")),
        level=unpack(str, event.get("level", "inside")),
        cores=unpack(float | None, event.get("cores")),
    )
    _declare(trial, event)
    node.trials.append(trial)


def _declare(trial: Trial, event: events.Trial | events.Described) -> None:
    declared = unpack(list[events.PackedKnob], event.get("declared", trial.declared))
    for packed in declared:
        Knob.unpack(packed)
    trial.declared = declared if "declared" in event else trial.declared
    trial.knobs = unpack(dict[str, Any], event.get("knobs", trial.knobs))


def _add_lines(node: Node, t: float, level: str, texts: list[str], **flags: bool) -> None:
    node.log += [LogLine(t, level, line, **flags) for text in texts for line in text.splitlines()]
    del node.log[:-_LOG_LINES]


def _notice(node: Node, event: events.Notice, t: float) -> None:
    level = "error" if event.get("error") else "note"
    is_hint = bool(event.get("is_dashboard_hint"))
    _add_lines(node, t, level, [event["text"]], is_dashboard_hint=is_hint)
    node.notice = LogLine(t, level, event["text"], is_dashboard_hint=is_hint)
    losses.note_notice(node, event["text"], t)


def _system(node: Node, event: events.System, t: float) -> None:
    gpus = [unpack(dict[str, float | str | None], gpu) for gpu in event.get("gpus", ())]
    amounts = {"available": event["available"], "shm_used": event.get("shm_used"), "shm_size": event.get("shm_size")}
    node.system = {name: float(amount) for name, amount in amounts.items() if amount is not None}
    node.system["gpus"] = gpus
    for gpu in gpus:
        if gpu.get("utilisation") is not None:
            node.gpu_series.setdefault(str(gpu["index"]), Series()).add(event["since"], t, gpu["utilisation"])


def _series(node: Node, trial: Trial, name: str) -> Series:
    charts = node.charts.setdefault(trial.loader_key, {})
    return charts.get(name) or charts.setdefault(name, Series())


def _described(trial: Trial, event: events.Described) -> None:
    _declare(trial, event)
    trial.detail = unpack(str, event.get("detail", trial.detail))
    trial.data = unpack(dict[str, list[str]], event.get("data", trial.data))
    trial.epoch_calls = unpack(int | None, event.get("epoch_calls", trial.epoch_calls))
    if event.get("setup_s") is not None:
        trial.setups_s.append(float(event["setup_s"]))
    if "detail" in event and trial.status == "starting":
        trial.status, trial.progress = "warming", ""


def _calls(node: Node, trial: Trial, event: events.Calls, t: float) -> None:
    latency = Histogram.unpack(event["latency"])
    trial.calls_kept += int(event["kept"])
    losses.settle_lost_calls(trial, event["since"], event["warmup"])
    trial.report_s = float(event["ns"]) / 1e9
    if latency.count:
        trial.last_call, trial.waiting_since, trial.stepping_since, trial.stacks = t, None, None, {}
    if event["warmup"]:
        trial.warmup_calls += latency.count
        return
    trial.roll_period()
    totals, ns = trial.current, float(event["ns"])
    samples = sum(int(part[0]) for part in event["parts"])
    totals.latency.merge(latency)
    if "steps" in event:
        totals.step_times.merge(Histogram.unpack(event["steps"]))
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


def _batches(node: Node, trial: Trial, event: events.Batches, t: float) -> None:
    count, seconds = int(event["count"]), t - event["since"]
    losses.settle_lost_calls(trial, event["since"], is_warmup=False)
    trial.last_call = t
    if not count or t > (trial.waiting_since or trial.stepping_since or 0):  # the last ones before a stall come late
        trial.waiting_since, trial.stepping_since, trial.stacks = None, None, {}
    if count:
        _add_amounts(trial.current.counts, {"seen.batches": count, "seen.ns": seconds * 1e9})
        _series(node, trial, "batches").add(event["since"], t, count / seconds)


def _add_block(trial: Trial, samples: float, ns: float) -> None:
    blocks = trial.blocks
    if blocks and blocks[-1][1] < trial.block_ns:
        blocks[-1] = (blocks[-1][0] + samples, blocks[-1][1] + ns)
    else:
        blocks.append((float(samples), float(ns)))
    if len(blocks) >= _BLOCKS:
        trial.blocks = [(a[0] + b[0], a[1] + b[1]) for a, b in zip(blocks[::2], blocks[1::2], strict=True)]
        trial.block_ns = sum(block[1] for block in blocks) / len(trial.blocks)


def _bounded(names: dict[str, Any], name: object, most: int = _MOST_NAMES) -> str:
    return str(name) if name in names or len(names) < most else "other"


def _stage(trial: Trial, name: object) -> StageTotals:
    stages = trial.current.stages
    name = _bounded(stages, name)
    return stages.get(name) or stages.setdefault(name, StageTotals())


def _add_amounts(totals: dict[str, float], amounts: Mapping[Any, float], most: int = _MOST_NAMES) -> None:
    for name, amount in amounts.items():
        name = _bounded(totals, name, most)
        totals[name] = totals.get(name, 0) + amount


def _work(trial: Trial, event: events.Work) -> None:
    if not trial.is_probed:
        trial.roll_period()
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
    _add_amounts(trial.current.stacks, event.get("stacks", {}), _MOST_STACKS)
    if "batch_times" in event:
        trial.current.batch_times.merge(Histogram.unpack(event["batch_times"]))
    if "sample_times" in event:
        trial.current.sample_times.merge(Histogram.unpack(event["sample_times"]))
        _note_slow(trial, [SlowSample(float(ns), index, path and str(path)) for ns, index, path in event["slowest"]])


def _note_slow(trial: Trial, found: list[SlowSample]) -> None:
    by_index = {sample.index: sample for sample in trial.slowest}
    for sample in found:
        if known := by_index.get(sample.index):
            faster, slower = sorted((known, sample), key=lambda each: each.ns)
            is_alike = faster.ns > slower.ns / _ALIKE_TIMES
            sample = replace(slower, visits=known.visits + 1 if is_alike else slower.visits)
        by_index[sample.index] = sample
    trial.slowest = heapq.nlargest(_SLOWEST, by_index.values(), key=lambda sample: sample.ns)


def _setup(trial: Trial, event: events.Setup) -> None:
    traits = unpack(events.LoaderTraits, event["traits"])
    unpack(list[list[str]], [traits.get("stage_order", []), traits.get("changeable", [])])
    trial.traits = {**trial.traits, **traits}
    for name, line in unpack(dict[str, str], event["sites"]).items():
        trial.sites[_bounded(trial.sites, name)] = line
    for line, text in unpack(dict[str, str], event["code"]).items():
        trial.code[_bounded(trial.code, line, _MOST_STACKS)] = text


def _failures(node: Node, trial: Trial, event: events.Failures, t: float) -> None:
    trial.first_failure = trial.first_failure or t
    for name, count in event["counted"].items():
        _stage(trial, name).failures += int(count)
        trial.current.failures += int(count)
    for failure in unpack(list[Failure], event["named"]):
        if failure not in trial.failures and len(trial.failures) < _NAMED_FAILURES:
            trial.failures.append(failure)
            _add_lines(node, t, "error", [f"{failure.stage} failed: {failure}"])


def _order(trial: Trial, event: events.Order) -> None:
    (trial.current.labels if event["labels"] else trial.current.order).merge(OrderSums(*map(int, event["sums"])))
    _add_amounts(trial.current.counts, event["counts"])
    trial.order_points += [(float(position), float(index)) for position, index in event["points"]]
    if len(trial.order_points) > _ORDER_POINTS:
        del trial.order_points[::2]


def _queues(node: Node, trial: Trial, event: events.Queues, t: float) -> None:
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
            totals.puts += queue.get("puts", 0)
            totals.put_ns += queue.get("put_ns", 0)
            totals.gets += queue.get("gets", 0)
            totals.get_ns += queue.get("get_ns", 0)


def _lanes(node: Node, trial: Trial, event: events.Lanes) -> None:
    lanes = node.lanes.setdefault(trial.loader_key, {})
    for name, (first, cells, slow) in event["lanes"].items():
        name = _bounded(lanes, name)
        lanes[name] = lanes.get(name, Lane()).with_cells(unpack(int, first), cells, slow)


def _usage(node: Node, trial: Trial, event: events.Usage, t: float) -> None:
    seconds = t - event["since"]
    if seconds >= 0.1:
        _series(node, trial, "cpu").add(event["since"], t, event["cpu_s"] / seconds)
    if (memory := event.get("memory")) is not None:
        _series(node, trial, "memory").add(event["since"], t, memory)
    if "processes" in event:
        trial.processes = unpack(list[dict[str, float | str | None]], event["processes"])
        if len(trial.processes) > 1:
            trial.last_with_workers = trial.processes
    if event["counted"]:
        usage = trial.current.usage
        usage.seconds += seconds
        usage.cpu_s += event["cpu_s"]
        usage.consumer_cpu_s += event["consumer_cpu_s"]
        usage.machine_cpu_s += event["machine_cpu_s"]
        usage.throttled_s += event["throttled_s"]
        usage.stolen_s += event.get("stolen_s", 0)
        if "gpu_busy" in event:
            usage.gpu_seconds += seconds
            usage.gpu_busy_s += event["gpu_busy"] * seconds
    if trial.measuring_since is not None:
        for name, level in unpack(dict[str, float], event["levels"]).items():
            trial.trends.setdefault(_bounded(trial.trends, name), Trend()).add(t, level)
        if "memory" in event["levels"]:
            trial.memory_peak = max(trial.memory_peak or 0, float(event["levels"]["memory"]))


def _waiting(trial: Trial, event: events.Waiting, t: float) -> None:
    if (since := event.get("since")) is not None:
        trial.waiting_since, trial.last_seen_stuck = float(since), t
    if "step_since" in event:
        trial.stepping_since, trial.last_seen_stuck = float(event["step_since"]), t
    trial.stacks.update(unpack(dict[str, list[str]], event["stacks"]))


def _end(node: Node, trial: Trial, event: events.End, t: float) -> None:
    if event["status"] not in ENDED:
        raise ValueError(event["status"])
    trial.error, trial.refused = unpack(str | None, event.get("error")), unpack(bool, event.get("refused", False))
    trial.status, trial.ended, trial.progress = event["status"], t, ""
    trial.needs_download = event.get("code") == "needs_download"
    if trial.error:
        _add_lines(node, t, "error", [event.get("traceback") or ""])
        _add_lines(node, t, "error", [f"Trial {trial.id} failed: {trial.error}"], is_trials_error=True)
