"""The summary that `--json` writes and `dltui.profile` returns. docs/sessions.md defines its fields."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from dltui.analysis.accounting import time_shares
from dltui.analysis.attribution import loading_parts
from dltui.analysis.comparing.of_a_job import costs_of
from dltui.analysis.copying import copying_of
from dltui.analysis.findings import Finding, findings_of
from dltui.analysis.forecast import Forecasts
from dltui.analysis.intervals import throughput
from dltui.analysis.job import Job
from dltui.analysis.measures import Measures
from dltui.analysis.run import Run
from dltui.analysis.stages import Stage, stages_of
from dltui.analysis.starvation import state_of_job
from dltui.analysis.storage import storage_of
from dltui.analysis.surroundings import described
from dltui.analysis.traced import read_per_delivered, repeatable_share
from dltui.protocol.events import FORMAT
from dltui.report.confirmations import confirmation_words
from dltui.report.figures import Figures, figures_of, quotient
from dltui.report.loop_lines import loop_fields, loop_without_a_loader
from dltui.report.whole_run import RunVerdict, verdict_of
from dltui.session.gaps import Gap
from dltui.session.reading import Entry, Session
from dltui.session.state import Trial
from dltui.session.totals import StageTotals, Totals
from dltui.session.tuned import last_tuned

_MIB = 1 << 20
_HOT_LINES = 8
_STORAGE_FIELDS = ("bytes_per_s", "reads_per_s", "read_ms", "cached_share", "places", "limit", "evidence")
_INNER_FIELDS = ("settings", "change", "trial", "confirmation")


def _latency_ms(figures: Figures) -> dict[str, float | None]:
    latency_ns = {
        "mean": figures.mean_ns,
        "p50": figures.p50_ns,
        "p90": figures.p90_ns,
        "p99": figures.p99_ns,
        "max": figures.max_ns,
    }
    return {name: quotient(ns, 1e6) for name, ns in latency_ns.items()}


def _counts(trial: Trial, figures: Figures) -> dict[str, int | None]:
    if trial.is_probed:
        return {"calls": figures.calls, "samples": figures.samples, "failures": figures.failures}
    return {"calls": int(trial.totals().count("seen.batches")) or None, "samples": None, "failures": None}


def _stage(stage: Stage) -> dict[str, Any]:
    return {
        "name": stage.name,
        "calls": round(stage.totals.calls),
        "failures": stage.totals.failures,
        "mean_ms": quotient(stage.mean_ns, 1e6),
        "cpu_ms": quotient(stage.cpu_ns, 1e6),
        "share": stage.share,
        "p99_ms": quotient(stage.p99_ns, 1e6),
        "busy_threads": stage.busy_threads,
    }


def queue_figures(name: str, trial: Trial, totals: Totals) -> dict[str, Any]:
    level, queue = trial.levels[name], totals.queues[name]
    qps, get_ns = quotient(queue.gets or None, queue.seconds), quotient(queue.get_ns or None, queue.gets)
    if level.feeds_consumer:
        qps, get_ns = quotient(totals.calls, totals.seconds), quotient(totals.latency.total, totals.calls)
    return {
        "name": name,
        "capacity": int(level.capacity),
        "mean_fill": queue.mean_fill,
        "occupancy_rate": quotient(queue.occupied_s, queue.seconds),
        "qps": qps,
        "put_ms": quotient(queue.put_ns or None, queue.puts * 1e6),
        "get_ms": quotient(get_ns, 1e6),
    }


def _finding(finding: Finding) -> dict[str, Any]:
    fields = {name: value for name, value in vars(finding).items() if name not in _INNER_FIELDS}
    return fields | {
        "advice": f"{finding.advice} {confirmation_words(finding)}".strip(),
        "predicted_interval": finding.predicted_interval and list(finding.predicted_interval),
    }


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
    if facts.trial.is_probed:
        return []
    shares: dict[str, float] = {}
    for part in loading_parts(facts):
        shares[part.stage] = shares.get(part.stage, 0) + part.share
    unknown = dict.fromkeys(_stage(Stage("", StageTotals(), None, None)))
    return [unknown | {"name": name, "share": share} for name, share in shares.items()]


def trial_summary(entry: Entry, findings: Sequence[Finding], job: Job | None = None) -> dict[str, Any]:
    trial, job = entry.trial, job or Job([entry])
    facts = job.measures(entry)
    totals, estimate = trial.totals(), throughput(trial)
    figures, copying = figures_of(trial), copying_of(trial, totals)
    storage = storage_of(job, facts)
    stacks = sum(totals.lines.values())
    interval = estimate.interval if estimate else None
    return {
        "trial": entry.number,
        "source": trial.source,
        "kind": trial.kind,
        **asdict(trial.reading),
        "knobs": dict(trial.knobs),
        "rank": None if trial.lost_its_start else trial.rank,
        "host": entry.node.machine.host or None,
        "start": entry.start,
        "ranks_seen": job.world(entry).seen,
        "world_size": job.world(entry).size,
        "loader": trial.loader,
        "promise": trial.promise,
        "status": trial.status if trial.is_over else "stopped",
        "error": trial.error,
        "level": trial.level,
        "state": state_of_job(job, entry),
        **_counts(trial, figures),
        "seconds": figures.seconds or None,
        "missing_s": None if trial.lost_its_start or trial.lost_its_end else trial.missing_s,
        "samples_per_s": figures.samples_per_s,
        "batches_per_s": figures.batches_per_s,
        "bytes_per_s": figures.bytes_per_s,
        "tokens_per_s": figures.tokens_per_s,
        "samples_per_s_interval": interval and list(interval),
        "setup_s": figures.setup_s,
        "first_sample_s": figures.first_sample_s,
        "epoch_s": figures.epoch_s,
        "epoch_start_s": figures.epoch_start_s,
        "latency_ms": _latency_ms(figures),
        "wait_share": figures.wait_share,
        "gpu_idle_share": facts.gpu_idle,
        "copy_to_gpu": copying and asdict(copying),
        "stored_bytes_per_frame": figures.stored_bytes_per_frame,
        "psnr_db": figures.psnr_db,
        "padding_share": figures.padding_share,
        "between_calls_ms": quotient(figures.step_ns, 1e6),
        "cpu_cores": figures.cpu_cores,
        "stolen_share": figures.stolen_share if facts.machine.shows_load else None,
        "memory_mb": quotient(figures.memory, _MIB),
        "order_correlation": figures.order_correlation,
        "episodes_per_batch": figures.episodes_per_batch,
        "decoded_per_frame": figures.decoded_per_frame,
        "bytes_fetched": figures.bytes_fetched,
        "repeatable_share": repeatable_share(facts),
        "read_per_delivered": read_per_delivered(facts),
        "storage": storage and {name: getattr(storage, name) for name in _STORAGE_FIELDS},
        "stages": [_stage(stage) for stage in stages_of(trial, totals)] or _sampled_stages(facts),
        "loading": _loading(facts),
        "time_shares": [{"name": name, "share": share} for name, share in time_shares(job, entry).items()],
        "queues": [queue_figures(name, trial, totals) for name in trial.levels if name in totals.queues],
        "slowest_samples": [{"index": each.index, "path": each.path, "ms": each.ns / 1e6} for each in trial.slowest],
        "hot_lines": [{"line": line, "share": n / stacks} for line, n in Counter(totals.lines).most_common(_HOT_LINES)],
        "findings": list(map(_finding, findings)),
    }


def _start(verdict: RunVerdict) -> dict[str, Any]:
    """What is told of each start of a job."""
    account, slowest = verdict.account, verdict.slowest
    figures = ("seconds", "wait_share", "samples_per_s", "tokens_per_s")
    return {
        "state": verdict.answer.state,
        "verdict": str(verdict.answer),
        "ranks_seen": verdict.world.seen,
        "world_size": verdict.world.size,
        "lost_hosts": list(verdict.world.lost),
        "slowest": slowest and {"rank": slowest.trial.rank, "host": slowest.node.machine.host},
        "coverage": verdict.coverage,
        **{name: account and getattr(account, name) for name in figures},
        "steps": (account and account.batches) or None,
    }


def _job(run: Run, verdict: RunVerdict) -> dict[str, Any]:
    account, costs = verdict.account, costs_of(run)
    return {
        **_start(verdict),
        "earlier_starts": list(map(_start, verdict.earlier)),
        "time_shares": [asdict(part) for part in account.parts] if account else [],
        "phases": [
            {"start_s": each.start_s, "end_s": each.end_s, "wait_share": each.wait_share} for each in run.phases
        ],
        "incidents": [asdict(incident) for incident in verdict.incidents],
        "findings": list(map(_finding, verdict.findings)),
        "costs": costs and asdict(costs),
    }


def gap_fields(gap: Gap) -> dict[str, Any]:
    return {**asdict(gap), "text": str(gap)}


def summary(session: Session, gaps: list[Gap] | None = None) -> dict[str, Any]:
    """By default the gaps are those that reading the session has shown."""
    run = Run(session.entries())
    verdict = verdict_of(run)
    if gaps is None:
        gaps = session.gaps()
    if verdict:
        trials = [trial_summary(entry, run.findings_of(entry), run.job) for entry in run.job.entries]
    else:
        job, forecasts = run.live, Forecasts()
        trials = [trial_summary(entry, findings_of(entry, job, forecasts), job) for entry in job.entries]
    for gap in gaps:
        if gap.end_s is None:
            for number in gap.trials:
                trials[number - 1]["missing_s"] = None
    machine = asdict(session.nodes[0].machine)
    if session.nodes[0].lost_its_header:
        machine = dict.fromkeys(machine)
    result: dict[str, Any] = {
        "format": FORMAT,
        "session": str(session.folder),
        "machine": machine,
        "surroundings": described(session),
        "job": verdict and _job(run, verdict),
        "trials": trials,
        "gaps": list(map(gap_fields, gaps)),
    }
    if loop := loop_without_a_loader(session):
        result["loop"] = loop_fields(loop)
    tuned = last_tuned(session.last_start)
    if tuned and tuned.tuning:
        result["best"] = tuned.tuning.get("best")
    return result
