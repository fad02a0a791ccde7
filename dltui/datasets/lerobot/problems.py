"""What is wrong with a dataset, and who hears of it."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from dltui.datasets.errors import DatasetError, DatasetWarning
from dltui.probe.measure.spans import notice

_NAMED_RUNS, _MOST_DOUBTS = 8, 20
_SAID_FOR_ALL = ("pointers", "offsets", "timestamps")
BECAUSE_STRICT = "This is an error because of strict=True."
IN_DOUBT = "frames"
"""The kind of problem for which a frame may be wrong. All others are worked round, or left out."""


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    path: str | None = None
    episodes: Sequence[int] = ()
    fix: str | None = None
    """Where its kind's usual one does not fit."""


Listener = Callable[[Problem], None]


def episodes_in_words(numbers: Iterable[int]) -> str:
    """Such as `episodes 0-3, 7`."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    named = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:_NAMED_RUNS]]
    is_one = len(runs) == 1 and runs[0][0] == runs[0][1]
    return f"episode{'s' * (not is_one)} {', '.join(named)}" + " and more" * (len(runs) > _NAMED_RUNS)


class Warner:
    """Warns once of each kind of problem, and of each doubt about frames. If strict, it raises in place of that."""

    def __init__(self, dataset: str, strict: bool) -> None:
        self._dataset, self._strict = dataset, strict
        self._said: set[str] = set()
        self._counts = Counter[str]()

    def __call__(self, problem: Problem) -> None:
        if self._strict:
            raise DatasetError(f"{self._dataset}: {problem.message} {BECAUSE_STRICT}")
        most = _MOST_DOUBTS if problem.kind in (IN_DOUBT, "camera", "feature") else 1
        if problem.message in self._said or self._counts[problem.kind] >= most:
            return
        self._said.add(problem.message)
        self._counts[problem.kind] += 1
        is_last = self._counts[problem.kind] == _MOST_DOUBTS
        text = problem.message + " No more of these are named; `dltui check` lists all." * is_last
        if problem.kind in _SAID_FOR_ALL and problem.episodes:
            text += f" It was first seen in {episodes_in_words(problem.episodes)}."
        if not notice(text):
            warnings.warn(f"{self._dataset}: {text}", DatasetWarning, stacklevel=2)
