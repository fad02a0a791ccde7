"""Finding the line of the user's code that changes a dataset's stored data, by looking after each of them."""

from __future__ import annotations

import dis
from collections.abc import Callable
from itertools import pairwise
from time import perf_counter_ns, thread_time_ns
from types import CodeType, FrameType
from typing import Any, NamedTuple

from dltui.frameworks.torch.timing.tracer import Tracer, Unit
from dltui.probe.measure.thread_times import ThreadTimes
from dltui.probe.safety.source import SourceLine
from dltui.probe.tracing.steps import Site
from dltui.probe.tracing.stored import Piece, Place
from dltui.probe.tracing.trace import Trace
from dltui.probe.transport.reporter import Reporter

_MOST_NS = 20_000_000
_IN_PLACE_METHODS = ("add_", "sub_", "mul_", "div_")


class Write(NamedTuple):
    place: Place
    line: SourceLine
    is_arithmetic: bool
    """Whether the line has an operation such as `*=`, whose result builds on what was there."""


def _has_arithmetic_in_place(code: CodeType, line: int) -> bool:
    spans = [range(start, end) for start, end, number in code.co_lines() if number == line]
    for earlier, step in pairwise(dis.get_instructions(code)):
        is_operator = step.opname.startswith("INPLACE_") or (step.opname == "BINARY_OP" and step.argrepr.endswith("="))
        is_method = step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _IN_PLACE_METHODS
        # The result of a call may just have been filled, as in `buffer.copy_(image).div_(255)`.
        is_method = is_method and not earlier.opname.startswith("CALL")
        if (is_operator or is_method) and any(step.offset in span for span in spans):
            return True
    return False


class WriteTracer(Tracer):
    """For one fetch. It follows one sample, and then the collating if it must, and reports no times."""

    def __init__(
        self,
        reporter: Reporter,
        usual: Tracer,
        first_change: Callable[[], tuple[Place, Piece] | None],
        changed_before: set[Place],
    ) -> None:
        super().__init__(reporter, None)
        self.changed_before = changed_before
        self.write: Write | None = None
        self._usual = usual
        self._first_change = first_change
        self._spent_ns = 0

    def wants_collating(self, collate: Any) -> bool:
        return True

    def _new_trace(self, unit: Unit) -> Trace | None:
        # What has changed already was changed by another sample, or by no line of the user's.
        if self.write or self.is_off or not self._usual.may_trace or self._first_change():
            return None
        self._spent_ns = 0
        return Trace(Site(unit), (), self._usual.fail, self._goes_on_after)

    def _goes_on_after(self, frame: FrameType, line: SourceLine) -> bool:
        began = thread_time_ns()
        if change := self._first_change():
            place, piece = change
            is_cleared = bool(piece.values) and piece.is_blank  # `buffer *= 0` builds on nothing.
            self.write = Write(place, line, not is_cleared and _has_arithmetic_in_place(frame.f_code, line.number))
        self._spent_ns += thread_time_ns() - began
        return self.write is None and self._spent_ns < _MOST_NS

    def _report(self, trace: Trace, unit: Unit, result: Any, index: Any, samples: int, began: ThreadTimes) -> None:
        trace.finish()
        self._usual.is_off |= trace.met_compiler
        self._usual.added_ns += max(0, perf_counter_ns() - began.wall - trace.ns)
