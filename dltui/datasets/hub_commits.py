"""Which commit a name on the Hub means, and which files that commit has."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path
from typing import NamedTuple

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.errors import RevisionNotFoundError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import WeakFileLock

from dltui.datasets.errors import DatasetError
from dltui.datasets.folders import suffix_of
from dltui.datasets.hub_requests import OUTAGE_S
from dltui.datasets.lerobot_names import HubName
from dltui.datasets.stores import DATASET_SUFFIXES

Listing = dict[str, int]
"""The size of each file, by its path."""


class Commit(NamedTuple):
    name: HubName
    revision: str
    sha: str


def revisions_of(name: HubName) -> list[str]:
    """What a name may mean, in order. As in lerobot, the format's tag comes first."""
    if name.revision:
        return [name.revision]
    return ["v3.0", "v2.1", "v2.0", "main"]


def _refuse_an_old_client() -> None:
    """`--python` brings any release, and with 1.0 forked workers share a socket and get each other's bytes."""
    if tuple(map(int, hub.__version__.split(".")[:2])) < (1, 1):
        raise DatasetError(
            f"reading from the Hub needs huggingface_hub 1.1 or newer; this Python has {hub.__version__}"
        )


def resolve(name: HubName) -> Commit:
    """Asks for each revision in turn, since the client's list of refs has no timeout and costs a further request."""
    _refuse_an_old_client()
    api = hub.HfApi()

    def commit_of(revision: str) -> Commit:
        timeout_s = constants.HF_HUB_ETAG_TIMEOUT
        sha = api.dataset_info(name.repo_id, revision=revision, expand=["sha"], timeout=timeout_s).sha
        if not re.fullmatch(r"[0-9a-f]{40}", sha):
            raise ValueError(sha)
        return Commit(name, revision, sha)

    *preferred, last = revisions_of(name)
    for revision in preferred:
        with contextlib.suppress(RevisionNotFoundError):
            return commit_of(revision)
    return commit_of(last)


def _listing_file(repo_id: str, sha: str) -> Path:
    folder = hub.cached_assets_path("dltui", repo_id, "listings", assets_dir=constants.HF_ASSETS_CACHE)
    return Path(folder, f"{sha}.json")


def stored_listing(repo_id: str, sha: str) -> Listing | None:
    """None if there is none, or only a part, which is no valid JSON."""
    try:
        return dict(json.loads(_listing_file(repo_id, sha).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _fetch_listing(repo_id: str, sha: str) -> Listing:
    listing = {}
    for entry in hub.HfApi().list_repo_tree(repo_id, recursive=True, revision=sha, repo_type="dataset"):
        is_inside = not re.search(r"^/|(^|/)\.\.(/|$)", entry.path)
        if isinstance(entry, RepoFile) and is_inside and suffix_of(entry.path) in DATASET_SUFFIXES:
            listing[entry.path] = int(entry.size)
    return listing


def listing_of(commit: Commit) -> Listing:
    """A commit never changes, so one process lists it for all that share the cache, now or later."""
    repo_id, sha = commit.name.repo_id, commit.sha
    if listing := stored_listing(repo_id, sha):
        return listing
    # A stream needs no disk, so it goes on where the cache is full or read-only.
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, ValueError):
            held.enter_context(WeakFileLock(_listing_file(repo_id, sha).with_suffix(".lock"), timeout=OUTAGE_S))
        if listing := stored_listing(repo_id, sha):
            return listing
        listing = _fetch_listing(repo_id, sha)
        with contextlib.suppress(OSError, ValueError):
            _listing_file(repo_id, sha).write_bytes(json.dumps(listing).encode())
        return listing
