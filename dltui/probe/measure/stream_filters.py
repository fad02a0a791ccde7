"""Where a stream's `__iter__` can pass a sample over. The traces tell whether it does, and after how much work."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from types import CodeType

from dltui.probe.measure.loop_code import MOST_CODE_BYTES, taker_at
from dltui.probe.safety.bytecode import steps_of, words_on
from dltui.probe.safety.source import SourceLine

_MOST_LINES = 30
_MOST_STEPS = 2000  # Each line and each loop costs a pass over the whole code.


def filters_in(code: CodeType) -> Iterator[tuple[SourceLine, list[SourceLine]]]:
    """Each line that skips, with the lines that run for a skipped sample. An iterator that is returned has none."""
    if len(code.co_code) > MOST_CODE_BYTES or len(steps_of(code)) > _MOST_STEPS:
        return
    for step, following in pairwise(steps_of(code)):
        if step.line is None:
            continue
        line, slices = SourceLine(code.co_filename, step.line), "islice" in words_on(code, step.line)
        if step.name == "FOR_ITER":
            taker = taker_at(code, step.offset, step.line)
            numbers = range(step.line, taker.line.number + 1)[:_MOST_LINES]
            if taker.only_yields and (taker.may_drop or slices):
                yield taker.line, [line._replace(number=number) for number in numbers]
        elif slices and following.name == "GET_YIELD_FROM_ITER":
            yield line, [line]
        elif slices and step.name.startswith("CALL") and following.name == "RETURN_VALUE":
            yield line, []
