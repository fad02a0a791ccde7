"""The CSV files."""

from __future__ import annotations

import csv
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from dltui.model.text import printable
from dltui.protocol.events import System
from dltui.report.exports.contents import Contents, Writers
from dltui.session.history import History, part_of
from dltui.session.reading import Entry

NAMES = [
    "job.csv",
    "time_shares.csv",
    "incidents.csv",
    "timeline.csv",
    "trials.csv",
    "calls.csv",
    "system.csv",
    "queues.csv",
    "stages.csv",
    "findings.csv",
]
_MIB = 1 << 20
_WHOSE = ("trial", "rank", "loader")
_JOB = (
    "state",
    "verdict",
    "coverage",
    "cause",
    "advice",
    "from_s",
    "to_s",
    "seconds",
    "steps",
    "samples_per_s",
    "tokens_per_s",
    "wait_share",
)
_TIME_SHARES = ("name", "share", "line", "seconds", "kind", "count", "code", "path")
_INCIDENTS = ("start_s", "end_s", "lost_s", "cause", "line", "what", "start", "end", "rank", "is_over", "code", "path")
_TIMELINE = ("time", "t_s", "step", "samples_per_s", "tokens_per_s", "wait_share")
_CALLS = (*_WHOSE, "call", "t_s", "latency_ms", "samples", "warmup")
_SYSTEM = (
    *_WHOSE,
    "t_s",
    "cpu_cores",
    "memory_mb",
    "machine_cpu_cores",
    "shm_mb",
    "gpu_percent",
    "gpu_memory_mb",
    "warmup",
)
_QUEUES = (*_WHOSE, "t_s", "queue", "capacity_items", "level_items", "fill_share", "occupancy_rate", "qps", "warmup")
_STAGES = ("name", "calls", "failures", "mean_ms", "cpu_ms", "share", "p99_ms", "busy_threads")
_FINDINGS = (
    "cause",
    "where",
    "evidence",
    "advice",
    "gain",
    "line",
    "code",
    "predicted_gain",
    "predicted_low",
    "predicted_high",
    "gain_basis",
    "setting",
    "path",
)


def cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula; an apostrophe keeps it text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + text
    return text


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]], plain_ascii: bool = True) -> None:
    """The rows' text must have been through `cell`. Spreadsheets need a byte-order mark to read other scripts."""
    with path.open("w", newline="", encoding="utf-8" if plain_ascii else "utf-8-sig") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(cell, header))
        writer.writerows(rows)


def _write_small(header: Sequence[str], rows: list[list[Any]], path: Path) -> None:
    write_csv(path, header, ([cell(value) for value in row] for row in rows), repr((header, rows)).isascii())


