"""The stack samples, in the file format of the speedscope viewer."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

from dltui.analysis.call_tree import Call, sampled_paths
from dltui.model.errors import UsageError
from dltui.report.exports.contents import Contents, Writers
from dltui.session.reading import Session
from dltui.version import VERSION

FILE = "stacks.speedscope.json"


def _frame(call: Call) -> dict[str, Any]:
    file, _, number = call.line.rpartition(":")
    if not number.isdecimal():
        return {"name": call.name}
    return {"name": f"{call.line} in {call.name}  {call.code}".strip(), "file": file, "line": int(number)}


def _document(session: Session) -> dict[str, Any]:
    """A profile for each trial and area of work. Its weights count stack samples."""
    frames: dict[Call, int] = {}
    profiles = []
    entries = session.entries()
    has_ranks = len({entry.trial.rank for entry in entries}) > 1
    for entry in entries:
        trial, areas = entry.trial, defaultdict[str, list[tuple[list[int], float]]](list)
        for path, count in sorted(sampled_paths(trial, trial.totals()).items()):
            areas[path[0].name].append(([frames.setdefault(call, len(frames)) for call in path], count))
        whose = trial.loader if entry.node.mode == "run" else trial.source
        if has_ranks:
            whose = f"rank {trial.rank}, {whose}"
        for area, stacks in areas.items():
            samples, weights = zip(*stacks, strict=True)
            profile = {"type": "sampled", "name": f"trial {entry.number}: {whose}: {area}", "unit": "none"}
            extent = {"startValue": 0, "endValue": sum(weights)}
            profiles.append({**profile, **extent, "samples": samples, "weights": weights})
    return {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"dltui {VERSION}",
        "name": session.folder.name,
        "shared": {"frames": list(map(_frame, frames))},
        "profiles": profiles,
    }


def files(contents: Contents) -> Writers:
    document = _document(contents.session)
    if not document["profiles"]:
        raise UsageError("this session has no stack samples to export")
    document["name"] = " ".join([document["name"], *map(str, contents.gaps)])
    return {FILE: lambda path: path.write_text(json.dumps(document) + "\n", encoding="utf-8")}
