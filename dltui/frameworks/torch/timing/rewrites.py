"""Noticing that a fetch changes what the dataset has stored for a sample. The engine tells whether that goes on.

The same few indices are watched in every process and epoch, so that their visits meet. Only checksums and the
direction of a change leave the process.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from time import perf_counter_ns, thread_time_ns
from typing import Any

from dltui.frameworks.torch.timing.tracer import Tracer
from dltui.frameworks.torch.timing.write_tracer import WriteTracer
from dltui.probe.measure.batches import leaves_of, some_indices
from dltui.probe.safety.inspecting import attributes, numbers_in
from dltui.probe.safety.mapped import readable
from dltui.probe.tracing.stored import Piece, Place, identity_of, stored_pieces
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.records import Rewrite, Writer

_WATCHED = 32
_READ_AT_FIRST, _FIRST_NS = 12, 5_000_000
_MOST_IN_A_FETCH = 6
_MOST_FOLLOWED = 12
_RESERVE_NS, _BUDGET = 40_000_000, 0.001
_OVERDRAFT_NS, _OVERDRAFT_IF_REWRITING_NS = 40_000_000, 200_000_000
"""What second visits may spend beyond that, once."""
_ENOUGH_REVISITS, _MOST_REVISITS = 36, 256
"""The watch ends after the first of these if nothing has changed."""
_MOST_INDICES = 1 << 16
_MOST_LEAVES, _VALUES_OF_A_LEAF = 256, 4096
_LEAST_CACHED = 4
_MOST_CHANGES = 4
_MOST_SEARCHES = 3
_DIRECTIONS = 64


def _has_moved(before: Piece, after: Piece) -> bool:
    if before.size != after.size:
        return True
    if before.values == after.values or len(before.values) != len(after.values):
        return False
    least = before.precision * max(filter(math.isfinite, map(abs, before.values)), default=0)
    return any(abs(new - old) > least for old, new in zip(before.values, after.values, strict=True))


def _direction(before: Piece, after: Piece) -> list[float]:
    """Of length 1. It is empty for a change of size."""
    if before.size != after.size:
        return []
    sums = [0.0] * min(_DIRECTIONS, len(before.values))
    for at, (old, new) in enumerate(zip(before.values, after.values, strict=True)):
        if math.isfinite(new - old):
            sums[at % _DIRECTIONS] += new - old
    length = math.hypot(*sums)
    return [round(each / length, 3) if 0 < length < math.inf else 0 for each in sums]


def _checksum(piece: Piece) -> int:
    """It is the same in every process, as only numbers go in."""
    return hash((piece.size, *filter(math.isfinite, piece.values)))


def _holds(batch: Any, number: float) -> bool:
    arrays = (readable(leaf) for _, leaf in leaves_of(batch))
    values = (value for array in arrays if array is not None for value in numbers_in(array, _VALUES_OF_A_LEAF) or ())
    return any(type(value) is float and math.isclose(value, number, rel_tol=1e-6) for value in values)


class _Sample:
    def __init__(self, pieces: dict[Place, Piece]) -> None:
        self.last = pieces
        self.visits = 0
        self.changed: set[Place] = set()
        self._was_blank = {place: piece.is_blank for place, piece in pieces.items()}
        self._added: set[Place] = set()

    def note(self, pieces: dict[Place, Piece]) -> None:
        """What the loading has added may be a cache of data, unless it begins as small as a history does."""
        self.last = pieces
        for place in pieces.keys() - self._was_blank.keys():
            self._was_blank[place] = pieces[place].is_blank or pieces[place].size < _LEAST_CACHED
            self._added.add(place)

    def changes(self, before: dict[Place, Piece], after: dict[Place, Piece]) -> list[Place]:
        """Of its data. Where the loading replaces something that it has added, it only keeps its latest result."""
        places = []
        for place, old in before.items():
            new = after.get(place)
            if new is None or self._was_blank.get(place, True) or not _has_moved(old, new):
                continue
            if place not in self._added or old.identity == new.identity:
                places.append(place)
        return places[:_MOST_CHANGES]


class RewriteWatch:
    """For one loader in one process. It reads what is stored for a few indices, before and after they are loaded."""

    def __init__(self, reporter: Reporter, is_in_consumer: bool) -> None:
        self.is_off = False
        self._reporter = reporter
        self._is_in_consumer = is_in_consumer
        self._length = self._revisits = self._looked_at = 0
        self._credit = float(_RESERVE_NS)
        self._watched: frozenset[int] = frozenset()
        self._samples: dict[int, _Sample] = {}
        self._is_rewriting = False
        self._searches_left = {False: _MOST_SEARCHES, True: _MOST_SEARCHES}
        """By whether the sample has changed before."""
        self._lent: dict[int, set[Place]] = {}
        """What the last batch handed to the training loop without a copy, by index."""

    def _can_afford(self) -> bool:
        now = perf_counter_ns()
        self._credit = min(_RESERVE_NS, self._credit + _BUDGET * (now - self._looked_at))
        self._looked_at = now
        return self._credit > -(_OVERDRAFT_IF_REWRITING_NS if self._is_rewriting else _OVERDRAFT_NS)

    def before(self, fetcher: Any, indices: Any, usual: Tracer) -> Visit | None:
        """None, unless this fetch loads a sample that is watched. A fault ends the watch, as it would recur."""
        lent, self._lent = self._lent, {}
        if not self._can_afford():
            return None
        began, cpu_before = perf_counter_ns(), thread_time_ns()
        try:
            self._look_at_what_was_lent(attributes(fetcher)["dataset"], lent)
            return self._begin_visit(attributes(fetcher), indices, usual)
        except Exception as error:
            self._reporter.connection.report_fault(error)
            self.is_off = True
            return None
        finally:
            self._credit -= thread_time_ns() - cpu_before
            usual.added_ns += perf_counter_ns() - began

    def _begin_visit(self, fetcher: dict[str, Any], indices: Any, usual: Tracer) -> Visit | None:
        most_revisits = _MOST_REVISITS if self._is_rewriting else _ENOUGH_REVISITS
        self.is_off = "dataset_iter" in fetcher or self._revisits >= most_revisits
        if self.is_off or not (asked := some_indices(indices, _MOST_INDICES)):
            return None
        self._choose_watched(fetcher["dataset"], max(asked) + 1)
        if not (chosen := self._choose_visited(self._watched.intersection(asked))):
            return None
        pieces = {index: stored_pieces(fetcher["dataset"], index) for index in chosen}
        return Visit(pieces, asked.index(chosen[0]), self._tracer_for(chosen[0], pieces[chosen[0]], usual))

    def _choose_visited(self, watched: frozenset[int]) -> list[int]:
        """Those that this process has loaded before come first, since only a second visit tells anything."""
        if not watched:
            return []
        followed = {index for index, sample in tuple(self._samples.items()) if sample.visits}
        known = sorted(watched & followed)[:_MOST_IN_A_FETCH]
        self._revisits += len(known)
        if self._credit <= 0:
            return known
        room = min(_MOST_IN_A_FETCH - len(known), max(0, _MOST_FOLLOWED - len(followed)))
        return known + sorted(watched - followed)[:room]

    def _choose_watched(self, dataset: Any, length: int) -> None:
        if length <= self._length:
            return
        is_first, self._length = not self._length, length
        stride = 1 << (length // _WATCHED).bit_length()
        self._watched = frozenset(range(stride - 1, length, stride))
        known = tuple(self._samples.items())  # Another thread may have an iterator of the same loader.
        self._samples = {index: sample for index, sample in known if index in self._watched}
        if is_first:  # Where windows overlap, other samples change these before their own turn comes.
            until = thread_time_ns() + _FIRST_NS
            for index in sorted(self._watched)[:_READ_AT_FIRST]:
                if thread_time_ns() < until:
                    self._sample(index, stored_pieces(dataset, index))

    def _sample(self, index: int, pieces: dict[Place, Piece]) -> _Sample:
        return self._samples.get(index) or self._samples.setdefault(index, _Sample(pieces))

    def _tracer_for(self, index: int, before: dict[Place, Piece], usual: Tracer) -> WriteTracer | None:
        """Once fetches are known to change stored data, a few are followed line by line.

        Only a sample that has changed before shows a line that puts it back as it was.
        """
        sample = self._sample(index, before)
        changed_before = sample.changed.union(sample.changes(sample.last, before))
        is_again = bool(changed_before)
        if not (self._is_rewriting and self._searches_left[is_again] and usual.may_trace):
            return None
        self._searches_left[is_again] -= 1

        def first_change() -> tuple[Place, Piece] | None:
            now = stored_pieces(usual.find_dataset(), index)
            return next(((place, now[place]) for place in sample.changes(before, now)), None)

        return WriteTracer(self._reporter, usual, first_change, changed_before)

    def after(self, fetcher: Any, visit: Visit, batch: Any) -> None:
        began, dataset = thread_time_ns(), attributes(fetcher).get("dataset")
        handed_on = set()
        if self._is_in_consumer:
            handed_on = {identity_of(leaf) for _, leaf in leaves_of(batch, most=_MOST_LEAVES)}
        for index, before in visit.pieces.items():
            sample, after = self._sample(index, before), stored_pieces(dataset, index)
            changed = [each for each in sample.changes(before, after) if _may_reach(batch, before[each], after[each])]
            meanwhile = sample.changes(sample.last, before)
            for place in changed:
                if place in meanwhile:
                    self._report(index, place, sample.last[place], before[place], "unknown", None)
                self._report(index, place, before[place], after[place], "loading", visit.tracer)
            sample.changed.update(changed)
            self._is_rewriting |= bool(changed)
            sample.note(after)
            sample.visits += 1
            if lent := {place for place, piece in after.items() if piece.size > 1 and piece.identity in handed_on}:
                self._lent[index] = lent
        self._credit -= thread_time_ns() - began

    def _look_at_what_was_lent(self, dataset: Any, lent: dict[int, set[Place]]) -> None:
        """The loop has had one step with it."""
        for index, places in tuple(lent.items()):
            now = stored_pieces(dataset, index)
            sample = self._sample(index, now)
            for place in places.intersection(sample.changes(sample.last, now)):
                self._report(index, place, sample.last[place], now[place], "loop", None)
                self._is_rewriting = True
            sample.note(now)

    def _report(
        self, index: int, place: Place, before: Piece, after: Piece, writer: Writer, tracer: WriteTracer | None
    ) -> None:
        rewrite: Rewrite = {
            "type": "rewrite",
            "index": index,
            "name": place.name,
            "before": _checksum(before),
            "after": _checksum(after),
            "growth": after.size - before.size,
            "direction": _direction(before, after),
            "writer": writer,
            "line": None,
            "is_arithmetic": False,
        }
        if tracer and (write := tracer.write) and write.place == place:
            is_again = place in tracer.changed_before
            self._searches_left[is_again] = 0
            self._reporter.tell_of(write.line)
            rewrite["line"], rewrite["is_arithmetic"] = write.line.name, write.is_arithmetic and is_again
        self._reporter.emit(rewrite)


@dataclass
class Visit:
    pieces: dict[int, dict[Place, Piece]]
    """What was stored before the fetch, by index."""
    first_position: int
    """Where the first of those is in the batch."""
    tracer: WriteTracer | None
    """It is to follow that sample."""


def _may_reach(batch: Any, before: Piece, after: Piece) -> bool:
    """A single number is a counter or a clock, unless it is a fraction that the batch holds."""
    if before.size != 1 or after.size != 1:
        return True
    return any(type(each) is float and each % 1 != 0 and _holds(batch, each) for each in after.values)
