"""The files of LeRobot's streaming profile script."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from dltui.datasets.lerobot_names import hub_name
from dltui.model.errors import UsageError
from dltui.report.exports.contents import Contents, Writers
from dltui.report.exports.tabular import write_csv
from dltui.session.history import History
from dltui.session.reading import Entry


def stem(source: str, knobs: Mapping[str, Any], started: float) -> str:
    name = hub_name(source)
    label = re.sub(r"[^\w.-]+", "-", name.repo_id if name else re.split("[/:]", source.rstrip("/"))[-1])
    day = time.strftime("%Y-%m-%d", time.localtime(started))
    if knobs["mode"] == "streaming":
        return f"{label}_buf{int(knobs['buffer_size'])}_{day}"
    return f"local_{label}_{day}"


def _call_seconds(history: History, entries: list[Entry]) -> Iterator[list[float]]:
    numbers = {entry.number for entry in entries}
    for entry, run in history.calls():
        if entry.number in numbers and not run.warmup:
            yield from ([ns / 1e9] for ns in run.ns)


def files(contents: Contents) -> Writers:
    """A file holds one set of settings: of several with one buffer size, the last."""
    groups: dict[str, list[Entry]] = {}
    for entry in contents.entries:
        trial = entry.trial
        if trial.kind == "lerobot" and trial.rate:
            name = stem(trial.portable, trial.knobs, entry.node.started)
            groups[name] = [*(each for each in groups.get(name, ()) if each.trial.knobs == trial.knobs), entry]
    if not groups:
        raise UsageError("the lerobot format needs a session with a measured LeRobot trial")
    tables: dict[str, tuple[str, Iterable[list[Any]]]] = {}
    for name, entries in groups.items():
        tables[f"next_times_{name}.csv"] = "next_times", _call_seconds(contents.history, entries)
        if entries[0].trial.knobs["mode"] == "streaming":
            tables[f"init_times_{name}.csv"] = (
                "init_times",
                [[s] for each in entries for s in each.trial.first_samples_s],
            )
            tables[f"correlation_{name}.csv"] = (
                "correlation",
                [[each.trial.totals().order.correlation()] for each in entries],
            )
    return {name: partial(write_csv, header=[column], rows=rows) for name, (column, rows) in tables.items()}
