"""Noticing batches that a job takes and throws away.

The times of the calls show which batches were followed by no step. That alone proves nothing, as a job may collect a
few batches for one step, or only add them up. So a few in a row are followed: each must be freed at once, and either
the code that took it can skip it, or it never reached that code.

No reference to a batch is kept, not even a weak one, as `ndarray.resize` and `torch.utils.swap_tensors` would then
raise. Only a tensor's storage is followed. Of any other batch, the code alone must tell.
"""

from __future__ import annotations

import weakref
from collections import deque
from functools import partial
from itertools import pairwise
from operator import sub
from time import perf_counter_ns
from typing import Any, NamedTuple

from dltui.probe.measure.loop_code import Taker, present_taker
from dltui.probe.measure.sizes import size_of
from dltui.probe.safety.inspecting import fields_of, storage_of
from dltui.probe.safety.source import SourceLine
from dltui.probe.transport.reporter import Reporter

_NO_STEP_NS = 1_000_000
_FREEING_NS_A_BYTE = 0.3
_LEAST_CALL_NS = 30_000  # Quicker calls are too many to look at, and hardly worth saving.
_IN_A_ROW = 8
_FIRST_PAUSE_NS, _LONGEST_PAUSE_NS = 100_000_000, 10 * 10**9
_LEAST_STEPS = 0.1  # Fewer may be the moments in which a bare loop had no core.
_LONG_RUN = 32
_STEADY = 4
_EAGER_EPOCHS = 4
_STEP_OVER_NO_STEP = _ENOUGH_STEPS = 8
_WIDTH, _DEPTH = 8, 3


class _Followed(NamedTuple):
    start: int
    end: int
    taker: Taker | None
    reference: weakref.ref[Any] | None
    freed: deque[int]


def _storage_in(value: Any, depth: int = 0) -> Any:
    if (storage := storage_of(value)) is not None:
        return storage
    fields = (fields_of(value, _WIDTH) or ()) if depth < _DEPTH else ()
    return next((found for _, each in fields if (found := _storage_in(each, depth + 1)) is not None), None)


def _follow(start: int, end: int, batch: Any) -> _Followed:
    """The callback runs no Python code, in which the exception of a signal handler would be lost."""
    storage, freed = _storage_in(batch), deque[int]()
    note = partial(next, map(freed.append, iter(perf_counter_ns, None)))
    reference = None if storage is None else weakref.ref(storage, note)
    return _Followed(start, end, present_taker(), reference, freed)


