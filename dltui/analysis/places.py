"""Whether two runs read from different places. Each has seen only a sample of its reads, so chance is ruled out."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Iterator

from dltui.protocol.surroundings import Place

_CHANCE = 0.001
_WELL_WITHIN = 0.8


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _is_same_place(a: Place, b: Place) -> bool:
    """What a job writes for itself, as into a temporary folder, has another name in each run."""
    if a["path"] == b["path"] or (a["is_new"] and b["is_new"] and a["file_system"] == b["file_system"]):
        return True
    return any(
        outer["has_subfolders"] and _is_within(inner["path"], outer["path"]) for outer, inner in ((a, b), (b, a))
    )


def _branch_of(path: str, others: list[Place]) -> str:
    """The outermost folder round this one in which the other run has read nothing."""
    while (outer := path.rpartition("/")[0]) and not any(_is_within(each["path"], outer) for each in others):
        path = outer
    return path


def _common_folder(paths: list[str]) -> str:
    """`os.path.commonpath` would make one slash of an address's two."""
    return os.path.commonprefix([f"{path}/" for path in paths]).rpartition("/")[0]


def _log_ways(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(total - chosen + 1)


def _is_beyond_chance(sightings: int, own_total: int, others_total: int) -> bool:
    """Fisher's exact test: had both runs read alike, would all these sightings have fallen to one of them?"""
    return _log_ways(own_total, sightings) - _log_ways(own_total + others_total, sightings) < math.log(_CHANCE)


def places_only_in(own: list[Place], others: list[Place], others_seconds: float) -> list[str]:
    """The folders that the other run would have been seen to read too, in the time that it had."""
    own, others = ([place for place in side if place["sightings"] > 0] for side in (own, others))
    branches = defaultdict(list)
    for place in own:
        if place["since"] <= _WELL_WITHIN * others_seconds and not any(_is_same_place(place, each) for each in others):
            branches[_branch_of(place["path"], others)].append(place)
    own_total, others_total = (sum(place["sightings"] for place in side) for side in (own, others))
    return [
        _common_folder([place["path"] for place in branch])
        for branch in branches.values()
        if _is_beyond_chance(sum(each["sightings"] for each in branch), own_total, others_total)
    ]


def with_other_file_system(a: list[Place], b: list[Place]) -> Iterator[tuple[str, str, str]]:
    """The paths that both runs read, but from different kinds of storage, each with both kinds."""
    before = {place["path"]: place["file_system"] for place in a}
    for place in b:
        old, new = before.get(place["path"]), place["file_system"]
        if old and new and old != new:
            yield place["path"], old, new
