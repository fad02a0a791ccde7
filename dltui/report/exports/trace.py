"""A timeline of the consumer and its workers, in the Trace Event format that Perfetto opens."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dltui.report.exports.contents import Contents, Writers
from dltui.report.whole_run import RunVerdict
from dltui.session.history import History
from dltui.session.reading import Entry

_LONGEST_STEP_NS = 600 * 10**9
_JOB_PID = 99_999


def _slices(history: History) -> Iterator[tuple[Entry, str, str, int, int]]:
    """Trial, track, name, start and length."""
    ends: dict[int, tuple[int, int]] = {}
    for entry, run in history.calls():
        for call, (start, ns) in enumerate(zip(run.starts, run.ns, strict=True), run.first):
            before, end = ends.get(entry.number, (-2, 0))
            if call == before + 1 and 0 < start - end < _LONGEST_STEP_NS:  # not across calls that were thinned away
                yield entry, "consumer", "step", end, start - end
            yield entry, "consumer", "wait", start, ns
            ends[entry.number] = call, start + ns
    yield from history.slices()


def _incident_events(verdict: RunVerdict) -> Iterator[dict[str, Any]]:
    """They are asynchronous slices, as two may overlap."""
    if verdict.incidents:
        yield {"ph": "M", "name": "process_name", "pid": _JOB_PID, "args": {"name": "incidents"}}
        yield {"ph": "M", "name": "process_sort_index", "pid": _JOB_PID, "args": {"sort_index": -1}}
    for number, incident in enumerate(verdict.incidents, 1):
        both = {"name": incident.what, "cat": "incident", "id": number, "pid": _JOB_PID, "tid": _JOB_PID}
        yield {"ph": "b", **both, "ts": round(incident.start_s * 1e6), "args": asdict(incident)}
        yield {"ph": "e", **both, "ts": round(incident.end_s * 1e6)}


def _events(contents: Contents) -> Iterator[dict[str, Any]]:
    if contents.verdict:
        yield from _incident_events(contents.verdict)
    first = contents.session.nodes[0]
    pids: dict[str, int] = {}
    tracks: dict[tuple[int, str], int] = {}
    for entry, track, name, start, ns in _slices(contents.history):
        if entry.trial.loader_key not in pids:
            pid = pids[entry.trial.loader_key] = len(pids) + 1
            yield {
                "ph": "M",
                "name": "process_name",
                "pid": pid,
                "args": {"name": f"rank {entry.trial.rank}: {entry.trial.loader}"},
            }
        pid = pids[entry.trial.loader_key]
        if (pid, track) not in tracks:
            tracks[pid, track] = 100_000 + len(tracks)
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tracks[pid, track], "args": {"name": track}}
        if first.started and entry.node.started:  # Each machine has a clock of its own.
            start += round((entry.node.started - first.started) * 1e9)
        place = {
            "pid": pid,
            "tid": tracks[pid, track],
            "ts": start // 1000,
            "dur": (start + ns) // 1000 - start // 1000,
        }
        yield {"ph": "X", "name": name, **place, "args": {"trial": entry.number}}


def files(contents: Contents) -> Writers:
    told = {}
    if contents.verdict:
        told["verdict"] = contents.verdict_lines
    other = json.dumps(told | {"gaps": list(map(str, contents.gaps))})

    def write(path: Path) -> None:
        with path.open("w") as file:
            file.write(f'{{"displayTimeUnit": "ms", "otherData": {other}, "traceEvents": [')
            for number, event in enumerate(_events(contents)):
                if number:
                    file.write(",\n")
                file.write(json.dumps(event, separators=(",", ":")))
            file.write("]}\n")

    return {"trace.json": write}
