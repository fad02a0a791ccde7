"""Folding a log's events into its state. Live view, replay, export and comparison all come through here."""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from msgspec import ValidationError, convert

from dltui.model.bounding import bounded_name
from dltui.model.errors import UsageError
from dltui.model.histogram import Histogram
from dltui.model.knobs import Knob
from dltui.model.order import OrderSums
from dltui.protocol import events
from dltui.protocol.events import CONSUMER, FORMAT
from dltui.protocol.loop_lines import SeenLoop
from dltui.protocol.promises import Promise
from dltui.protocol.surroundings import Around
from dltui.session import fold_loop, losses
from dltui.session.gaps import Gap
from dltui.session.lanes import Lane
from dltui.session.log import Line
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
from dltui.session.totals import Amount, QueueTotals, StageTotals, Tally, Totals, add_into
from dltui.session.traced import TracedUnit

MALFORMED = (ValidationError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
"""What folding raises for an event that is not as the format says."""

_LOG_LINES = 2000
_NAMED_FAILURES = 50
_SLOWEST = 12
_ALIKE_TIMES = 3
_ORDER_POINTS = 1200
_BLOCKS = 240
_LEAST_CHARTED_NS = 0.3e9
_OPENINGS = 8
_MOST_STACKS = 600
_MOST_NAMES = 200  # a span named after each sample must not grow the state

_Readings = dict[str, Amount | str | None]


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
        case "surroundings":
            node.surroundings = node.surroundings | convert(event["parts"], Around)
        case "activity":
            node.activity = convert(event.get("activity", node.activity), str)
            if "tuning" in event:
                node.tuning = cast(events.TuningResult | None, convert(event["tuning"], dict | None))
        case "loop_lines":
            node.seen_loop = convert(event["loop"], SeenLoop | None)
        case "reach":
            node.level = convert(event["level"], str)
            node.how_to_see_more = convert(event["more"], str)
            node.option_to_see_more = convert(event.get("more_by_option", ""), str)
            node.can_enter = convert(event.get("can_enter", True), bool)
        case "gap":
            since, records = float(event["since"]), convert(event["records"], int | None)
            losses.note_recorded_gap(node, Gap(str(event["what"]), str(event["cause"]), since, t, records), since, t)
        case "closed":
            node.job_ended = convert(event.get("job_ended", False), bool)
            node.what_stays = convert(event.get("what_stays", ""), str)
            node.refusal = convert(event.get("refusal"), str | None)
            node.exit_status = convert(event.get("exit_status"), int | None)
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
        case "loop":
            fold_loop.apply_loop(trial, event, t)
        case "batches":
            _batches(node, trial, event, t)
        case "work":
            _work(trial, event, t)
        case "queues":
            _queues(node, trial, event, t)
        case "lanes":
            _lanes(node, trial, event)
        case "usage":
            _usage(node, trial, event, t)
        case "order":
            _order(node, trial, event)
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
            trial.flow = convert(event["flow"], dict[str, int])
        case "first_sample":
            trial.first_samples_s.append(float(event["seconds"]))
        case "measuring":
            trial.status = "measuring"
            trial.measuring_since = t
            trial.progress = ""
        case "waiting":
            _waiting(trial, event, t)
        case "setup":
            _setup(trial, event)
        case "opening":
            trial.openings = [*trial.openings[1 - _OPENINGS :], convert(event, EpochOpening)]
        case "position":
            trial.position = convert(event, EpochPosition)
            if event["ended"]:
                trial.waiting_since = None
        case "hazard":
            trial.sample_faults[str(event["cause"])] = cast(events.HazardFacts, convert(event["facts"], dict))
        case "traced":
            trial.traced = convert(event["units"], dict[str, TracedUnit])
        case "end":
            _end(node, trial, event, t)


def _session(node: Node, event: events.Session) -> None:
    if event["format"] > FORMAT:
        raise NewerFormat(f"this session has format {event['format']}, and this dltui reads {FORMAT}; upgrade dltui")
    node.machine = convert(event["machine"], Machine)
    node.started = convert(event.get("started", 0), float)
    node.command = convert(event.get("command", ""), str)
    node.allows_changes = convert(event.get("allows_changes", False), bool)
    node.attached = convert(event.get("attached"), int | None)
    node.slurm_job = convert(event.get("slurm_job"), int | None)
    node.mode = convert(event["mode"], str)


def _trial(node: Node, event: events.Trial, t: float) -> None:
    losses.add_lost_trials(node, event.get("id", 0) - 1)
    if node.mode != "run":  # a profile runs one trial at a time
        losses.end_lost_trials(node)
    trial = Trial(
        id=len(node.trials) + 1,
        began=t,
        source=convert(event["source"], str),
        portable=convert(event.get("portable", ""), str),
        kind=convert(event["kind"], str),
        rank=convert(event.get("rank", 0), int),
        pid=convert(event.get("pid"), int | None),
        loader=convert(event.get("loader", "train"), str),
        given=convert(event.get("given", {}), dict[str, Any]),
        promise=convert(event.get("promise"), Promise | None),
        level=convert(event.get("level", "inside"), str),
        cores=convert(event.get("cores"), Amount | None),
    )
    if trial.cores and node.machine.allocated:
        trial.cores = min(trial.cores, node.machine.allocated)
    _declare(trial, event)
    node.trials.append(trial)


def _declare(trial: Trial, event: events.Trial | events.Described) -> None:
    if "declared" in event:
        declared = convert(event["declared"], list[dict[str, Any]])
        for packed in declared:
            Knob.unpack(packed)  # It raises for a knob that the screen could not show.
        trial.declared = cast(list[events.PackedKnob], declared)
    trial.knobs = convert(event.get("knobs", trial.knobs), dict[str, Any])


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
    gpus = cast(list[events.GpuReading], convert(event.get("gpus", []), list[_Readings]))
    amounts = {"available": event["available"], "shm_used": event.get("shm_used"), "shm_size": event.get("shm_size")}
    node.system = {name: float(amount) for name, amount in amounts.items() if amount is not None}
    node.system["gpus"] = gpus
    for gpu in gpus:
        if gpu.get("utilisation") is not None:
            node.gpu_series.setdefault(str(gpu["index"]), Series()).add(event["since"], t, gpu["utilisation"])


def _series(node: Node, trial: Trial, name: str) -> Series:
    charts = node.charts.setdefault(trial.loader_key, {})
    return charts.get(name) or charts.setdefault(name, Series())


def _chart(node: Node, trial: Trial, name: str, start: float, end: float, *values: float) -> None:
    if node.has_charts:
        _series(node, trial, name).add(start, end, *values)


def _described(trial: Trial, event: events.Described) -> None:
    _declare(trial, event)
    trial.detail = convert(event.get("detail", trial.detail), str)
    trial.data = convert(event.get("data", trial.data), dict[str, list[str]])
    trial.epoch_calls = convert(event.get("epoch_calls", trial.epoch_calls), int | None)
    if event.get("setup_s") is not None:
        trial.setups_s.append(float(event["setup_s"]))
    if "detail" in event and trial.status == "starting":
        trial.status, trial.progress = "warming", ""


def _end_stall(trial: Trial) -> None:
    trial.waiting_since = None
    trial.stepping_since = None
    trial.stacks = {}


def _chart_throughput(node: Node, trial: Trial, since: float, t: float, samples: int, ns: float) -> None:
    """A young trial reports so often that one burst of batches would set the scale, so short stretches are joined."""
    if trial.uncharted:
        since, held_samples, held_ns = trial.uncharted
        samples += int(held_samples)
        ns += held_ns
    if ns < _LEAST_CHARTED_NS:
        trial.uncharted = (since, samples, ns)
    else:
        trial.uncharted = ()
        _chart(node, trial, "throughput", since, t, samples / ns * 1e9)


def _chart_steps(node: Node, trial: Trial, since: float, t: float, calls: int) -> None:
    """Each point has the count of calls at its start and at its end."""
    series = _series(node, trial, "step")
    before = series.recent[-1][3] if series.recent else 0
    series.add(since, t, before, before + calls)


def _calls(node: Node, trial: Trial, event: events.Calls, t: float) -> None:
    latency = Histogram.unpack(event["latency"])
    trial.calls_kept += int(event["kept"])
    losses.settle_lost_calls(trial, event["since"], event["warmup"])
    trial.report_s = float(event["ns"]) / 1e9
    if latency.count:
        trial.last_call = t
        _end_stall(trial)
    if latency.count and node.mode == "run" and node.has_charts:
        _chart_steps(node, trial, event["since"], t, latency.count)
    samples = sum(int(part[0]) for part in event["parts"])
    if event["warmup"]:
        trial.warmup_calls += latency.count
        trial.warmup_samples += samples
        trial.warmup_wait_ns += event["wait_ns"]
        return
    if node.mode == "run":
        fold_loop.apply_calls(trial, event, t, latency.count, samples)
    trial.roll_period(event["since"])
    totals, ns = trial.current, float(event["ns"])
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
        _chart_throughput(node, trial, event["since"], t, samples, ns)
        _chart(node, trial, "latency", event["since"], t, p50, p99, latency.high)


def _batches(node: Node, trial: Trial, event: events.Batches, t: float) -> None:
    count, seconds = int(event["count"]), t - event["since"]
    losses.settle_lost_calls(trial, event["since"], is_warmup=False)
    trial.last_call = t
    if not count or t > (trial.waiting_since or trial.stepping_since or 0):  # the last ones before a stall come late
        _end_stall(trial)
    if count:
        fold_loop.apply_batches(trial, event["since"], t, count)
        _add_amounts(trial.current.counts, {"seen.batches": count, "seen.ns": seconds * 1e9})
        _chart(node, trial, "batches", event["since"], t, count / seconds)


def _add_block(trial: Trial, samples: float, ns: float) -> None:
    blocks = trial.blocks
    if blocks and blocks[-1][1] < trial.block_ns:
        blocks[-1] = (blocks[-1][0] + samples, blocks[-1][1] + ns)
    else:
        blocks.append((float(samples), float(ns)))
    if len(blocks) >= _BLOCKS:
        trial.blocks = [(a[0] + b[0], a[1] + b[1]) for a, b in zip(blocks[::2], blocks[1::2], strict=True)]
        trial.block_ns = sum(block[1] for block in blocks) / len(trial.blocks)


def _stage(trial: Trial, name: object) -> StageTotals:
    stages = trial.current.stages
    name = bounded_name(stages, name, _MOST_NAMES)
    return stages.get(name) or stages.setdefault(name, StageTotals())


def _add_amounts(totals: dict[str, float], amounts: Mapping[Any, float], most: int = _MOST_NAMES) -> None:
    for name, amount in amounts.items():
        name = bounded_name(totals, name, most)
        totals[name] = totals.get(name, 0) + amount


def _totals_for_sampled_waits(trial: Trial, t: float) -> Totals:
    """py-spy's stacks come several seconds late, so the first waits after a change of pace belong to no one phase."""
    course = trial.course
    if course.phases and t - course.pace.usual.since < fold_loop.SPIED_LAG_S:
        return trial.past
    return trial.current


def _work(trial: Trial, event: events.Work, t: float) -> None:
    if not trial.is_probed:
        trial.roll_period(t)
    for name, calls, wall_ns, cpu_ns, times in event["stages"]:
        stage = _stage(trial, name)
        stage.calls += calls
        stage.wall_ns += wall_ns
        if cpu_ns is not None:
            stage.cpu_ns += cpu_ns
            stage.cpu_slices += 1
        stage.times.merge(Histogram.unpack(times))
    counts = event.get("counts", {})
    if "spied.stacks" in counts:
        waits = {name: amount for name, amount in counts.items() if name.startswith("spied.")}
        _add_amounts(_totals_for_sampled_waits(trial, t).counts, waits)
        counts = {name: amount for name, amount in counts.items() if name not in waits}
    _add_amounts(trial.current.counts, counts)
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
            sample = slower
            if faster.ns > slower.ns / _ALIKE_TIMES:
                sample = replace(slower, visits=known.visits + 1)
        by_index[sample.index] = sample
    trial.slowest = heapq.nlargest(_SLOWEST, by_index.values(), key=lambda sample: sample.ns)


def _setup(trial: Trial, event: events.Setup) -> None:
    traits = cast(events.LoaderTraits, convert(event["traits"], dict))
    convert([traits.get("stage_order", []), traits.get("changeable", [])], list[list[str]])
    convert([traits.get("loader", ""), traits.get("unexposed", ""), traits.get("instead_of_threads", "")], list[str])
    convert([traits.get("how_to_add_workers", ""), traits.get("how_to_load_ahead", "")], list[str])
    convert([traits.get("without_threads", ""), traits.get("in_larger_pieces", "")], list[str])
    convert(traits.get("stages", {}), dict[str, events.StageFacts])
    convert(traits.get("places_read", []), list[events.ReadPlace])
    convert(traits.get("settings", {}), dict[str, events.Value])
    trial.traits = {**trial.traits, **traits}
    for name, line in convert(event["sites"], dict[str, str]).items():
        trial.sites[bounded_name(trial.sites, name, _MOST_NAMES)] = line
    for line, text in convert(event["code"], dict[str, str]).items():
        trial.code[bounded_name(trial.code, line, _MOST_STACKS)] = text
    for line, path in convert(event.get("paths", {}), dict[str, str]).items():
        trial.paths[bounded_name(trial.paths, line, _MOST_STACKS)] = path


def _failures(node: Node, trial: Trial, event: events.Failures, t: float) -> None:
    trial.first_failure = trial.first_failure or t
    for name, count in event["counted"].items():
        _stage(trial, name).failures += int(count)
        trial.current.failures += int(count)
    for failure in convert(event["named"], list[Failure]):
        if failure not in trial.failures and len(trial.failures) < _NAMED_FAILURES:
            trial.failures.append(failure)
            _add_lines(node, t, "error", [f"{failure.stage} failed: {failure}"])


def _order(node: Node, trial: Trial, event: events.Order) -> None:
    sums = trial.current.labels if event["labels"] else trial.current.order
    sums.merge(OrderSums(*map(int, event["sums"])))
    _add_amounts(trial.current.counts, event["counts"])
    if not node.has_charts:
        return
    trial.order_points += [(float(position), float(index)) for position, index in event["points"]]
    if len(trial.order_points) > _ORDER_POINTS:
        del trial.order_points[::2]


def _queues(node: Node, trial: Trial, event: events.Queues, t: float) -> None:
    for queue in event["queues"]:
        name, seconds = bounded_name(trial.levels, queue["name"], _MOST_NAMES), float(queue["seconds"])
        capacity, fill = float(queue["capacity"]), float(queue["fill"])
        trial.levels[name] = QueueLevel(capacity, fill, bool(queue.get("feeds_consumer")))
        if capacity > 0:
            _chart(node, trial, f"queue/{name}", t - seconds, t, fill / capacity)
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
        if node.has_charts or name == CONSUMER:
            name = bounded_name(lanes, name, _MOST_NAMES)
            lanes[name] = lanes.get(name, Lane()).with_cells(convert(first, int), cells, slow)


def _usage(node: Node, trial: Trial, event: events.Usage, t: float) -> None:
    seconds = t - event["since"]
    if seconds >= 0.1:
        _chart(node, trial, "cpu", event["since"], t, event["cpu_s"] / seconds)
    if (memory := event.get("memory")) is not None:
        _chart(node, trial, "memory", event["since"], t, memory)
    if "processes" in event:
        trial.processes = cast(list[events.ProcessRow], convert(event["processes"], list[_Readings]))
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
        for name, level in convert(event["levels"], dict[str, float]).items():
            trial.trends.setdefault(bounded_name(trial.trends, name, _MOST_NAMES), Trend()).add(t, level)
        if "memory" in event["levels"]:
            trial.memory_peak = max(trial.memory_peak or 0, float(event["levels"]["memory"]))


def _waiting(trial: Trial, event: events.Waiting, t: float) -> None:
    if (since := event.get("since")) is not None:
        trial.waiting_since, trial.last_seen_stuck = float(since), t
    if "step_since" in event:
        trial.stepping_since, trial.last_seen_stuck = float(event["step_since"]), t
    trial.stacks.update(convert(event["stacks"], dict[str, list[str]]))


def _end(node: Node, trial: Trial, event: events.End, t: float) -> None:
    if event["status"] not in ENDED:
        raise ValueError(event["status"])
    trial.error = convert(event.get("error"), str | None)
    trial.refused = convert(event.get("refused", False), bool)
    trial.status = event["status"]
    trial.ended = t
    trial.progress = ""
    if event.get("code") == "needs_download":
        trial.download = convert(event.get("download", trial.error), str | None)
    if trial.error:
        _add_lines(node, t, "error", [event.get("traceback") or ""])
        _add_lines(node, t, "error", [f"Trial {trial.id} failed: {trial.error}"], is_trials_error=True)
