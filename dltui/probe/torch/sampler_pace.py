"""Reading a sampler further ahead, or less far, without moving the generator that the user gave it.

When a RandomSampler runs out it draws one more permutation, and throws it away. How far ahead the loader reads decides
when that happens, and whether it happens at all in an epoch that is left early. The draw changes every later epoch, so
it is made when the unchanged loader would have made it.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dltui.probe.safety.inspecting import attributes
from dltui.probe.torch.sampler_safety import samplers_with_a_generator

PACED = "_dltui_paced"


class _PacedIndices:
    def __init__(self, indices: Iterator[Any], sampler: Any) -> None:
        self._indices, self._sampler = indices, sampler
        self._read: deque[Any] = deque()
        self._reads = self._reads_due = 0
        self._draw_due_at: int | None = None

    def __iter__(self) -> _PacedIndices:
        return self

    def __next__(self) -> Any:
        if not self._read:
            self._read_one()
        if not self._read:
            raise StopIteration
        return self._read.popleft()

    def _read_one(self) -> None:
        self._reads += 1
        generator = attributes(self._sampler).get("generator")
        is_early = generator is not None and self._reads > self._reads_due and self._draw_due_at is None
        before = generator.get_state() if is_early else None  # type: ignore[union-attr]
        self._read.extend(islice(self._indices, 1))
        if before is not None and not before.equal(generator.get_state()):  # type: ignore[union-attr]
            generator.set_state(before)  # type: ignore[union-attr]
            self._draw_due_at = self._reads

    def advance(self, reads: int) -> None:
        """The unchanged loader would have read this many more batches of indices by now."""
        self._reads_due += reads
        while self._reads < self._reads_due:
            self._read_one()
        if self._draw_due_at is not None and self._draw_due_at <= self._reads_due:
            self._draw_due_at = None
            sys.modules["torch"].randperm(len(self._sampler.data_source), generator=self._sampler.generator)


def keep_pace(iterator: Any, reads_due: int = 0) -> None:
    """Call this before the prefetch window changes. At an epoch's start, `reads_due` is the user's own window."""
    if reads_due or PACED not in vars(iterator):
        samplers = samplers_with_a_generator(iterator._index_sampler)
        paced = vars(iterator)[PACED] = _PacedIndices(iterator._sampler_iter, samplers[0]) if samplers else None
        if paced is not None:
            iterator._sampler_iter = paced
            paced.advance(reads_due)


def forget_pace(iterator: Any) -> None:
    vars(iterator).pop(PACED, None)


def note_delivery(iterator: Any) -> None:
    """For each batch that it hands over, a loader reads the indices of one more."""
    if (paced := vars(iterator).get(PACED)) is not None:
        paced.advance(1)
