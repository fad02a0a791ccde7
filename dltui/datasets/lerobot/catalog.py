"""Where each episode's rows and frames really are. Where the metadata and the files disagree, the files are right."""

from __future__ import annotations

import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from dltui.datasets.errors import DatasetError, MissingFile
from dltui.datasets.lerobot.finding import mend_camera_folders, mend_v2_paths, mend_video_pointers
from dltui.datasets.lerobot.metadata import Episode, Metadata, parquet_file
from dltui.datasets.lerobot.problems import (
    Listener,
    Problem,
    Refuses,
    Warner,
    episodes_in_words,
    how_to_leave_out,
    unreadable,
)
from dltui.datasets.stores import Store
from dltui.model.errors import UsageError

# Up to this many data files are checked on opening. Past it, sound-looking metadata is checked as files are read.
_CHECKED_LOCAL_FILES = 2000
_CHECKED_REMOTE_FILES = 32
_CHECKS_AT_ONCE = 8


@dataclass
class Placed:
    number: int
    data: str
    first_row: int
    length: int
    videos: dict[str, tuple[str, float, float]]


class Sharing(NamedTuple):
    """The episodes of one video file in order: their numbers, their seconds in it, and their rows."""

    numbers: Any
    starts: Any
    ends: Any
    rows: Any

    @classmethod
    def of(cls, parts: list[tuple[int, float, float, int]]) -> Sharing:
        has_times = not any(math.isnan(start) for _, start, *_ in parts)
        return cls(*map(np.array, zip(*sorted(parts, key=lambda part: part[1] if has_times else 0), strict=True)))


def _episode_runs(file: Any) -> list[tuple[int, int, int]]:
    """Each stretch of rows with one episode_index: that number, its first row and its length."""
    numbers: list[int] = []
    starts: list[int] = []
    rows = 0
    for batch in file.iter_batches(columns=["episode_index"], use_threads=False):
        column = batch.column(0).to_numpy(zero_copy_only=False)
        for at in (0, *(np.flatnonzero(np.diff(column)) + 1).tolist()):
            if not numbers or numbers[-1] != column[at]:
                numbers.append(int(column[at]))
                starts.append(rows + at)
        rows += len(column)
    return list(zip(numbers, starts, np.diff([*starts, rows]).tolist(), strict=True))


