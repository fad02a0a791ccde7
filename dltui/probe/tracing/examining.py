"""A close look at one visit to a costly step: what goes in, what comes out, what it reads and whether it draws."""

from __future__ import annotations

import inspect
from types import FrameType
from typing import Any

from dltui.probe.safety.inspecting import family_of, length_of
from dltui.probe.safety.read_counts import bytes_read
from dltui.probe.tracing.chunks import unpacked_bytes
from dltui.probe.tracing.digests import Digest
from dltui.probe.tracing.draws import Draws
from dltui.probe.tracing.operands import Operand, facts_of
from dltui.probe.tracing.steps import Step
from dltui.probe.tracing.variables import variables_of

_LEAST_LOOPED, _LEAST_COMPARED = 200, 5000
_LEAST_GROWTH = 3


def _arguments(frame: FrameType, variables: Any) -> list[Any]:
    code = frame.f_code
    count = code.co_argcount + code.co_kwonlyargcount
    count += bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
    first = 1 if code.co_name == "__init__" else 0
    return [variables.get(name) for name in (*code.co_varnames[first:count], *code.co_freevars)]


def _table(operand: Operand, name: str, value: Any) -> tuple[str, int, bool] | None:
    """A dictionary is not searched entry by entry, and a list is not compared so."""
    families = {
        "loop": ("list", "tuple", "dict", "array", "ndarray", "tensor"),
        "search": ("list", "tuple", "array", "ndarray"),
        "pass": ("list", "tuple", "dict"),
        "compare": ("array", "ndarray", "tensor"),
    }
    if family_of(value) not in families.get(operand.use, ()):
        return None
    length, in_a_loop = length_of(value) or 0, operand.use == "loop"
    if length < (_LEAST_LOOPED if in_a_loop else _LEAST_COMPARED):
        return None
    return name, length, in_a_loop


class Examination:
    """It holds none of the job's objects."""

    def __init__(self, step: Step, frame: FrameType, draws: Draws, lineage: int) -> None:
        """`lineage` is a checksum of the files that the sample has opened so far."""
        self._step = step
        self._draws = draws
        self._inputs = Digest()
        self._takes_bulk = False
        self._identities: dict[str, int] | None = None
        self._chunks = 0
        self._files_before = len(step.files)
        variables = variables_of(frame)
        if variables is None:
            self._inputs.is_whole = False
        elif step.site.line:
            self._take_operands(frame, variables, step.site.line.number)
        else:
            arguments = _arguments(frame, variables)
            for each in arguments:
                self._inputs.add_input(each)
            if frame.f_code.co_name == "__getitem__" and len(arguments) >= 2:
                self._chunks = unpacked_bytes(*arguments[:2])
            self._takes_bulk = self._inputs.is_bulk
        self._lineage = lineage if self._takes_bulk else 0
        self._drawn, self._read = draws.look(), bytes_read()

    def _take_operands(self, frame: FrameType, variables: Any, line: int) -> None:
        facts = facts_of(frame.f_code, line)
        self._identities = {name: id(value) for name, value in variables.items()}
        for operand in facts.operands:
            is_lasting = operand.variable == "self" or operand.variable not in variables
            for name, value in operand.resolve(variables, frame.f_globals):
                before, listed = self._inputs.bytes, self._inputs.numbers_in_lists
                self._inputs.add_input(value)
                # A line takes one row of the dataset's table, as a rule.
                rows = length_of(value) if is_lasting and self._inputs.numbers_in_lists > listed else 1
                self._step.numbers_in_lists = max(
                    self._step.numbers_in_lists, (self._inputs.numbers_in_lists - listed) / (rows or 1)
                )
                if is_lasting:
                    self._step.table = self._step.table or _table(operand, name, value)
                else:
                    self._takes_bulk |= self._inputs.is_bulk and self._inputs.bytes > 2 * before
        # The other lines of a statement have inputs too.
        self._inputs.is_whole &= not facts.iterates and not self._step.visits

    def _results(self, frame: FrameType, returned: Any) -> list[Any]:
        if returned is not None:
            return [returned]
        if (variables := variables_of(frame)) is None:
            return []
        if self._identities is not None:
            return [value for name, value in variables.items() if self._identities.get(name) != id(value)]
        if frame.f_code.co_name == "__init__" and frame.f_code.co_argcount:
            return [variables.get(frame.f_code.co_varnames[0])]
        return []

    def finish(self, frame: FrameType, returned: Any, ns: int) -> None:
        step, inputs = self._step, self._inputs
        result = Digest()
        read = (bytes_read() or 0) - (self._read or 0)
        values = self._results(frame, returned)
        for each in values:
            result.add(each)
        step.examined += 1
        step.read += max(0, read)
        step.drew |= self._draws.look() != self._drawn
        step.follows_draw |= self._drawn > 0
        step.takes_bulk |= self._takes_bulk
        step.classes |= inputs.opaque | result.opaque
        if result.has_frames:
            step.classes.add("av.VideoFrame")
        step.numbers_in_lists = max(step.numbers_in_lists, result.numbers_in_lists)
        if read > 0 or "h5py._hl.dataset" not in step.classes:  # HDF5 keeps the latest chunks unpacked.
            step.chunk_bytes += self._chunks
        step.result_bytes = max(step.result_bytes, result.bytes)
        has_decoded = read > 0 or (inputs.is_encoded and result.bytes > _LEAST_GROWTH * inputs.bytes)
        # A decoder reads ahead, so most frames come without a read.
        has_frames = result.has_frames or "cv2.VideoCapture" in inputs.opaque
        if has_frames or (has_decoded and not result.opaque and not step.site.loops):
            step.decoded += result.bytes

        # Copies of one file are different samples, so a result is told apart by the files that it comes from.
        origin = inputs.checksum, self._lineage, *step.files[self._files_before :]
        is_built = frame.f_code.co_name == "__init__" and not step.site.line
        checksum = None
        if result.is_telling:
            checksum = hash((result.checksum, *origin))
        elif result.opaque and inputs.is_whole and (inputs.bytes or is_built):
            checksum, step.is_object = hash(origin), True
        step.results.append((ns, checksum and checksum & 0xFFFFFFFFFFFF))
