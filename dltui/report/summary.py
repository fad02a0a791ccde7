"""The summary that `--json` writes and `dltui.profile` returns. docs/exports.md defines its fields."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from dltui.analysis.accounting import time_shares
from dltui.analysis.attribution import loading_parts
from dltui.analysis.findings import Finding, findings_of
from dltui.analysis.forecast import Forecasts
from dltui.analysis.intervals import throughput
from dltui.analysis.job import Job
from dltui.analysis.measures import Measures
from dltui.analysis.stages import Stage, stages_of
from dltui.analysis.starvation import state_of
from dltui.protocol.events import FORMAT
from dltui.session.gaps import Gap
from dltui.session.reading import Entry, Session
from dltui.session.state import Trial
from dltui.session.totals import StageTotals, Totals

_MIB = 1 << 20
_HOT_LINES = 8


def _over(amount: float | None, divisor: float | None) -> float | None:
    return amount / divisor if amount is not None and divisor else None


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _latency_ms(totals: Totals) -> dict[str, float | None]:
    latency = totals.latency
    names = ("mean", "p50", "p90", "p99", "max")
    if not latency.count:
        return dict.fromkeys(names)
    values = (latency.total / latency.count, *latency.quantiles(0.5, 0.9, 0.99), latency.high)
    return {name: ns / 1e6 for name, ns in zip(names, values, strict=True)}


def _stage(stage: Stage) -> dict[str, Any]:
    return {
        "name": stage.name,
        "calls": round(stage.totals.calls),
        "failures": stage.totals.failures,
        "mean_ms": _over(stage.mean_ns, 1e6),
        "cpu_ms": _over(stage.cpu_ns, 1e6),
        "share": stage.share,
        "p99_ms": _over(stage.p99_ns, 1e6),
        "busy_threads": stage.busy_threads,
    }


def queue_figures(name: str, trial: Trial, totals: Totals) -> dict[str, Any]:
    level, queue = trial.levels[name], totals.queues[name]
    qps, get_ns = _over(queue.gets or None, queue.seconds), _over(queue.get_ns or None, queue.gets)
    if level.feeds_consumer:
        qps, get_ns = _over(totals.calls, totals.seconds), _over(totals.latency.total, totals.calls)
    return {
        "name": name,
        "capacity": int(level.capacity),
        "mean_fill": queue.mean_fill,
        "occupancy_rate": _over(queue.occupied_s, queue.seconds),
        "qps": qps,
        "put_ms": _over(queue.put_ns or None, queue.puts * 1e6),
        "get_ms": _over(get_ns, 1e6),
    }


def reading_figures(totals: Totals) -> dict[str, float | None]:
    """What the LeRobot reader counts."""
    return {
        "episodes_per_batch": _over(totals.count("episodes"), totals.count("batches")),
        "decoded_per_frame": _over(totals.count("frames_decoded") or None, totals.count("frames_delivered")),
        "bytes_fetched": totals.count("bytes_fetched") or None,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    fields = {name: value for name, value in asdict(finding).items() if name not in ("settings", "trial")}
    return fields | {"predicted_interval": finding.predicted_interval and list(finding.predicted_interval)}


def _loading(facts: Measures) -> list[dict[str, Any]]:
    code = facts.trial.code
    return [
        {
            "name": part.name,
            "stage": part.stage,
            "share": part.share,
            "line": part.line,
            "code": code.get(part.line or ""),
        }
        for part in loading_parts(facts)
    ]


def _sampled_stages(facts: Measures) -> list[dict[str, Any]]:
    """Stacks give shares, and no times."""
    shares = Counter[str]()
    for part in () if facts.trial.is_probed else loading_parts(facts):
        shares[part.stage] += part.share  # type: ignore[assignment]
    unknown = dict.fromkeys(_stage(Stage("", StageTotals(), None, None)))
    return [unknown | {"name": name, "share": share} for name, share in shares.items()]


def trial_summary(entry: Entry, findings: Sequence[Finding], job: Job | None = None) -> dict[str, Any]:
    trial, job = entry.trial, job or Job([entry])
    facts = job.measures(entry)
    totals, estimate = trial.totals(), throughput(trial)
    stacks = sum(totals.lines.values())
    interval = estimate.interval if estimate else None
    return {
        "trial": entry.number,
        "source": trial.source,
        "kind": trial.kind,
        **asdict(trial.reading),
        "knobs": dict(trial.knobs),
        "rank": None if trial.lost_its_start else trial.rank,
        "loader": trial.loader,
        "promise": trial.promise,
        "status": trial.status if trial.is_over else "stopped",
        "error": trial.error,
        "level": trial.level,
        "state": state_of(job, entry),
        "calls": totals.calls if trial.is_probed else int(totals.count("seen.batches")) or None,
        "samples": totals.samples if trial.is_probed else None,
        "failures": totals.failures if trial.is_probed else None,
        "seconds": totals.span_ns / 1e9 or None,
        "missing_s": None if trial.lost_its_start or trial.lost_its_end else trial.missing_s,
        "samples_per_s": trial.rate,
        "batches_per_s": totals.batches_per_s,
        "bytes_per_s": trial.bytes_per_s,
        "tokens_per_s": trial.tokens_per_s,
        "samples_per_s_interval": list(interval) if interval else None,
        "setup_s": _mean(trial.setups_s),
        "first_sample_s": _mean(trial.first_samples_s),
        "epoch_s": totals.epochs.mean_s,
        "epoch_start_s": totals.epoch_starts.mean_s,
        "latency_ms": _latency_ms(totals),
        "wait_share": totals.wait_share,
        "gpu_idle_share": facts.gpu_idle,
        "stored_bytes_per_frame": trial.traits.get("stored_bytes_per_frame"),
        "psnr_db": trial.traits.get("psnr_db"),
        "padding_share": totals.padding_share,
        "between_calls_ms": _over(totals.step_ns, 1e6),
        "cpu_cores": totals.cpu_cores,
        "stolen_share": totals.usage.stolen_share,
        "memory_mb": _over(trial.memory_peak, _MIB),
        "order_correlation": totals.order.correlation(),
        **reading_figures(totals),
        "stages": [_stage(stage) for stage in stages_of(trial, totals)] or _sampled_stages(facts),
        "loading": _loading(facts),
        "time_shares": [{"name": name, "share": share} for name, share in time_shares(job, entry).items()],
        "queues": [queue_figures(name, trial, totals) for name in trial.levels if name in totals.queues],
        "slowest_samples": [{"index": each.index, "path": each.path, "ms": each.ns / 1e6} for each in trial.slowest],
        "hot_lines": [{"line": line, "share": n / stacks} for line, n in Counter(totals.lines).most_common(_HOT_LINES)],
        "findings": list(map(_finding, findings)),
    }


def gap_fields(gap: Gap) -> dict[str, Any]:
    return {**asdict(gap), "text": str(gap)}


def summary(session: Session, gaps: list[Gap] | None = None) -> dict[str, Any]:
    """By default the gaps are those that reading the session has shown."""
    job, forecasts = Job(session.entries()), Forecasts()
    gaps = session.gaps() if gaps is None else gaps
    trials = [trial_summary(entry, findings_of(entry, job, forecasts), job) for entry in job.entries]
    for gap in gaps:
        if gap.end_s is None:
            for number in gap.trials:
                trials[number - 1]["missing_s"] = None
    machine = asdict(session.nodes[0].machine)
    result = {
        "format": FORMAT,
        "session": str(session.folder),
        "machine": dict.fromkeys(machine) if session.nodes[0].lost_its_header else machine,
        "trials": trials,
        "gaps": list(map(gap_fields, gaps)),
    }
    tuning = next((node.tuning for node in session.nodes if node.tuning), None)
    return {**result, "best": tuning.get("best")} if tuning else result
