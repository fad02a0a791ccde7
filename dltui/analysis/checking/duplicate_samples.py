"""Workers give the same samples, or ranks do."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

from dltui.analysis.checking.problem import WARNING, Outcome, Problem, error_if
from dltui.analysis.checking.shares import IndexSet, Share, Stream, lowest
from dltui.model.units import plural

LEAST_SHARED = 8
_RARE = 0.1
_MOST_COMPARED = 16


class Overlap(NamedTuple):
    evidence: str
    is_in_step: bool
    """Whether whole samples come in the same order, which independent draws would never do."""
    field: str | None = None


def overlap(one: Stream, other: Stream) -> Overlap | None:
    """Equal rows in the data, and draws with replacement, repeat within a stream as much as between two."""
    ours, theirs = ([each for each in stream.samples if each is not None] for stream in (one, other))
    shared, compared = len({*ours} & {*theirs}), min(len(ours), len(theirs))
    repeats = len(ours) - len({*ours}) + len(theirs) - len({*theirs})
    if shared >= LEAST_SHARED and repeats <= _RARE * shared:
        return Overlap(f"{shared:,} of {compared:,} samples are equal", ours[:compared] == theirs[:compared])
    for name in sorted(one.fields.keys() & other.fields.keys()):
        length = min(len(one.fields[name]), len(other.fields[name]))
        if one.fields[name][:length] == other.fields[name][:length]:
            is_whole = compared >= LEAST_SHARED and ours[:compared] == theirs[:compared]
            return Overlap(f"`{name}` is equal in each of their first {length} samples", is_whole, name)
    return None


def across_workers(streams: dict[int, Stream], has_an_end: bool, worker_id_words: str) -> list[Problem]:
    """Workers that each shuffle an endless stream for themselves are sound, so that is only a warning."""
    for first, second in combinations(sorted(streams)[:_MOST_COMPARED], 2):
        if found := overlap(streams[first], streams[second]):
            is_certain = found.is_in_step or (has_an_end and found.field is None)
            message = f"Workers {first} and {second} give the same samples: {found.evidence}."
            fix = f"Give each worker its own part of the stream, by {worker_id_words}, before any shuffle. "
            fix += "If it draws its samples, seed each worker differently."
            return [Problem(error_if(is_certain), message, fix, field=found.field)]
    return []


def _by_indices(one: Share, other: Share) -> Overlap | None:
    assert one.epoch and other.epoch
    ours, theirs = IndexSet.unpack(one.epoch.given), IndexSet.unpack(other.epoch.given)
    if one.dataset is None or one.dataset != other.dataset or ours.bit_count() < LEAST_SHARED:
        return None
    if one.epoch.order == other.epoch.order:
        return Overlap(f"each loads the same {one.epoch.total:,} indices in the same order", True)
    shared = (ours & theirs).bit_count()
    if shared >= (1 - _RARE) * ours.bit_count() and ours.bit_count() == one.epoch.total:
        return Overlap(f"each loads the same {shared:,} indices, in an order of its own", False)
    return None


def _between(one: Share, other: Share) -> Overlap | None:
    if one.epoch and other.epoch:
        return _by_indices(one, other)
    return overlap(one.stream, other.stream)


def check(shares: list[Share], world_size: int) -> Outcome:
    """Ranks that split a model between them are meant to load alike, but then as a rule not all ranks do."""
    first, *others = shares
    if not others:
        return Outcome.unchecked(f"only 1 of {world_size} ranks came to the loader here")
    overlaps = [_between(first, other) for other in others]
    basis = plural(len(shares), "rank")
    if not (found := overlaps[0]) or not all(overlaps):
        return Outcome(basis)
    message = f"All {len(shares)} ranks load the same samples: {found.evidence}."
    fix = "Shard the data by rank, as a DistributedSampler does."
    severity = error_if(found.is_in_step and first.copies_of_the_model == world_size)
    if severity == WARNING:
        fix += " Only ranks that split one model between them are meant to load alike."
    sample = lowest(IndexSet.unpack(first.epoch.given)) if first.epoch else None
    return Outcome(basis, [Problem(severity, message, fix, field=found.field, sample=sample)])
