"""What is wrong with a dataset, and who hears of it.

The reader warns and goes on where the files prove which frame is right:

- The rows' timestamps drift, but the video is steady and has a frame for each row.
- The table of episodes contradicts the files, and the files prove what is right.
- A v2 path template is wrong, a camera's folder has another name, or `frame_index` is absent.
- The list of episodes lacks some. Those are left out.

It raises where they do not:

- A video's own clock is half a frame or more from its rows, as when a camera stalled or began late.
- A video has more or fewer frames than rows, and the timestamps do not give each row its frame.
- A row and a frame are both lost, and the clocks do not show that they belonged together.
- Rows are out of order, an episode is listed at two places, or two tasks have one number.
- A file that is to be read is absent, cut off or a Git LFS pointer, or its path leaves the folder.
- The format is v1, or too new.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from dltui.datasets.errors import DatasetError, LfsPointer
from dltui.datasets.notices import warn

_NAMED_RUNS = 8
"""A message names so many stretches of episodes."""
_SPELLED_RUNS = 50
"""With more stretches than this, an `episodes=` argument is too long to paste."""
_LISTED_NUMBERS = 8
"""A longer stretch is written as a range."""
_MOST_WARNINGS = 20
_SAID_FOR_ALL = ("pointers", "offsets", "timestamps")
"""The kinds whose one warning stands for all episodes."""
IN_DOUBT = "frames"
"""The kind of problem for which a frame may be wrong. All others are worked round, or left out."""
_SAID_FOR_EACH = (IN_DOUBT, "camera", "feature")
"""The kinds that get a warning for each case, up to `_MOST_WARNINGS`."""


class Refuses(Enum):
    """Which problems are errors. The others get a warning."""

    NOTHING = auto()
    """For a profile, whose rate does not depend on which frame a row gets."""
    DOUBTS = auto()
    """For training: a frame that may be wrong, and a camera that is absent."""
    EVERYTHING = auto()

    @classmethod
    def in_training(cls, strict: bool) -> Refuses:
        if strict:
            return cls.EVERYTHING
        return cls.DOUBTS


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    path: str | None = None
    episodes: Sequence[int] = ()
    fix: str | None = None
    """Where its kind's usual one does not fit."""


class DueToPointer(Problem):
    """It follows from a Git LFS pointer. A check names all pointers at once, and leaves this out."""


def unreadable(error: DatasetError, path: str | None = None, episodes: Sequence[int] = ()) -> Problem:
    if isinstance(error, LfsPointer):
        return DueToPointer("unreadable", f"{error}.", path, episodes)
    return Problem("unreadable", f"{error}.", path, episodes)


Listener = Callable[[Problem], None]


class InDoubt(DatasetError):
    """The files do not prove what belongs to some episodes' rows."""

    def __init__(self, message: str, episodes: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.episodes = episodes


class RefusedAsStrict(DatasetError):
    """The fault could be worked round, but the user has asked for an error."""

    def __init__(self, message: str, fault: str = "") -> None:
        super().__init__(message)
        self.fault = fault or message
        """The message without its mention of `strict`."""


def runs_of(numbers: Iterable[int]) -> list[list[int]]:
    """The first and the last of each stretch of consecutive numbers."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return runs


def how_to_leave_out(faulty: Iterable[int], chosen: Iterable[int]) -> str:
    """A sentence with the argument that reads the other episodes, ready to be pasted."""
    unwanted = set(faulty)
    runs = runs_of(number for number in chosen if number not in unwanted)
    if not runs:
        return "No other episode is left to choose with episodes=."
    if len(runs) > _SPELLED_RUNS:
        return f"To leave out {episodes_in_words(unwanted)}, list only the others in episodes=."
    parts: list[str] = []
    for first, last in runs:
        if last - first < _LISTED_NUMBERS:
            parts += map(str, range(first, last + 1))
        else:
            parts.append(f"*range({first}, {last + 1})")
    return f"To leave out {episodes_in_words(unwanted)}, pass episodes=[{', '.join(parts)}]."


def episodes_in_words(numbers: Iterable[int]) -> str:
    """Such as `episodes 0-3, 7`."""
    runs = runs_of(numbers)
    named = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:_NAMED_RUNS]]
    if len(runs) == 1 and runs[0][0] == runs[0][1]:
        return f"episode {named[0]}"
    if len(runs) > _NAMED_RUNS:
        return f"episodes {', '.join(named)} and more"
    return f"episodes {', '.join(named)}"


class Warner:
    """Raises at the problems that it refuses. It warns once of each other kind, and of each doubt about frames."""

    def __init__(self, dataset: str, refuses: Refuses) -> None:
        self._dataset = dataset
        self._refuses = refuses
        self._said: set[str] = set()
        self._counts = Counter[str]()

    def __call__(self, problem: Problem) -> None:
        if problem.kind == IN_DOUBT and self._refuses is not Refuses.NOTHING:
            raise InDoubt(f"{self._dataset}: {problem.message}", problem.episodes)
        if self._refuses is Refuses.EVERYTHING:
            fault = f"{self._dataset}: {problem.message}"
            raise RefusedAsStrict(f"{fault} This is an error because of strict=True.", fault)
        most = _MOST_WARNINGS if problem.kind in _SAID_FOR_EACH else 1
        if problem.message in self._said or self._counts[problem.kind] >= most:
            return
        self._said.add(problem.message)
        self._counts[problem.kind] += 1
        text = problem.message
        if self._counts[problem.kind] == _MOST_WARNINGS:
            text += " No more of these are named; `dltui check` lists all."
        if problem.kind in _SAID_FOR_ALL and problem.episodes:
            text += f" It was first seen in {episodes_in_words(problem.episodes)}."
        warn(text, self._dataset)
