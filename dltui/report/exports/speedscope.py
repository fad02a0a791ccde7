"""The stack samples, in the file format of the speedscope viewer."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from dltui.analysis.call_tree import Call, sampled_paths
from dltui.model.errors import UsageError
from dltui.report.exports.contents import Contents, Writers
from dltui.report.whole_run import RunVerdict, account_words, incident_words
from dltui.session.reading import Entry
from dltui.version import VERSION

FILE = "stacks.speedscope.json"


def _frame(call: Call) -> dict[str, Any]:
    file, _, number = call.line.rpartition(":")
    if not number.isdecimal():
        return {"name": call.name}
    return {"name": f"{call.line} in {call.name}  {call.code}".strip(), "file": file, "line": int(number)}


class _Profiles:
    def __init__(self) -> None:
        self.frames: dict[Call, int] = {}
        self.profiles: list[dict[str, Any]] = []

    def add(self, name: str, unit: str, stacks: Sequence[tuple[Sequence[Call], float]]) -> None:
        if not stacks:
            return
        samples = [[self.frames.setdefault(call, len(self.frames)) for call in path] for path, _ in stacks]
        weights = [weight for _, weight in stacks]
        profile = {"type": "sampled", "name": name, "unit": unit, "startValue": 0, "endValue": sum(weights)}
        self.profiles.append({**profile, "samples": samples, "weights": weights})

    def add_the_run(self, verdict: RunVerdict) -> None:
        if account := verdict.account:
            parts = [([Call(part.name, part.line or "", part.code or "")], part.seconds) for part in account.parts]
            self.add(f"the whole run: {account_words(account)}", "seconds", parts)
        incidents = [
            ([Call(incident_words(each, verdict.started), each.line or "", each.code or "")], each.lost_s)
            for each in verdict.incidents
        ]
        self.add("incidents, by time lost", "seconds", incidents)

    def add_trial(self, entry: Entry, has_ranks: bool) -> None:
        """A profile for each area of work. Its weights count stack samples."""
        trial = entry.trial
        areas = defaultdict[str, list[tuple[Sequence[Call], float]]](list)
        for path, count in sorted(sampled_paths(trial, trial.totals()).items()):
            areas[path[0].name].append((path, count))
        whose = trial.loader if entry.node.mode == "run" else trial.source
        if has_ranks:
            whose = f"rank {trial.rank}, {whose}"
        for area, stacks in areas.items():
            self.add(f"trial {entry.number}: {whose}: {area}", "none", stacks)


def files(contents: Contents) -> Writers:
    found, verdict = _Profiles(), contents.verdict
    title = [contents.session.folder.name]
    told = {}
    if verdict:
        found.add_the_run(verdict)
        title += [str(verdict.answer), verdict.coverage]
        told["verdict"] = contents.verdict_lines
    has_ranks = len({entry.trial.rank for entry in contents.entries}) > 1
    for entry in contents.entries:
        found.add_trial(entry, has_ranks)
    if not found.profiles:
        raise UsageError("this session has no stack samples to export")
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"dltui {VERSION}",
        "name": " ".join([*title, *map(str, contents.gaps)]),
        **told,
        "shared": {"frames": list(map(_frame, found.frames))},
        "profiles": found.profiles,
    }
    return {FILE: lambda path: path.write_text(json.dumps(document) + "\n", encoding="utf-8")}
