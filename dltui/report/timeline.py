"""A session's rates over time, totalled over its ranks: the rows of `timeline.csv`, and what the pages chart.

The first rank's readings are the rows, and the other ranks' readings are spread over them.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dltui.analysis.job import Job
from dltui.report.readings import (
    MOST_STRETCHES,
    ROUNDING_S,
    SHORTEST_S,
    Column,
    LoaderReadings,
    Mask,
    Stretches,
    readings_of,
)
from dltui.session.gaps import Gap
from dltui.session.history import History
from dltui.session.reading import Entry
from dltui.session.state import Node, is_training

_SILENT_ROW_S = 1.0
_REPORTS_APART_S = 3.0


@dataclass(frozen=True)
class Timeline:
    """Row n lasts from `edges[n]` to `edges[n + 1]`, in seconds since `started`. What is not known is NaN."""

    started: float | None
    """Seconds since 1970, unless the log has lost its header."""
    edges: Column
    step: Column
    """The training batches of the first rank, up to each row's end."""
    samples_per_s: Column
    tokens_per_s: Column
    wait_share: Column
    """The share of the rank that waits most."""

    def rows(self) -> Iterator[tuple[float, float, float, float, float]]:
        """Each row's end, step, samples and tokens a second, and share of waiting."""
        return zip(self.edges[1:], self.step, self.samples_per_s, self.tokens_per_s, self.wait_share, strict=True)

    def at_most(self, rows: int) -> Timeline:
        """A timeline with no more rows than that. Where it must join rows, it takes their means over equal times."""
        if len(self.step) <= rows:
            return self
        edges = np.linspace(self.edges[0], self.edges[-1], rows + 1)

        def regrouped(amounts: Column) -> Column:
            return np.diff(np.interp(edges, self.edges, np.append(0, np.cumsum(amounts))))

        def means(values: Column) -> Column:
            known_s = np.diff(self.edges) * ~np.isnan(values)
            seconds = regrouped(known_s)
            return regrouped(np.nan_to_num(values) * known_s) / np.where(seconds > ROUNDING_S, seconds, math.nan)

        step = np.interp(edges[1:], self.edges[1:], self.step).round()
        rates = means(self.samples_per_s), means(self.tokens_per_s)
        return Timeline(self.started, edges, step, *rates, means(self.wait_share))


class _Amounts(NamedTuple):
    """What one rank did in each row."""

    batches: Column
    samples: Column
    tokens: Column
    wait_s: Column


def _blank(where: Mask) -> Column:
    """Added to a column, it makes those rows unknown."""
    return np.where(where, math.nan, 0)


def _touching(edges: Column, start: float, end: float) -> Mask:
    return (edges[:-1] < end - ROUNDING_S) & (edges[1:] > start + ROUNDING_S)


def _in_gaps(stretches: Stretches, edges: Column, gaps: list[Gap]) -> Mask:
    """Which rows touch a time without readings that a gap may account for."""
    holes_from = np.append(-math.inf, stretches.column("end"))
    holes_to = np.append(stretches.column("start"), math.inf)
    is_lost = np.zeros(len(edges) - 1, dtype=bool)
    for gap in gaps:
        until = math.inf if gap.end_s is None else gap.end_s
        touched = (holes_to - holes_from > ROUNDING_S) & (holes_from <= until) & (holes_to >= (gap.start_s or 0))
        for start, end in zip(holes_from[touched], holes_to[touched], strict=True):
            is_lost |= _touching(edges, start, end)
    return is_lost


def _trains(job: Job, entry: Entry) -> bool:
    """Whether its batches are the training's. Those of a loader that only feeds another are counted there."""
    if entry.node.mode != "run" or not entry.trial.is_probed:
        return True
    if job.outer_loader(entry) is not entry:
        return False
    if any(is_training(each.trial.loader) for each in (entry, *job.other_loaders(entry))):
        return is_training(entry.trial.loader)
    return job.main_loader(entry).trial.loader == entry.trial.loader


def _until_the_next_start(job: Job, entry: Entry) -> float:
    """On that entry's clock. It is infinite for the job's last start."""
    later = (each.node.started for each in job.entries if each.start > entry.start)
    return min(later, default=math.inf) - entry.node.started