class Catalog:
    def __init__(
        self,
        store: Store,
        wanted: Iterable[int] | None,
        skip_missing: bool = False,
        refuses: Refuses = Refuses.NOTHING,
        checker: Listener | None = None,
        exclude_cameras: Collection[str] = (),
    ) -> None:
        """A `checker` hears of every problem in place of the user, and all files are then looked at."""
        self.store = store
        self.note = checker or Warner(store.name, refuses)
        self._is_thorough = checker is not None
        self.repo_id: str | None = getattr(store, "repo_id", None)
        metadata = self.metadata = Metadata(store)
        self.undeclared_episodes: set[int] = set()
        self._undeclared_rows: dict[int, int] = {}
        self._unreadable_episodes: set[int] = set()
        self.ambiguous_tasks: set[int] = set()
        """The numbers that several tasks have."""
        self.ambiguous_episodes: set[int] = set()
        """Those that are listed at several places in the videos."""
        self.fps = metadata.fps
        self.packed = metadata.packed
        self.tasks = self._tasks(metadata.tasks())
        declared = self._declared(metadata.episodes())
        episodes = list(declared.values())
        cameras = self._wanted_cameras(exclude_cameras)
        mend_camera_folders(store, metadata.cameras, episodes, self.note)
        if not self.packed:
            mend_v2_paths(store, episodes, self.note)
        numbers = sorted(declared if wanted is None else {int(number) for number in wanted})
        if unknown := [number for number in numbers if number not in declared]:
            raise DatasetError(f"{store.name} has no episode {unknown[0]}; it declares {len(declared):,}")
        placed = self._place(declared, numbers)
        if wanted is None and not self._is_thorough:
            self._note_unlisted(len(declared))
        rows = self.lengths = {number: placed.get(number, episode).length for number, episode in declared.items()}
        self.recorded_lengths = self._recorded_lengths(episodes)
        """The stated lengths of the episodes that have since lost or gained rows."""
        for key in cameras if self.packed else ():
            mend_video_pointers(store, key, episodes, rows, self.fps, self._most_checked, self.note)
        self.absent_cameras = self._cameras_without_files(cameras, episodes)
        if self.absent_cameras and refuses is not Refuses.NOTHING:
            raise MissingFile(
                f"{store.name} declares {' and '.join(self.absent_cameras)}, but has no such video for "
                f"{episodes_in_words(numbers)}. Fetch the videos, or leave them out with "
                f"exclude_cameras={[*exclude_cameras, *self.absent_cameras]}."
            )
        for key in self.absent_cameras:
            self.note(Problem("camera", f"The camera {key} is declared but has no files; it is left out."))
        left_out = {*exclude_cameras, *self.absent_cameras}
        self.cameras = [key for key in cameras if key not in left_out]
        self.features = {key: each for key, each in metadata.features.items() if key not in left_out}
        self.sharing = self._sharing(episodes, rows)
        self.episodes = self._present(declared, placed, numbers, skip_missing)
        self.absent_episodes = set(numbers) - {each.number for each in self.episodes}
        named = (path for each in episodes for path in (each.data, *(at[0] for at in each.videos.values())))
        self.named_files = set(named) if self._is_thorough else set()
        """Those that the episodes point at. Only a check needs them."""

    @property
    def _most_checked(self) -> int:
        if self._is_thorough:
            return sys.maxsize
        if self.store.remote:
            return _CHECKED_REMOTE_FILES
        return _CHECKED_LOCAL_FILES

    def _declared(self, listed: list[Episode]) -> dict[int, Episode]:
        if twice := [number for number, times in Counter(each.number for each in listed).items() if times > 1]:
            message = f"The list of episodes has {episodes_in_words(twice)} more than once."
            self.note(Problem("repeated", message, self.metadata.episode_list, twice))
        declared = {episode.number: episode for episode in sorted(listed, key=lambda each: each.number)}
        self.ambiguous_episodes = {each.number for each in listed if each.videos != declared[each.number].videos}
        return declared

    def _recorded_lengths(self, episodes: list[Episode]) -> dict[int, int]:
        if self.metadata.info.get("total_frames") == sum(self.lengths.values()):  # Only the list is wrong.
            return {}
        return {each.number: each.length for each in episodes if each.length != self.lengths[each.number]}

    def _tasks(self, listed: list[tuple[int, str]]) -> dict[int, str]:
        """Of several tasks with one number, the first counts."""
        tasks: dict[int, str] = {}
        for number, text in listed:
            tasks.setdefault(number, text)
        self.ambiguous_tasks = {number for number, text in listed if tasks[number] != text}
        if self.ambiguous_tasks:
            self.note(Problem("tasks", f"Several tasks have the task_index {min(self.ambiguous_tasks)}."))
        return tasks

    def files(self) -> list[str]:
        """What reading these episodes needs."""
        needed = {path for path in self.store.files if path.startswith("meta/")}
        for episode in self.episodes:
            needed |= {episode.data, *(episode.videos[key][0] for key in self.cameras)}
        return sorted(needed)

    def has_undeclared_rows(self, after: int, count: int) -> bool:
        """Whether the episodes right after that one are lacking in the list, and whole ones add up to `count` rows."""
        number = after + 1
        while count > 0 and number in self._undeclared_rows:
            count -= self._undeclared_rows[number]
            number += 1
        return count == 0

    def _wanted_cameras(self, excluded: Collection[str]) -> list[str]:
        """Those that are stored as video."""
        if isinstance(excluded, str):
            raise UsageError(f"exclude_cameras must be a list, such as {[excluded]}")
        known = [key for key, each in self.metadata.features.items() if each.get("dtype") in ("video", "image")]
        for key in excluded:
            if key not in known:
                raise UsageError.unknown("camera", key, known)
        return [key for key in self.metadata.cameras if key not in excluded]

    def _cameras_without_files(self, cameras: list[str], episodes: Iterable[Episode]) -> list[str]:
        filmed = {key for each in episodes for key, place in each.videos.items() if place[0] in self.store.files}
        return [key for key in cameras if key not in filmed]

    def _place(self, declared: dict[int, Episode], numbers: list[int]) -> dict[int, Placed]:
        rows_before: dict[str, int] = defaultdict(int)
        stated = {}
        episodes = [declared[number] for number in sorted(declared)]
        for episode in episodes:
            if episode.data in self.store.files:
                stated[episode.number] = Placed(
                    episode.number, episode.data, rows_before[episode.data], episode.length, episode.videos
                )
                rows_before[episode.data] += episode.length
        offsets = zip(episodes, accumulate((episode.length for episode in episodes), initial=0), strict=False)
        sound = all(episode.offset in (None, offset) for episode, offset in offsets)
        if self.packed:
            files = sorted(
                path for path in self.store.files if re.fullmatch(r"data/.*\.parquet", path) or path in rows_before
            )
        else:
            files = [stated[number].data for number in numbers if number in stated]
            named = (re.fullmatch(r"data/.*episode_(\d+)\.parquet", path) for path in self.store.files)
            self._note_undeclared({int(each[1]) for each in named if each} - declared.keys())
        if len(files) > self._most_checked and sound and set(files) <= set(rows_before):
            return stated
        found = self._scan(files, numbers, declared)
        wrong = [number for number in numbers if number in found and stated.get(number) != found[number]]
        if wrong or not sound:
            message = "The episodes' pointers or offsets contradict the data files; the files were followed."
            self.note(Problem("pointers", message, self.metadata.episode_list, wrong))
        return found

    def _scan(self, files: list[str], numbers: list[int], declared: dict[int, Episode]) -> dict[int, Placed]:
        needed = {declared[number].data for number in numbers}
        owners = {episode.data: number for number, episode in declared.items()}

        def runs(path: str) -> list[tuple[int, int, int]]:
            try:
                with parquet_file(self.store, path) as file:
                    if not self.packed:
                        return [(owners[path], 0, file.metadata.num_rows)]
                    if "episode_index" not in file.schema_arrow.names:
                        raise DatasetError(f"{self.store.locate(path)} has no episode_index column")
                    return _episode_runs(file)
            except DatasetError as error:
                lost = [number for number in numbers if declared[number].data == path]
                if self._is_thorough:
                    self._unreadable_episodes.update(lost)
                    self.note(unreadable(error, path, lost))
                elif path in needed and self.store.remote:  # The fault may be the connection's.
                    raise
                elif path in needed:
                    raise DatasetError(f"{error}. {how_to_leave_out(lost, numbers)}") from None
                return []

        found: dict[int, Placed] = {}
        with ThreadPoolExecutor(_CHECKS_AT_ONCE if self.store.remote else 1) as pool:
            for path, own in zip(files, pool.map(runs, files), strict=True):
                for number, first_row, length in own:
                    if number in found and found[number].data == path:
                        raise DatasetError(
                            f"{self.store.locate(path)}: the rows of episode {number} do not stand together"
                        )
                    # A file left over from an edit may hold an episode again; the one pointed at wins.
                    if number in declared and length and (number not in found or declared[number].data == path):
                        found[number] = Placed(number, path, first_row, length, declared[number].videos)
                    elif number not in declared:
                        self._undeclared_rows[number] = length
        self._note_undeclared(set(self._undeclared_rows))
        return found

    def _sharing(self, episodes: list[Episode], rows: dict[int, int]) -> dict[str, Sharing]:
        by_file = defaultdict(list)
        for episode in episodes if self.packed else ():
            for path, start, end in dict.fromkeys(episode.videos.values()):
                by_file[path].append((episode.number, start, end, rows[episode.number]))
        return {path: Sharing.of(parts) for path, parts in by_file.items()}

    def _note_undeclared(self, numbers: set[int]) -> None:
        self.undeclared_episodes |= numbers
        if numbers:
            message = f"The data files hold {episodes_in_words(numbers)}, which the list of episodes lacks; left out."
            self.note(Problem("undeclared", message, self.metadata.episode_list, sorted(numbers)))

    def _note_unlisted(self, listed: int) -> None:
        counted = self.metadata.info.get("total_episodes")
        if isinstance(counted, int) and counted > listed + len(self.undeclared_episodes):
            message = f"meta/info.json counts {counted:,} episodes, and only the {listed:,} that are listed are read."
            self.note(Problem("totals", message, self.metadata.episode_list))

    def _present(
        self, declared: dict[int, Episode], placed: dict[int, Placed], numbers: list[int], skip_missing: bool
    ) -> list[Placed]:
        def missing(number: int) -> str | None:
            episode = declared[number]
            if number not in placed:
                lacks = "holds no rows of it" if episode.data in self.store.files else "is missing"
                return f"{self.store.locate(episode.data)} {lacks}"
            paths = (episode.videos.get(key, (f"videos/{key}",))[0] for key in self.cameras)
            return next(
                (f"{self.store.locate(path)} is missing" for path in paths if path not in self.store.files), None
            )

        absent = {number: reason for number in numbers if (reason := missing(number))}
        present = [placed[number] for number in numbers if number not in absent]
        if absent and not (skip_missing and present):
            number, reason = next(iter(absent.items()))
            raise MissingFile(f"episode {number}: {reason}. {how_to_leave_out(absent, numbers)}")
        if not present:
            raise DatasetError(f"{self.store.name} has no episodes")
        absent = {number: reason for number, reason in absent.items() if number not in self._unreadable_episodes}
        if absent:
            message = f"Only {len(present):,} of {len(numbers):,} episodes are present; the others are left out."
            self.note(Problem("missing", f"{message} The first: {next(iter(absent.values()))}.", None, list(absent)))
        return present
