"""Where each episode's rows and frames really are. Where the metadata and the files disagree, the files are right."""

from __future__ import annotations

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from dltui.datasets.errors import DatasetError, DatasetWarning, MissingFile
from dltui.datasets.lerobot.metadata import Episode, Metadata, parquet_file
from dltui.datasets.stores import Store
from dltui.probe.measure.spans import notice

# Up to this many data files are checked on opening. Past it, sound-looking metadata is checked as files are read.
_CHECKED_LOCAL_FILES, _CHECKED_REMOTE_FILES = 2000, 32
_CHECKS_AT_ONCE = 8


@dataclass
class Placed:
    number: int
    data: str
    first_row: int
    length: int
    videos: dict[str, tuple[str, float, float]]


class Catalog:
    def __init__(self, store: Store, wanted: Iterable[int] | None, skip_missing: bool = False) -> None:
        self.store = store
        self._warned: set[str] = set()
        metadata = Metadata(store)
        self.fps, self.packed, self.tasks = metadata.fps, metadata.packed, metadata.tasks()
        declared = {episode.number: episode for episode in metadata.episodes()}
        self._mend_paths(declared.values())
        self.cameras = self._cameras_with_files(metadata.cameras, declared.values())
        absent = set(metadata.cameras) - set(self.cameras)
        self.features = {key: feature for key, feature in metadata.features.items() if key not in absent}
        numbers = sorted(declared if wanted is None else {int(number) for number in wanted})
        if unknown := [number for number in numbers if number not in declared]:
            raise DatasetError(f"{store.name} has no episode {unknown[0]}; it declares {len(declared):,}")
        placed = self._place(declared, numbers)
        self.sharing = self._sharing(declared, placed)
        """For each video file: its frames if it has one for every row, and each episode's first."""
        self.episodes = self._present(declared, placed, numbers, skip_missing)

    def warn(self, kind: str, text: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            if not notice(text):
                warnings.warn(f"{self.store.name}: {text}", DatasetWarning, stacklevel=2)

    def files(self) -> list[str]:
        """What reading these episodes needs."""
        needed = {path for path in self.store.files if path.startswith("meta/")}
        for episode in self.episodes:
            needed |= {episode.data, *(episode.videos[key][0] for key in self.cameras)}
        return sorted(needed)

    def _mend_paths(self, episodes: Iterable[Episode]) -> None:
        """A v2 file is named after its episode, so it can be found even where the template is wrong."""
        if self.packed:
            return
        files, by_name = self.store.files, defaultdict(list)
        for path in files:
            by_name[os.path.basename(path)].append(path)

        def found(path: str, folder: str) -> str:
            if path in files:
                return path
            alike = [each for each in by_name.get(os.path.basename(path), ()) if folder in each.split("/")]
            if len(alike) == 1:
                self.warn("templates", f"The path templates do not match the folders: {path} was found as {alike[0]}.")
            return alike[0] if len(alike) == 1 else path

        for episode in episodes:
            episode.data = found(episode.data, "data")
            episode.videos = {key: (found(path, key), *times) for key, (path, *times) in episode.videos.items()}  # type: ignore[misc]

    def _cameras_with_files(self, cameras: list[str], episodes: Iterable[Episode]) -> list[str]:
        filmed = {key for each in episodes for key, place in each.videos.items() if place[0] in self.store.files}
        for key in cameras:
            if key not in filmed:
                self.warn(key, f"The camera {key} is declared but has no files; it is left out.")
        return [key for key in cameras if key in filmed]

    def _place(self, declared: dict[int, Episode], numbers: list[int]) -> dict[int, Placed]:
        rows_before: dict[str, int] = defaultdict(int)
        stated, episodes = {}, [declared[number] for number in sorted(declared)]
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
        many = len(files) > (_CHECKED_REMOTE_FILES if self.store.remote else _CHECKED_LOCAL_FILES)
        if many and sound and set(files) <= set(rows_before):
            return stated
        needed = {declared[number].data for number in numbers}
        found = self._scan(files, needed, declared)
        if not sound or any(stated.get(number) != found[number] for number in numbers if number in found):
            self.warn(
                "pointers", "The episodes' pointers or offsets contradict the data files; the files were followed."
            )
        return found

    def _scan(self, files: list[str], needed: set[str], declared: dict[int, Episode]) -> dict[int, Placed]:
        owners = {episode.data: number for number, episode in declared.items()}

        def runs(path: str) -> list[tuple[int, int, int]]:
            try:
                with parquet_file(self.store, path) as file:
                    if not self.packed:
                        return [(owners[path], 0, file.metadata.num_rows)]
                    if "episode_index" not in file.schema_arrow.names:
                        raise DatasetError(f"{self.store.locate(path)} has no episode_index column")
                    column = file.read(["episode_index"], use_threads=False).column(0).to_numpy()
            except DatasetError:
                if path in needed:
                    raise
                return []
            starts = [0, *(np.flatnonzero(np.diff(column)) + 1).tolist()] if len(column) else []
            return [(int(column[a]), a, b - a) for a, b in zip(starts, [*starts[1:], len(column)], strict=False)]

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
        return found

    def _sharing(
        self, declared: dict[int, Episode], placed: dict[int, Placed]
    ) -> dict[str, tuple[int, dict[int, int]]]:
        by_file = defaultdict(list)
        for number, episode in declared.items() if self.packed else ():
            for path, start, _ in episode.videos.values():
                by_file[path].append((start, number, placed.get(number, episode).length))
        sharing = {}
        for path, parts in by_file.items():
            parts.sort()
            *firsts, total = accumulate((length for *_, length in parts), initial=0)
            sharing[path] = total, {number: first for (_, number, _), first in zip(parts, firsts, strict=True)}
        return sharing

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
            others = f"; episodes={[each.number for each in present[:5]]} reads some that are there" * bool(present)
            raise MissingFile(f"episode {number}: {reason}{others}")
        if not present:
            raise DatasetError(f"{self.store.name} has no episodes")
        if absent:
            self.warn(
                "absent", f"Only {len(present):,} of {len(numbers):,} episodes are present; the others are left out."
            )
        return present
