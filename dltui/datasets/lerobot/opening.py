"""From a source's name to its catalog."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from dltui.datasets.errors import DatasetError, MissingFile
from dltui.datasets.lerobot.catalog import Catalog
from dltui.datasets.lerobot.metadata import Metadata
from dltui.datasets.lerobot.problems import Refuses
from dltui.datasets.lerobot_names import INFO, HubName, hub_name, is_dataset_folder
from dltui.datasets.notices import show_progress
from dltui.datasets.stores import LocalStore, Store
from dltui.model import units
from dltui.model.errors import UsageError

LARGE_DOWNLOAD_BYTES = 1 << 30
EpisodeFilter = Callable[[dict[str, Any]], bool]


def open_store(
    source: str | os.PathLike[str], episodes: list[int] | None = None, prefers_a_copy: bool = False
) -> Store:
    text = os.path.expanduser(source)
    name = hub_name(text) if isinstance(source, str) else None
    if name is None:
        if not is_dataset_folder(text):
            raise MissingFile(f"{text} is not a LeRobot dataset: {os.path.join(text, INFO)} is missing")
        return LocalStore(os.path.abspath(text))
    from dltui.datasets.lerobot.hub_opening import open_on_hub

    try:
        return open_on_hub(name, episodes, prefers_a_copy)
    except DatasetError as error:
        if text.startswith("hf://"):
            raise
        raise DatasetError(f"no such folder: {text}; on the Hub, {error}") from None


def downloaded(
    catalog: Catalog, allowed: bool, progress: Callable[[str], None] = show_progress, ask: bool = True
) -> Catalog:
    """The same catalog on a local copy of just the files that it needs."""
    if not catalog.store.remote:
        return catalog
    from dltui.datasets.hub import HubStore

    store, files = catalog.store, catalog.files()
    assert isinstance(store, HubStore)
    if not allowed and (size := store.bytes_to_download(files)) > LARGE_DOWNLOAD_BYTES:
        what = f"{store.name} needs a download of {units.size(size)}"
        if not (ask and sys.stdin and sys.stdin.isatty() and input(f"{what}. Go on? [y/N] ").lower().startswith("y")):
            raise UsageError.needs_download(what, "allow it with download=True, choose fewer episodes, or stream it")
    catalog.store = store.download(files, progress)
    return catalog


def _lerobots_copies(name: HubName) -> Iterator[LocalStore]:
    """What lerobot has recorded under that name, and what it has downloaded."""
    from huggingface_hub import constants

    from dltui.datasets.hub import cached_copy

    home = os.path.expanduser(os.environ.get("HF_LEROBOT_HOME") or os.path.join(constants.HF_HOME, "lerobot"))
    if name.revision is None and is_dataset_folder(folder := os.path.join(home, name.repo_id)):
        yield LocalStore(folder)
    if copy := cached_copy(name, os.path.join(home, "hub")):
        yield copy


def _has_its_videos(copy: LocalStore) -> bool:
    """lerobot may have fetched only a part."""
    with contextlib.suppress(MissingFile):
        return any(path.startswith("videos/") for path in copy.files) or not Metadata(copy).cameras
    return False


def store_in_use(source: str) -> Store:
    """What lerobot would train on: its own copy if it has one."""
    name = hub_name(source)
    return next(filter(_has_its_videos, _lerobots_copies(name) if name else ()), None) or open_store(source)


def _catalog(
    store: Store,
    episodes: list[int] | None,
    keeps: EpisodeFilter | None,
    skip_missing: bool,
    refuses: Refuses,
    exclude_cameras: Collection[str],
) -> Catalog:
    if keeps is not None:
        rows = Metadata(store).episode_rows()
        episodes = [number for number in episodes or rows if number not in rows or keeps(rows[number])]
        if not episodes:
            raise UsageError("episode_filter keeps no episode")
    return Catalog(store, episodes, skip_missing, refuses, exclude_cameras=exclude_cameras)


def open_catalog(
    source: str | os.PathLike[str] | Catalog,
    episodes: Iterable[int] | None,
    *,
    episode_filter: EpisodeFilter | None = None,
    revision: str | None = None,
    refuses: Refuses = Refuses.NOTHING,
    exclude_cameras: Collection[str] = (),
    skip_missing: bool = False,
    prefers_a_copy: bool = True,
) -> Catalog:
    if isinstance(source, Catalog):
        return source
    numbers = None if episodes is None else list(episodes)
    name = hub_name(source) if isinstance(source, str) else None
    if name and revision:
        name = name._replace(revision=revision)
        source = str(name)
    lack = None
    if name and prefers_a_copy:
        for copy in filter(_has_its_videos, _lerobots_copies(name)):
            try:
                catalog = _catalog(copy, numbers, episode_filter, False, refuses, exclude_cameras)
            except MissingFile as error:  # The Hub may have what this copy lacks.
                lack = lack or error
                continue
            catalog.repo_id = name.repo_id
            return catalog
    try:
        store = open_store(source, numbers, prefers_a_copy)
    except DatasetError as error:
        if lack is None:
            raise
        raise MissingFile(f"{lack} No other copy was found: {error}") from None
    return _catalog(store, numbers, episode_filter, skip_missing, refuses, exclude_cameras)