class Discards:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.no_step_ns = _NO_STEP_NS
        self.followed: list[_Followed] = []
        self._due, self._pause_ns = 0, _FIRST_PAUSE_NS
        self._line: SourceLine | None = None
        self._are_thrown: bool | None = None
        """Of the last that were followed. None if they were freed at once by code that seems to use them."""
        self._has_looked = False
        self._thrower: Taker | None = None
        self._unjudged = self._unjudged_ns = 0.0
        self._least_step_ns = self._epochs = self._steps = self._steps_in_a_row = 0
        self._doubtful: Taker | None = None
        self._stepper: Taker | None = None
        """The code that has made steps since the doubtful one made none."""
        self._has_stepped = False

    def begin_epoch(self) -> None:
        self.followed = []
        self._epochs += 1
        if self._epochs <= _EAGER_EPOCHS:  # The first passes may each be made by another loop.
            self._due, self._pause_ns = 0, _FIRST_PAUSE_NS

    def note_call(self, start: int, end: int, batch: Any, step_ns: int) -> None:
        """In the job's thread. While some are followed, it must be told of every call."""
        if self._doubtful and self._stepper is None and step_ns > self._least_step_ns and self._steps_in_a_row:
            self._stepper = present_taker()
        if not self.followed:
            if end < self._due or end - start < _LEAST_CALL_NS:
                return
            self._due, self._pause_ns = end + self._pause_ns, min(2 * self._pause_ns, _LONGEST_PAUSE_NS)
            self.no_step_ns = _NO_STEP_NS + round(_FREEING_NS_A_BYTE * size_of(batch).bytes)
            if step_ns > self.no_step_ns and not self._unjudged:
                return
        self.followed.append(_follow(start, end, batch))
        if len(self.followed) >= _IN_A_ROW:
            followed, self.followed = self.followed, []
            self._judge(followed)

    def _is_freed_at_once(self, followed: list[_Followed]) -> bool:
        """Whether the first of these is. The time in later calls does not count."""
        first = followed[0]
        if not first.freed:
            return False
        at = first.freed[0]
        in_calls = sum(max(0, min(at, each.end) - each.start) for each in followed[1:])
        return at - first.end - in_calls < 3 * self.no_step_ns

    def _judge(self, followed: list[_Followed]) -> None:
        gaps = [later.start - each.end for each, later in pairwise(followed[:-1])]
        hasty = [at for at, gap in enumerate(gaps) if gap < self.no_step_ns]
        taker = followed[hasty[0] if hasty else 0].taker
        if not hasty or taker is None:
            return
        self._has_looked, self._are_thrown = True, False
        self._least_step_ns = min(_STEP_OVER_NO_STEP * min(gaps), _STEP_OVER_NO_STEP * _NO_STEP_NS)
        if followed[hasty[0]].reference is None or taker.only_counts:
            is_sure = taker.may_ignore and not taker.collects
            is_possible = taker.holds and not (taker.may_drop or taker.collects)
        else:
            freed = [at for at in hasty if self._is_freed_at_once(followed[at:])]
            if 2 * len(freed) <= len(hasty):
                return
            never_arrived = all(followed[at].freed[0] < followed[at + 1].start for at in freed)
            is_sure = taker.may_drop and not taker.collects
            if taker.holds and never_arrived:
                is_sure, taker = True, taker._replace(winds_forward=taker.hands_on)
            is_possible = taker.may_drop or never_arrived
        if is_sure:
            self._are_thrown = True
            self._tell_of(taker)
        elif is_possible and len(hasty) == len(gaps) and not self._has_stepped:
            self._are_thrown = self._stepper = None
            self._doubtful = taker

    def _tell_of(self, taker: Taker) -> None:
        """Its line is told once the loop is known to be for more than timing its loader."""
        self._thrower = taker
        if taker.line != self._line and (taker.winds_forward or self._steps >= _ENOUGH_STEPS):
            self._line = taker.line
            self._reporter.tell_of(sites={"discards": taker.line}, traits={"winds_forward": taker.winds_forward})

    def tally(self, starts: list[int], ends: list[int], last_end: int | None, waited_ns: float) -> None:
        """Every call, some time after it."""
        if waited_ns < _LEAST_CALL_NS * len(ends):
            return
        gaps = list(map(sub, starts[1:], ends))
        if last_end is not None:
            gaps.append(starts[0] - last_end)
        hasty = sum(map(self.no_step_ns.__gt__, gaps))
        steps = sum(map(max(2 * self.no_step_ns, self._least_step_ns).__lt__, gaps))
        self._unjudged += hasty
        self._unjudged_ns += waited_ns * hasty / max(len(gaps), 1)
        self._steps_in_a_row = self._steps_in_a_row + steps if steps == len(gaps) else 0
        if self._steps_in_a_row >= _STEADY:
            self._note_steady_steps()
        if self._has_looked and self._are_thrown is not None:
            if self._are_thrown and self._unjudged:
                self._reporter.add_count("discarded.batches", self._unjudged)
                self._reporter.add_count("discarded.wall", self._unjudged_ns)
            self._unjudged = self._unjudged_ns = 0
        if steps > _LEAST_STEPS * len(gaps) and self._thrower:
            self._steps += steps
            self._tell_of(self._thrower)
            self._reporter.add_count("discarded.steps", steps)

    def _note_steady_steps(self) -> None:
        """A loop that makes a step for each batch has made none for a long run of them, so it never had those."""
        self._has_stepped = True
        if self._are_thrown is None and self._doubtful and self._stepper:
            self._are_thrown = self._unjudged >= _LONG_RUN and self._stepper.line == self._doubtful.line
            if self._are_thrown:
                self._tell_of(self._doubtful)
