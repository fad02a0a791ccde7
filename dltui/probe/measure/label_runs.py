"""Telling that an epoch's labels come class by class."""

from __future__ import annotations

from operator import gt, lt

_LEAST_LABELS = 64
_LEAST_RUN = 4


class LabelRuns:
    def __init__(self) -> None:
        self._last: list[int] = []
        self._labels = self._ups = self._downs = 0

    @property
    def are_mixed(self) -> bool:
        return bool(self._ups and self._downs)

    @property
    def are_sorted(self) -> bool:
        """A number that never changes is no label, and nor is one that each sample has to itself."""
        changes = self._ups + self._downs
        return not self.are_mixed and self._labels >= _LEAST_LABELS and 0 < _LEAST_RUN * changes <= self._labels

    def add(self, labels: list[int]) -> None:
        joined = self._last + labels
        self._labels += len(labels)
        self._ups += sum(map(lt, joined, joined[1:]))
        self._downs += sum(map(gt, joined, joined[1:]))
        self._last = joined[-1:]