def _trial_rows(entries: list[Entry], trials: list[dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    rows = []
    for entry, trial in zip(entries, trials, strict=True):
        row: dict[str, Any] = {}
        for name, value in trial.items():
            if name == "latency_ms":
                row |= {f"latency_{part}_ms": ms for part, ms in value.items()}
            elif name == "samples_per_s_interval":
                row["samples_per_s_low"], row["samples_per_s_high"] = value or (None, None)
            elif not isinstance(value, (dict, list)):
                row[name] = value
        row["warmup_calls"] = entry.trial.warmup_calls
        row["calls_thinned"] = entry.trial.warmup_calls + entry.trial.totals().calls - entry.trial.calls_kept
        for name, value in trial["knobs"].items():
            column = f"knob_{name}" if name in row else name
            row[column] = value
        rows.append(row)
    header = list(dict.fromkeys(name for row in rows for name in row)) or ["trial"]
    return header, [[row.get(name) for name in header] for row in rows]


def _call_rows(history: History) -> Iterator[Sequence[Any]]:
    for entry, run in history.calls():
        whose = (entry.number, entry.trial.rank, cell(entry.trial.loader))
        for call, (start, ns, samples) in enumerate(zip(run.starts, run.ns, run.samples, strict=True), run.first):
            yield (*whose, call, f"{start / 1e9:.6f}", f"{ns / 1e6:.6f}", samples, run.warmup)


def _rounded(amount: float | None, divisor: float, digits: int) -> float | None:
    if amount is None or not divisor:
        return None
    return round(amount / divisor, digits)


def _time(started: float | None, t: float) -> str | None:
    """In ISO 8601, with the local zone."""
    if started is None:
        return None
    return datetime.fromtimestamp(started + t, timezone.utc).astimezone().isoformat(timespec="milliseconds")


def _figure(value: float, digits: int) -> str | None:
    if math.isnan(value):
        return None
    return f"{value:.{digits}f}"


def _timeline_rows(contents: Contents) -> Iterator[Sequence[Any]]:
    timeline = contents.timeline
    for t, step, samples, tokens, wait in timeline.rows():
        figures = _figure(step, 0), _figure(samples, 3), _figure(tokens, 3), _figure(wait, 4)
        yield _time(timeline.started, t), f"{t:.3f}", *figures


def _machine_cells(machine: System | None) -> tuple[float | None, ...]:
    """The shared memory in use, and the GPUs' utilisation and memory."""
    if machine is None:
        return None, None, None
    gpus = machine.get("gpus", [])
    busy = [gpu["utilisation"] for gpu in gpus if gpu.get("utilisation") is not None]
    gpu_memory = None
    if gpus:
        gpu_memory = sum(gpu.get("memory_used") or 0 for gpu in gpus)
    return (
        _rounded(machine.get("shm_used"), _MIB, 1),
        _rounded(100 * sum(busy), len(busy), 1),
        _rounded(gpu_memory, _MIB, 1),
    )


def _system_rows(history: History) -> Iterator[Sequence[Any]]:
    machine: System | None = None
    for entry, t, event in history.events("usage", "system"):
        if event["type"] == "system":
            machine = event
        elif event["type"] == "usage" and entry and (seconds := t - event["since"]) >= 0.1:
            yield (
                *(entry.number, entry.trial.rank, cell(entry.trial.loader), t),
                round(event["cpu_s"] / seconds, 3),
                _rounded(event.get("memory"), _MIB, 1),
                round(event["machine_cpu_s"] / seconds, 3) if entry.node.machine.shows_load else None,
                *_machine_cells(machine),
                not event["counted"],
            )


def _queue_rows(history: History) -> Iterator[Sequence[Any]]:
    for entry, t, event in history.events("queues"):
        assert entry is not None and event["type"] == "queues"
        for queue in event["queues"]:
            fill = _rounded(queue["fill"], queue["capacity"], 4)
            qps = _rounded(queue.get("gets"), queue["seconds"], 3)
            figures = (queue["name"], queue["capacity"], queue["fill"], fill, queue["occupied"], qps, event["warmup"])
            yield (entry.number, entry.trial.rank, cell(entry.trial.loader), t, *map(cell, figures))


def _table(header: Sequence[str], rows: Iterable[dict[str, Any]]) -> Callable[[Path], object]:
    return functools.partial(_write_small, header, [[row[name] for name in header] for row in rows])


def _job_row(contents: Contents, job: dict[str, Any]) -> dict[str, Any]:
    first = next(iter(job["findings"]), {"cause": None, "advice": None})
    from_s, to_s = part_of(contents.session)
    return job | {"cause": first["cause"], "advice": first["advice"], "from_s": from_s, "to_s": to_s}


def _files_of_the_job(contents: Contents) -> Writers:
    """For a profile, these files have only their headers."""
    jobs, time_shares = [], []
    incidents = []
    if verdict := contents.verdict:
        job, started = contents.summary["job"], verdict.started or None
        jobs = [_job_row(contents, job)]
        time_shares = job["time_shares"]
        for each in job["incidents"]:
            incidents.append(each | {"start": _time(started, each["start_s"]), "end": _time(started, each["end_s"])})
    return {
        "job.csv": _table(_JOB, jobs),
        "time_shares.csv": _table(_TIME_SHARES, time_shares),
        "incidents.csv": _table(_INCIDENTS, incidents),
    }


def files(contents: Contents) -> Writers:
    history, trials = contents.history, contents.summary["trials"]
    for finding in (each for trial in trials for each in trial["findings"]):
        finding["predicted_low"], finding["predicted_high"] = finding["predicted_interval"] or (None, None)
    names_are_ascii = all(trial["loader"].isascii() and repr(trial["queues"]).isascii() for trial in trials)

    def listed(key: str, columns: Sequence[str]) -> Callable[[Path], None]:
        rows = [
            [*(trial[name] for name in _WHOSE), *(each[name] for name in columns)]
            for trial in trials
            for each in trial[key]
        ]
        return functools.partial(_write_small, (*_WHOSE, *columns), rows)

    writers: Writers = {
        **_files_of_the_job(contents),
        "timeline.csv": lambda path: write_csv(path, _TIMELINE, _timeline_rows(contents)),
        "trials.csv": functools.partial(_write_small, *_trial_rows(contents.entries, trials)),
        "calls.csv": lambda path: write_csv(path, _CALLS, _call_rows(history), names_are_ascii),
        "system.csv": lambda path: write_csv(path, _SYSTEM, _system_rows(history), names_are_ascii),
        "queues.csv": lambda path: write_csv(path, _QUEUES, _queue_rows(history), names_are_ascii),
        "stages.csv": listed("stages", _STAGES),
        "findings.csv": listed("findings", _FINDINGS),
    }
    return writers