class _Rank:
    """One rank's loaders. Times are the session's, which are its machine's plus `offset_s`."""

    def __init__(self, loaders: list[LoaderReadings], job: Job, offset_s: float, gaps: list[Gap]) -> None:
        self.number = loaders[0].entry.trial.rank
        self._replaced_at = offset_s + _until_the_next_start(job, loaders[0].entry)
        self._loaders = loaders
        self._job = job
        self._offset_s = offset_s
        self._gaps = gaps
        self._node = loaders[0].entry.node
        read = [each for loader in loaders for each in (loader.batches, loader.waits) if each.last]
        self.start = offset_s + max(self._node.since, min(each.column("start")[0] for each in read))
        self.end = offset_s + max(each.column("end")[-1] for each in read)

    def deliveries(self) -> tuple[Column, Column]:
        """The starts and the ends of the readings in which the training got batches, in order of their ends."""
        trained = [each.batches for each in self._loaders if _trains(self._job, each.entry)]
        starts, ends, batches = (
            np.concatenate([[], *(each.column(name) for each in trained)]) for name in ("start", "end", "batches")
        )
        order = np.argsort(ends[batches > 0])
        return starts[batches > 0][order] + self._offset_s, ends[batches > 0][order] + self._offset_s

    def steps_before(self, t: float) -> float:
        """The training's batches up to that moment, with those before the part that was read. NaN if not known."""
        counts = [0.0]
        for loader in self._loaders:
            if _trains(self._job, loader.entry):
                read = loader.batches.column("batches")
                [so_far] = loader.batches.spread(read, np.array([-math.inf, t - self._offset_s]))
                if self._node.since:
                    so_far += self._all_batches(loader.entry) - read.sum()
                counts.append(so_far)
        return float(np.max(counts))

    def _all_batches(self, entry: Entry) -> float:
        """Its batches since the session's start. A state that an earlier release saved lacks their count."""
        series = self._node.charts.get(entry.trial.loader_key, {}).get("step")
        first = self._job.trials_of(entry)[0].trial
        if series is None:
            return math.nan
        counted_since, *_ = series.whole[0]
        if counted_since > (first.measuring_since or math.inf) + _REPORTS_APART_S:
            return math.nan
        *_, count = series.recent[-1]
        return count

    def unwatched(self, edges: Column) -> Mask:
        """The rows before dltui came to a job, and those of which a rank that goes on has not told yet."""
        rows = np.zeros(len(edges) - 1, dtype=bool)
        if self._node.attached and self._loaders[0].entry.start == self._job.entries[0].start:
            rows |= _touching(edges, -math.inf, self.start)
        if self._node.attached or not all(each.entry.trial.is_over for each in self._loaders):
            rows |= _touching(edges, self.end, self._replaced_at)
        return rows

    def amounts(self, edges: Column) -> _Amounts:
        parts = [self._of_loader(loader, edges - self._offset_s) for loader in self._loaders]
        blank = _blank(self.unwatched(edges))
        amounts = (
            np.max([part.batches for part in parts], axis=0),  # One step may take a batch from each of two loaders.
            sum((part.samples for part in parts), blank),
            sum((part.tokens for part in parts), blank),
            sum((part.wait_s for part in parts), blank),
        )
        # What its log lacks at the end hides nothing once another has taken its place.
        return _Amounts(*(np.where(edges[1:] > self._replaced_at, np.nan_to_num(each), each) for each in amounts))

    def _of_loader(self, loader: LoaderReadings, edges: Column) -> _Amounts:
        if not loader.entry.trial.is_probed:
            return self._from_outside(loader, edges)
        nothing = np.zeros(len(edges) - 1)
        wait_s = loader.batches.in_rows("wait_s", edges)
        unknown = _in_gaps(loader.batches, edges, self._gaps)
        if self._node.mode != "run":  # Nothing is measured between a profile's trials.
            unknown |= loader.batches.misses(edges)
        elif feeding := self._job.feeding(loader.entry):
            # What a background thread waits is not what the training waits.
            wait_s = nothing if feeding.outer else nothing + math.nan
        if not _trains(self._job, loader.entry):
            return _Amounts(nothing, nothing, nothing, wait_s)
        return _Amounts(
            loader.batches.in_rows("batches", edges),
            loader.batches.in_rows("samples", edges) + _blank(unknown),
            loader.batches.in_rows("tokens", edges) + _blank(unknown),
            wait_s + _blank(unknown),
        )

    def _from_outside(self, loader: LoaderReadings, edges: Column) -> _Amounts:
        """Such a trial has no samples. It ends when a probe takes over."""
        trial = loader.entry.trial
        lasts = _touching(edges, -math.inf, trial.ended or math.inf)
        wait_s = loader.waits.in_rows("wait_s", edges) + _blank(lasts & loader.waits.misses(edges))
        return _Amounts(loader.batches.in_rows("batches", edges), _blank(lasts), _blank(lasts), wait_s)


