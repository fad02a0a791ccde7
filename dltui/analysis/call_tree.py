"""Stack samples as a tree: the area of work, its stage, the user's lines, and the library calls that they make."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dltui.model.stack_samples import LOADING, SAMPLER, STEP, STEP_AREAS, STEP_OR_GPU, StackSample
from dltui.session.state import Trial
from dltui.session.totals import Totals

AREAS = {LOADING: "loading", SAMPLER: "sampler", STEP: "training step"}


class Call(NamedTuple):
    name: str
    line: str = ""
    """Like `data.py:58`, where it is a line of code."""
    code: str = ""


Path = tuple[Call, ...]


@dataclass(frozen=True)
class Branch:
    path: Path
    samples: float
    share: float
    """Of its area's samples. Areas are sampled in different processes, so their counts cannot be compared."""
    children: tuple[Branch, ...]
    """The largest first."""

    @property
    def call(self) -> Call:
        return self.path[-1]


def _at(place: str, code: Mapping[str, str]) -> Call:
    line, _, function = place.rpartition(" in ")
    return Call(function, line, code.get(line, ""))


def _path_of(sample: StackSample, code: Mapping[str, str]) -> Path:
    if sample.area in STEP_AREAS:
        names = [AREAS[STEP]]
        if sample.area not in (STEP, STEP_OR_GPU):
            names.append(sample.area)
    else:
        names = [AREAS.get(sample.area, sample.area)]
    if sample.stage and sample.area != SAMPLER:
        names.append(sample.stage)
    places = filter(None, (*sample.callers, sample.place))
    return *map(Call, names), *(_at(place, code) for place in places), *map(Call, sample.calls)


def sampled_paths(trial: Trial, totals: Totals) -> dict[Path, float]:
    """How often each stack was seen. The oldest sessions kept only each stack's line."""
    paths: dict[Path, float] = defaultdict(float)
    for key, count in totals.stacks.items():
        if sample := StackSample.of_key(key):
            paths[_path_of(sample, trial.code)] += count
    if not paths:
        for place, count in totals.lines.items():
            paths[Call(AREAS[LOADING]), _at(place, trial.code)] += count
    return {path: count for path, count in paths.items() if count > 0}


def _branches(paths: Mapping[Path, float], depth: int, whole: float | None) -> list[Branch]:
    groups: dict[Path, dict[Path, float]] = defaultdict(dict)
    for path, count in paths.items():
        if len(path) > depth:
            groups[path[: depth + 1]][path] = count
    branches = []
    for start, below in groups.items():
        samples = sum(below.values())
        children = sorted(_branches(below, depth + 1, whole or samples), key=lambda each: (-each.samples, each.path))
        branches.append(Branch(start, samples, samples / (whole or samples), tuple(children)))
    return branches


def call_tree(trial: Trial, totals: Totals) -> tuple[Branch, ...]:
    """One root for each area, the loading first."""
    order = {name: place for place, name in enumerate(AREAS.values())}
    roots = _branches(sampled_paths(trial, totals), 0, None)
    return tuple(sorted(roots, key=lambda root: order.get(root.call.name, len(order))))
