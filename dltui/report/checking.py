"""The result of `dltui check -- COMMAND`, as JSON and in words."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from dltui.analysis.checking import outcomes_of, problems_of
from dltui.analysis.checking.problem import Problem
from dltui.model.units import plural
from dltui.report.tables import Printer

_NAMED_FIELDS = 5


def _fields(kind: str, problem: Problem, made_at: Sequence[Any] | None) -> dict[str, Any]:
    """`episodes` is for a dataset's problems, and is here so that one reader serves both."""
    path, line = problem.place or made_at or (None, None)
    return {
        "severity": problem.severity,
        "kind": kind,
        "message": problem.message,
        "path": path and os.path.abspath(str(path)),
        "episodes": [],
        "fix": problem.fix,
        "line": line,
        "field": problem.field,
        "index": problem.sample,
    }


def document_of(
    results: Mapping[int, Mapping[str, Any]], world_size: int, loader: str, made_at: Sequence[Any] | None
) -> dict[str, Any]:
    """A problem whose own line is not known has the one that makes the loader."""
    outcomes = outcomes_of(results, world_size)
    unreadable = {name: kind for each in results.values() for name, kind in each["unreadable"].items()}
    return {
        "problems": [_fields(kind, problem, made_at) for kind, problem in problems_of(outcomes)],
        "loader": loader,
        "samples": sum(each["samples"] for each in results.values()),
        "ranks_seen": len(results),
        "world_size": world_size,
        "checked": {kind: each.basis for kind, each in outcomes.items() if each.was_checked},
        "not_checked": {kind: each.basis for kind, each in outcomes.items() if not each.was_checked},
        "unreadable_fields": unreadable,
    }


def place_in_words(problem: Mapping[str, Any]) -> str:
    parts = []
    if problem["path"]:
        parts.append(f"{os.path.basename(problem['path'])}:{problem['line']}")
    if problem["index"] is not None:
        parts.append(f"sample {problem['index']}")
    return ", ".join(parts)


def _print_grouped(out: Printer, kinds: Mapping[str, str]) -> None:
    groups = defaultdict(list)
    for kind, text in kinds.items():
        groups[text].append(kind)
    for text, names in groups.items():
        out.line(f"{', '.join(names)}: {text}", "dim", indent="  ")


def print_scope(out: Printer, document: Mapping[str, Any]) -> None:
    if document["problems"]:
        out.line()
    read = plural(document["samples"], "sample")
    heading = f"Checked {read} of {document['loader']}"
    if document["world_size"] > 1:
        heading += f", in {document['ranks_seen']} of {document['world_size']} ranks"
    out.line(f"{heading}:")
    faulty = {problem["kind"] for problem in document["problems"]}
    if sound := [kind for kind in document["checked"] if kind not in faulty]:
        out.line(f"ok: {', '.join(sound)}", "green", indent="  ")
    unreadable = list(document["unreadable_fields"].items())[:_NAMED_FIELDS]
    left_out = {f"the field `{name}`": f"a {kind} cannot be read" for name, kind in unreadable}
    if left_out := {**document["not_checked"], **left_out}:
        out.line("Not checked:")
        _print_grouped(out, left_out)
