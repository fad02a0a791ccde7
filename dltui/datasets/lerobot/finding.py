"""Finding an episode's files where the metadata names them wrongly, if only one answer fits."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from dltui.datasets.errors import DatasetError
from dltui.datasets.folders import VIDEO_SUFFIXES, suffix_of
from dltui.datasets.lerobot.metadata import Episode
from dltui.datasets.lerobot.problems import Listener, Problem, episodes_in_words
from dltui.datasets.stores import Store
from dltui.datasets.video.mp4 import index_video


def _videos(store: Store) -> list[str]:
    return sorted(path for path in store.files if suffix_of(path) in VIDEO_SUFFIXES)


def _camera_folder(path: str) -> str:
    names = [name for name in path.split("/")[:-1] if name != "videos" and not name.startswith("chunk")]
    if not names:
        return ""
    return names[-1]


def camera_folders(store: Store, cameras: Sequence[str]) -> dict[str, str]:
    """For cameras without a folder of their name: the one that is named alike, or the only one left."""
    videos = _videos(store)
    found = {name for path in videos for name in path.split("/")}
    lost = [key for key in cameras if key not in found]
    spare = {_camera_folder(path) for path in videos if not set(cameras) & set(path.split("/"))} - {""}
    if len(lost) == len(spare) == 1:
        return {lost[0]: spare.pop()}
    alike = {key: [each for each in spare if each.rpartition(".")[2] == key.rpartition(".")[2]] for key in lost}
    uses = Counter(each for folders in alike.values() for each in folders)
    return {key: folders[0] for key, folders in alike.items() if len(folders) == 1 == uses[folders[0]]}


def mend_camera_folders(store: Store, cameras: Sequence[str], episodes: Sequence[Episode], note: Listener) -> None:
    lost = [key for key in cameras if not any(each.videos.get(key, ("",))[0] in store.files for each in episodes)]
    for key, folder in camera_folders(store, cameras).items() if lost else ():
        if key in lost:
            note(Problem("camera", f"The camera {key} has no folder; its videos were found in {folder}."))
            for episode in (each for each in episodes if key in each.videos):
                path, start, end = episode.videos[key]
                episode.videos[key] = path.replace(key, folder), start, end


def mend_v2_paths(store: Store, episodes: Sequence[Episode], note: Listener) -> None:
    """A v2 file is named after its episode, so it can be found even where the template is wrong."""
    by_name = defaultdict(list)
    for path in store.files:
        by_name[os.path.basename(path)].append(path)

    def found(path: str, folder: str, number: int) -> str:
        if path in store.files:
            return path
        alike = [each for each in by_name.get(os.path.basename(path), ()) if folder in each.split("/")]
        if len(alike) != 1:
            return path
        message = f"The path templates do not match the folders: {path} was found as {alike[0]}."
        note(Problem("templates", message, "meta/info.json", [number]))
        return alike[0]

    for episode in episodes:
        episode.data = found(episode.data, "data", episode.number)
        for key, (path, start, end) in episode.videos.items():
            episode.videos[key] = found(path, key if key in path else _camera_folder(path), episode.number), start, end


def _look_sound(places: Sequence[tuple[str, float, float]], files: Sequence[str], period: float) -> bool:
    follow = all(a[0] < b[0] or (a[0] == b[0] and a[2] <= b[1] + period / 2) for a, b in pairwise(places))
    return follow and set(files) <= {path for path, *_ in places}


def mend_video_pointers(
    store: Store, key: str, episodes: Sequence[Episode], rows: Mapping[int, int], fps: float, most: int, note: Listener
) -> None:
    """In v3 the episodes fill a camera's files in order. If their rows add up to each file's frames, that is proof."""
    filmed = [each for each in episodes if key in each.videos]
    places = [each.videos[key] for each in filmed]
    folders = set(map(_camera_folder, {path for path, *_ in places}))
    files = [path for path in _videos(store) if _camera_folder(path) in folders]
    if not 0 < len(files) <= most or _look_sound(places, files, 1 / fps):
        return
    try:
        frames = {path: len(index_video(store, path)) for path in files}
    except DatasetError:  # it is named when it is read
        return
    expected = Counter[str]()
    for episode in filmed:
        expected[episode.videos[key][0]] += rows[episode.number]
    firsts = list(accumulate((rows[each.number] for each in filmed), initial=0))
    borders = list(accumulate(frames.values(), initial=0))
    if all(frames.get(path) == count for path, count in expected.items()):
        return
    if borders[-1] != firsts[-1] or not set(borders) <= set(firsts):
        return
    at, moved = 0, []
    for episode, (first, end) in zip(filmed, pairwise(firsts), strict=True):
        while end > borders[at + 1]:
            at += 1
        start_s = (first - borders[at]) / fps
        end_s = (end - borders[at]) / fps
        stated_path, stated_start_s, _ = episode.videos[key]
        if stated_path != files[at] or not abs(stated_start_s - start_s) < 0.5 / fps:
            moved.append(episode.number)
        episode.videos[key] = files[at], start_s, end_s
    message = f"The pointers of {episodes_in_words(moved)} contradict the videos of {key}; the files were followed."
    note(Problem("video_pointers", message, "meta/episodes", moved))
