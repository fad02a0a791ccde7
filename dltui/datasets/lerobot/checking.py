"""Every fault of a dataset that shows without decoding a frame. Nothing is written."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dltui.datasets.errors import DatasetError
from dltui.datasets.lerobot.catalog import Catalog, Placed
from dltui.datasets.lerobot.footage import Footage
from dltui.datasets.lerobot.problems import IN_DOUBT, Problem
from dltui.datasets.lerobot.rows import Columns, Rows
from dltui.datasets.lerobot.statistics import Statistics
from dltui.datasets.lerobot_names import INFO
from dltui.datasets.stores import Store
from dltui.datasets.video.index import VideoIndex

_REWRITE = "Write the episodes table anew from the files. lerobot trusts it, and would read the wrong rows or frames."
_STATISTICS = (
    "`lerobot-edit-dataset --repo_id local/NAME --root DATASET --new_root COPY --operation.type recompute_stats` "
    "computes them, in a copy."
)
KINDS: dict[str, tuple[str, str]] = {
    "lfs_pointer": ("error", "Run `git lfs pull` in the dataset."),
    "unreadable": ("error", "Copy or download the file again. If its recording was cut off, delete those episodes."),
    "missing": ("error", "Download the files, or train on the other episodes with `episodes=`."),
    "fps": ("error", "Correct fps in meta/info.json. Other faults of frames may follow from this one."),
    IN_DOUBT: (
        "error",
        "If fps, offsets and the order of rows are right, encode the video again, or delete these episodes.",
    ),
    "repeated": ("error", "Delete the repeated entries. lerobot goes by position, and would read the wrong frames."),
    "episode_order": (
        "error",
        "Sort the episodes table, and number the episodes from 0 without a gap. lerobot goes by position, "
        "and would read the wrong frames.",
    ),
    "stray_rows": ("error", "Move it out of the dataset. lerobot reads every data file, so its rows shift the others."),
    "late_video": ("error", "Make it start at 0: `ffmpeg -i IN.mp4 -c copy OUT.mp4`. lerobot finds no frame in it."),
    "pointers": ("error", _REWRITE),
    "video_pointers": ("error", _REWRITE),
    "offsets": ("error", _REWRITE),
    "index": ("error", "Sort the rows, or correct these columns: `frame_index` counts from 0 in each episode."),
    "templates": ("error", "Correct data_path and video_path in meta/info.json."),
    "camera": ("error", "Give the camera a folder of its own name, or take it out of meta/info.json."),
    "feature": ("error", "Correct the feature in meta/info.json, or take it out."),
    "tasks": ("error", "Give each task one task_index, and use it in the tasks table and in the rows."),
    "timestamps": ("error", "Set timestamp to frame_index / fps. lerobot finds frames by it."),
    "bad_values": ("error", "Mend these rows or delete these episodes, and compute the statistics again."),
    "bad_statistics": ("error", f"Compute the statistics again. {_STATISTICS}"),
    "task_order": ("warning", "Sort the tasks table by task_index. lerobot goes by position."),
    "undeclared": ("warning", "Add them to the list of episodes, or delete their rows."),
    "frame_index": ("warning", "Add the column, counting from 0 in each episode."),
    "totals": ("warning", "Correct the totals in meta/info.json."),
    "unreferenced": ("warning", "Move them out of the dataset, if they are left from an edit."),
    "no_statistics": ("warning", f"Policies normalise with statistics. {_STATISTICS}"),
    "stale_statistics": ("warning", f"Compute the statistics again. {_STATISTICS}"),
    "constant": ("warning", "Leave these values out of the policy, or normalise them with a deviation of 1."),
    "slow_to_seek": (
        "warning",
        "Encode the videos again with a keyframe every 2 frames, as lerobot does. "
        "`dltui bench DATASET --set encoding=original,av1-g2,h264-g2` shows the gain, and prints the command.",
    ),
}
"""Each kind of problem, with its severity and its fix."""
_MOST_DECODED_FOR_A_FRAME, _OTHER_RATE, _LATE_FRAMES = 4, 0.05, 0.5


class _Check:
    def __init__(self, store: Store, progress: Callable[[str], None]) -> None:
        self._store, self._progress = store, progress
        self.problems: dict[tuple[str, str], Problem] = {}
        self._rates: dict[str, tuple[float, list[int]]] = {}
        """Each video's frames a second, and its episodes."""
        self._episodes: dict[tuple[str, str], set[int]] = {}

    def note(self, problem: Problem) -> None:
        """Problems that read alike are one."""
        key = problem.kind, "" if problem.kind == "templates" else problem.message
        if self.problems.setdefault(key, problem).path != problem.path:
            self.problems[key] = replace(self.problems[key], path=None)
        self._episodes.setdefault(key, set()).update(problem.episodes)

    def found(self) -> list[Problem]:
        has_pointers = any(kind == "lfs_pointer" for kind, _ in self.problems)
        listed = (replace(each, episodes=sorted(self._episodes[key])) for key, each in self.problems.items())
        kept = (each for each in listed if not (has_pointers and "git lfs pull" in each.message))
        return sorted(kept, key=lambda each: list(KINDS).index(each.kind))

    def pointers(self) -> None:
        if not self._store.remote and (paths := sorted(filter(self._store.is_pointer, self._store.files))):
            self.note(Problem("lfs_pointer", f"{_files(paths)} only a Git LFS pointer.", paths[0]))

    def dataset(self) -> None:
        self._progress("Reading the metadata")
        catalog = Catalog(self._store, None, skip_missing=True, checker=self.note)
        rows, footage, statistics = Rows(catalog), Footage(catalog), Statistics()
        stated = catalog.metadata.episode_rows()
        if catalog.packed and (moved := [number for place, number in enumerate(stated) if place != number]):
            message = "The episodes do not stand in the table at the places of their numbers."
            self.note(Problem("episode_order", message, "meta/episodes", moved))
        is_whole = not {"missing", "unreadable"} & {kind for kind, _ in self.problems}
        for done, episode in enumerate(catalog.episodes):
            self._progress(f"Checking episode {done + 1:,} of {len(catalog.episodes):,}")
            try:
                columns = rows.columns(episode)
            except DatasetError as error:
                self.note(Problem("unreadable", f"{error}.", episode.data, [episode.number]))
                is_whole = False
                continue
            self._rows(catalog, episode, columns, stated[episode.number].get("tasks"))
            statistics.add(columns)
            for camera in catalog.cameras:
                self._frames(catalog, footage, episode, camera, columns.get("timestamp"))
        self._frame_rates(catalog)
        self._metadata(catalog, is_whole)
        statistics.compare(catalog, is_whole, self.note)

    def _rows(self, catalog: Catalog, episode: Placed, columns: Columns, listed_tasks: Any) -> None:
        def note(kind: str, message: str) -> None:
            self.note(Problem(kind, message, episode.data, [episode.number]))

        for key, column in columns.items():
            if column.dtype.kind == "f" and not np.isfinite(column).all():
                note("bad_values", f"{key} holds NaN or infinity.")
            feature = catalog.features.get(key, {})
            if column.dtype == object and str(feature.get("dtype")).startswith(("float", "int")):
                note("bad_values", f"{key} has empty values, or rows of different lengths.")
            elif column.ndim > 1 and list(column.shape[1:]) != (
                shape := feature.get("shape") or list(column.shape[1:])
            ):
                note("feature", f"{key} is declared with the shape {shape}, and has {list(column.shape[1:])}.")
        if (
            not (numbers := set(columns["task_index"].tolist()) if "task_index" in columns else set())
            <= catalog.tasks.keys()
        ):
            note("tasks", "Rows name a task_index that the tasks table lacks.")
        elif (
            isinstance(listed_tasks, list)
            and listed_tasks
            and not {catalog.tasks[each] for each in numbers} <= set(listed_tasks)
        ):
            note("tasks", "Rows name a task that is not among their episode's.")
        if "episode_index" in columns and (columns["episode_index"] != episode.number).any():
            note("index", "episode_index is not the episode's number.")
        if not np.array_equal(columns["frame_index"], np.arange(episode.length)):
            note("index", "frame_index does not count the episode's rows from 0.")
        if "index" in columns and (np.diff(columns["index"]) != 1).any():
            note("index", "index does not rise by 1 from row to row.")

    def _frames(self, catalog: Catalog, footage: Footage, episode: Placed, camera: str, timestamps: Any) -> None:
        def note(kind: str, message: str) -> None:
            self.note(Problem(kind, message, path, [episode.number]))

        path = episode.videos[camera][0]
        try:
            video: VideoIndex = footage.video(path)
        except DatasetError as error:
            return note("unreadable", f"{error}.")
        shape, size = catalog.features[camera].get("shape") or (), video.codec[2:]
        if len(shape) == 3 and not set(size) <= set(shape):
            note("feature", f"{camera} is declared with the shape {shape}, and {path} is {size[0]}x{size[1]}.")
        if len(video) > 1:
            self._rates.setdefault(path, (1 / float(np.median(np.diff(video.seconds[:100]))), []))[1].append(
                episode.number
            )
        if video.late_s > _LATE_FRAMES / catalog.fps:
            note("late_video", f"The first frame of {path} is shown at {video.late_s:.3g} s, and not at 0.")
        frames = footage.match(episode, camera, video, timestamps)
        if (frames < 0).any():
            note(IN_DOUBT, f"Some rows have no frame in {path}.")
        if len(frames := frames[frames >= 0]):
            if video.end_of(frames) > self._store.size(path):
                note("unreadable", f"{path} is cut off.")
            if (video.packet_of[frames] - video.start_of[frames]).mean() + 1 > _MOST_DECODED_FOR_A_FRAME:
                message = f"Keyframes of {camera} are far apart, so a random frame costs many decodes."
                note("slow_to_seek", message)
        return None

    def _frame_rates(self, catalog: Catalog) -> None:
        odd = {path: each for path, each in self._rates.items() if abs(each[0] / catalog.fps - 1) > _OTHER_RATE}
        fix = (
            None if len(odd) == len(self._rates) else f"Restore that video, or encode it again at {catalog.fps:g} fps."
        )
        for path, (rate, episodes) in odd.items():
            whose = f"{path} has" if fix else "the videos have"
            self.note(Problem("fps", f"fps is {catalog.fps:g}, and {whose} {rate:.3g}.", path, episodes, fix))

    def _metadata(self, catalog: Catalog, is_whole: bool) -> None:
        totals = {"total_tasks": len(catalog.tasks)}
        if is_whole:
            totals |= {
                "total_episodes": len(catalog.episodes),
                "total_frames": sum(each.length for each in catalog.episodes),
            }
        for name, true in totals.items():
            if (stated := catalog.metadata.info.get(name, true)) != true:
                self.note(Problem("totals", f"{name} is {stated}, but there are {true:,}.", INFO))
        if catalog.packed and list(catalog.tasks) != list(range(len(catalog.tasks))):
            self.note(Problem("task_order", "The tasks do not stand in the order of task_index.", "meta/tasks.parquet"))
        unnamed = self._store.files - catalog.named_files - {each.data for each in catalog.episodes}
        last = max(each.data for each in catalog.episodes) if catalog.packed else ""
        if stray := sorted(
            path for path in unnamed if re.fullmatch(r"data/[^/]*/[^/]*\.parquet", path) and path < last
        ):
            self.note(Problem("stray_rows", f"{_files(stray)} named by no episode.", stray[0]))
        if spare := sorted(path for path in unnamed - set(stray) if path.startswith(("data/", "videos/"))):
            self.note(Problem("unreferenced", f"{_files(spare)} named by no episode.", spare[0]))


def _files(paths: list[str]) -> str:
    return f"{paths[0]} is" if len(paths) == 1 else f"Each of {len(paths):,} files, such as {paths[0]}, is"


def problems_of(store: Store, progress: Callable[[str], None]) -> list[Problem]:
    """Errors first. Metadata that cannot be read ends the check."""
    check = _Check(store, progress)
    check.pointers()
    try:
        check.dataset()
    except DatasetError as error:
        kind = "missing" if isinstance(error, FileNotFoundError) else "unreadable"
        fix = "Download or restore it, and see that codebase_version in meta/info.json is the files' own."
        check.note(Problem(kind, f"{error}.", fix=fix if kind == "missing" else None))
    return check.found()