def _edges(first: list[_Rank], start: float, end: float) -> Column:
    """The ends of the first rank's readings. The time in which it got no batch is cut into even rows."""
    starts, ends = np.concatenate([each.deliveries() for each in first], axis=1)
    silent_row_s = max(_SILENT_ROW_S, (end - start) / MOST_STRETCHES)
    silences = np.column_stack([np.append(start, ends), np.append(starts, end)])
    # Two loaders of one step end their readings at nearly the same moment.
    parts = [np.array([start]), ends[np.diff(ends, append=math.inf) >= SHORTEST_S / 3]]
    for since, until in silences[silences[:, 1] - silences[:, 0] >= SHORTEST_S]:
        parts.append(np.linspace(since, until, max(1, round((until - since) / silent_row_s)) + 1)[1:])
    edges = np.unique(np.concatenate(parts))
    return edges[edges >= start]


def _ranks(history: History, gaps: list[Gap], started: float | None) -> list[_Rank]:
    """The ranks that have readings, in order of their numbers."""
    job = Job(history.session.entries())
    logs = {id(reader.node): reader.path.name for reader in history.session.readers}
    loaders = defaultdict[tuple[int, int], list[LoaderReadings]](list)
    for loader in readings_of(history):
        loaders[loader.entry.trial.rank, id(loader.entry.node)].append(loader)
    ranks = []
    for (_, node), own in sorted(loaders.items(), key=lambda each: each[0][0]):
        own_gaps = [gap for gap in gaps if gap.what in ("measurements", "rows") and gap.file == logs[node]]
        ranks.append(_Rank(own, job, start_of(own[0].entry.node, started), own_gaps))
    return ranks


def start_of(node: Node, started: float | None) -> float:
    """When that machine's clock started, in seconds after `started`."""
    if started is None or node.lost_its_header:
        return 0
    return node.started - started


def _without_unwatched_ends(edges: Column, ranks: list[_Rank]) -> Column:
    """Ranks report at different moments, so the last rows of a running job lack some of them."""
    is_whole = np.ones(len(edges) - 1, dtype=bool)
    for rank in ranks:
        is_whole &= ~rank.unwatched(edges)
    whole = np.flatnonzero(is_whole)
    if not len(whole):
        return edges
    first, last = edges[whole[0]], edges[whole[-1] + 1]
    if first - edges[0] > _REPORTS_APART_S:
        first = edges[0]
    if edges[-1] - last > _REPORTS_APART_S:
        last = edges[-1]
    return edges[(first <= edges) & (edges <= last)]


def timeline_of(history: History, gaps: list[Gap]) -> Timeline:
    nodes = history.session.nodes
    started = next((node.started for node in nodes if not node.lost_its_header), None)
    ranks = _ranks(history, gaps, started)
    if not ranks or all(rank.end <= rank.start for rank in ranks):
        no_rows = np.zeros(0)
        return Timeline(started, np.zeros(1), no_rows, no_rows, no_rows, no_rows)
    first = [rank for rank in ranks if rank.number == ranks[0].number]  # It has one for each start of the job.
    edges = _edges(first, min(rank.start for rank in ranks), max(rank.end for rank in ranks))
    edges = _without_unwatched_ends(edges, ranks)
    batches, samples, tokens, wait_s = ranks[0].amounts(edges)
    for rank in ranks[1:]:
        amounts = rank.amounts(edges)
        if rank in first:
            batches = batches + amounts.batches
        samples = samples + amounts.samples
        tokens = tokens + amounts.tokens
        wait_s = np.maximum(wait_s, amounts.wait_s)
    if not any(entry.trial.tokens_per_s for entry in history.session.entries()):
        tokens = tokens + math.nan
    step: Column = (ranks[0].steps_before(edges[0]) + np.cumsum(batches)).round()
    if not step.any() and not any(entry.trial.is_probed for entry in history.session.entries()):
        step += math.nan
    seconds = np.diff(edges)
    return Timeline(started, edges, step, samples / seconds, tokens / seconds, np.clip(wait_s / seconds, 0, 1))
