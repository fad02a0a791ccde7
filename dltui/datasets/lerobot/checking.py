"""Every fault of a dataset that its metadata, its rows and the indexes of its videos show. Nothing is written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dltui.datasets.errors import DatasetError, MissingFile
from dltui.datasets.lerobot.catalog import Catalog
from dltui.datasets.lerobot.check_metadata import problems_of_metadata
from dltui.datasets.lerobot.check_rows import RowCheck, tables_in
from dltui.datasets.lerobot.check_statistics import StatisticsCheck
from dltui.datasets.lerobot.check_videos import VideoCheck
from dltui.datasets.lerobot.commands import conversion, with_ways_round
from dltui.datasets.lerobot.fixes import FETCH, KINDS
from dltui.datasets.lerobot.metadata import Metadata, Mistake
from dltui.datasets.lerobot.problems import DueToPointer, Problem, unreadable
from dltui.datasets.lerobot_names import INFO
from dltui.datasets.stores import Store

_INCOMPLETE = {"lfs_pointer", "missing", "unreadable"}


class _Check:
    def __init__(self, store: Store, progress: Callable[[str], None]) -> None:
        self._store = store
        self._progress = progress
        self._problems: dict[tuple[str, str], Problem] = {}
        self._episodes: dict[tuple[str, str], set[int]] = defaultdict(set)
        self._choice: list[int] = []
        """The episodes that lerobot-train could be asked for."""

    def note(self, problem: Problem) -> None:
        """Problems that read alike are one."""
        key = problem.kind, "" if problem.kind == "templates" else problem.message
        if self._problems.setdefault(key, problem).path != problem.path:
            self._problems[key] = replace(self._problems[key], path=None)
        self._episodes[key].update(problem.episodes)

    def _has(self, kinds: set[str]) -> bool:
        return any(kind in kinds for kind, _ in self._problems)

    def found(self) -> list[Problem]:
        listed = [replace(each, episodes=sorted(self._episodes[key])) for key, each in self._problems.items()]
        if self._has({"lfs_pointer"}):
            listed = [each for each in listed if not isinstance(each, DueToPointer)]
        if self._has({"lfs_pointer", "missing"}):
            listed = [each if each.kind in _INCOMPLETE else _after_fetching(each) for each in listed]
        else:
            listed = with_ways_round(listed, self._store, self._choice)
        return sorted(listed, key=lambda each: list(KINDS).index(each.kind))

    def pointers(self) -> None:
        if not self._store.remote and (paths := sorted(filter(self._store.is_pointer, self._store.files))):
            self.note(Problem("lfs_pointer", f"{_files(paths)} only a Git LFS pointer.", paths[0]))

    def dataset(self) -> None:
        self._progress("Reading the metadata")
        metadata = Metadata(self._store)
        if not metadata.packed:
            message = f"The format is {metadata.version}, and lerobot 0.6 and 0.7 read only v3.0."
            self.note(Problem("version", message, INFO, fix=conversion(self._store, metadata.version)))
        if partial := _partial_list(metadata):
            self.note(partial)
            return
        for problem in problems_of_metadata(self._store, metadata) if metadata.packed else ():
            self.note(problem)
        catalog = Catalog(self._store, None, skip_missing=True, checker=self.note)
        stated = metadata.episode_rows()
        if catalog.packed:
            self._choice = list(stated)
        self._order(catalog, stated)
        rows = RowCheck(catalog, stated, self.note)
        videos = VideoCheck(catalog, self.note)
        statistics = StatisticsCheck(catalog)
        if catalog.packed:
            rows.files(is_whole=not self._has(_INCOMPLETE))
        for done, episode in enumerate(catalog.episodes):
            self._progress(f"Checking episode {done + 1:,} of {len(catalog.episodes):,}")
            try:
                columns = rows.episode(episode)
            except DatasetError as error:
                self.note(unreadable(error, episode.data, [episode.number]))
                continue
            statistics.add(columns)
            videos.episode(episode, columns)
        videos.finish()
        is_whole = not self._has(_INCOMPLETE)
        if is_whole:
            self._totals(catalog)
        self._spare_files(catalog, is_whole)
        for problem in statistics.problems(is_whole):
            self.note(problem)

    def _order(self, catalog: Catalog, stated: dict[int, dict[str, Any]]) -> None:
        if not catalog.packed:
            return
        if moved := [number for place, number in enumerate(stated) if place != number]:
            message = "The episodes do not stand in the table at the places of their numbers."
            self.note(Problem("episode_order", message, "meta/episodes", moved))
        joined = tables_in(self._store, "meta/episodes")
        if any(path not in joined for path in catalog.metadata.episode_tables()):
            message = "lerobot finds the episodes table only as meta/episodes/FOLDER/NAME.parquet."
            self.note(Problem("metadata", message, "meta/episodes", fix="In a copy, put it there."))
        if hidden := [path for path in joined + tables_in(self._store, "data") if path not in self._store.files]:
            self.note(Problem("stray_rows", f"{_files(hidden)} hidden, and no part of the dataset.", hidden[0]))

    def _totals(self, catalog: Catalog) -> None:
        totals = {
            "total_episodes": len(catalog.episodes),
            "total_frames": sum(each.length for each in catalog.episodes),
            "total_tasks": len(catalog.tasks),
        }
        for name, true in totals.items():
            if (stated := catalog.metadata.info.get(name, true)) == true:
                continue
            message = f"{name} is {stated}, but there are {true:,}."
            if name == "total_episodes" and _exceeds(stated, true):
                message += " lerobot looks for the others on the Hub."
                self.note(Problem("metadata", message, INFO))
            else:
                self.note(Problem("totals", message, INFO))

    def _spare_files(self, catalog: Catalog, is_whole: bool) -> None:
        used = {each.data for each in catalog.episodes}
        unnamed = self._store.files - catalog.named_files - used
        joined = []
        if catalog.packed and is_whole:
            joined = tables_in(self._store, "data")
        last = max((place for place, path in enumerate(joined) if path in used), default=0)
        if stray := [path for path in joined[:last] if path in unnamed]:
            message = f"{_files(stray)} named by no episode, and its rows shift the others."
            self.note(Problem("stray_rows", message, stray[0]))
        if spare := sorted(path for path in unnamed - set(stray) if path.startswith(("data/", "videos/"))):
            self.note(Problem("unreferenced", f"{_files(spare)} named by no episode.", spare[0]))


def _after_fetching(problem: Problem) -> Problem:
    return replace(problem, fix=f"Check again once all files are there. {problem.fix or KINDS[problem.kind].fix}")


def _exceeds(stated: Any, true: int) -> bool:
    return isinstance(stated, (int, float)) and stated > true


def _partial_list(metadata: Metadata) -> Problem | None:
    """Finds a list of episodes that lacks a part. All else would then seem wrong, and mending would lose the rest."""
    listed, info = metadata.episodes(), metadata.info
    lacks_rows = _exceeds(info.get("total_frames"), sum(each.length for each in listed))
    if not (lacks_rows and _exceeds(info.get("total_episodes"), len(listed))):
        return None
    message = (
        f"{INFO} counts {info['total_episodes']:,} episodes, and the list of episodes has only {len(listed):,}. "
        "This looks like a partial copy, so the check ends here."
    )
    fix = f"{FETCH} If no copy has more, as after a recording that was cut off, write that list anew in a copy."
    return Problem("missing", message, metadata.episode_list, fix=fix)


def _files(paths: list[str]) -> str:
    if len(paths) == 1:
        return f"{paths[0]} is"
    return f"Each of {len(paths):,} files, such as {paths[0]}, is"


def problems_of(store: Store, progress: Callable[[str], None]) -> list[Problem]:
    """Errors first. Metadata that cannot be read ends the check."""
    check = _Check(store, progress)
    check.pointers()
    try:
        check.dataset()
    except MissingFile as error:
        check.note(Problem("missing", f"{error}."))
    except Mistake as error:
        check.note(Problem("metadata", f"{error}."))
    except DatasetError as error:
        check.note(unreadable(error))
    return check.found()
