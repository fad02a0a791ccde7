"""Choosing between the Hub and its cache, so that nobody waits for the Hub beside a copy that would do."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from huggingface_hub import constants

from dltui.datasets.errors import DatasetError
from dltui.datasets.hub import HubStore, Snapshot, cached_copy, remember_revision
from dltui.datasets.hub_commits import listing_of, resolve, stored_listing
from dltui.datasets.hub_requests import Unreachable, once, patiently
from dltui.datasets.lerobot.metadata import Metadata
from dltui.datasets.lerobot_names import HubName
from dltui.datasets.notices import warn
from dltui.datasets.stores import Store

_STATISTICS = {"meta/stats.json", "meta/episodes_stats.jsonl"}


def _has_what_its_metadata_names(copy: Snapshot, wanted: Collection[int] | None) -> bool:
    try:
        metadata = Metadata(copy)
        metadata.tasks()
        episodes = metadata.episodes()
    except DatasetError:
        return False
    if len(episodes) != metadata.info.get("total_episodes") or not _STATISTICS & copy.files:
        return False
    numbers = set(wanted or ())
    needed = set()
    for episode in episodes:
        if wanted is None or episode.number in numbers:
            needed.add(episode.data)
            needed.update(path for path, *_ in episode.videos.values())
    return needed <= copy.files


def _is_complete(copy: Snapshot, wanted: Collection[int] | None = None) -> bool:
    """A copy that another program has downloaded comes without a listing, so there the metadata decides."""
    listing = stored_listing(copy.repo_id, copy.sha)
    if listing and listing.keys() <= copy.files:
        return True
    if listing and any(path.startswith("meta/") for path in listing.keys() - copy.files):
        return False
    return _has_what_its_metadata_names(copy, wanted)


def _open_current_commit(name: HubName, prefers_a_copy: bool, ask: Callable[[str, Callable[[], Any]], Any]) -> Store:
    """`ask` makes each request, either `once` or `patiently`."""
    commit = ask(str(name), lambda: resolve(name))
    if prefers_a_copy and (copy := cached_copy(name._replace(revision=commit.sha))) and _is_complete(copy):
        remember_revision(commit)
        return copy
    return HubStore(commit, ask(str(name), lambda: listing_of(commit)), prefers_a_copy)


def _fall_back_on(copy: Snapshot, error: Unreachable) -> Snapshot:
    if not constants.HF_HUB_OFFLINE:
        warn(f"Reading the cached copy of commit {copy.sha[:7]}: {error}")
    return copy


def open_on_hub(name: HubName, episodes: Collection[int] | None, prefers_a_copy: bool) -> Store:
    """With `prefers_a_copy`, files are read from the cache even while the Hub answers."""
    try:
        return _open_current_commit(name, prefers_a_copy, once)
    except Unreachable as error:
        copy = cached_copy(name)
        if copy and _is_complete(copy, episodes):
            return _fall_back_on(copy, error)
    try:
        return _open_current_commit(name, prefers_a_copy, patiently)
    except Unreachable as error:
        if copy is None:
            raise
        return _fall_back_on(copy, error)  # What it lacks is named as it is opened.
