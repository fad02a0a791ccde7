"""From a source's name to its catalog."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable

from dltui.datasets.errors import DatasetError, MissingFile
from dltui.datasets.lerobot.catalog import Catalog
from dltui.datasets.lerobot_names import INFO, hub_name, is_dataset_folder
from dltui.datasets.stores import LocalStore, Store
from dltui.model import units
from dltui.model.errors import UsageError

LARGE_DOWNLOAD_BYTES = 1 << 30


def open_store(source: str | os.PathLike[str]) -> Store:
    text = os.path.expanduser(source)
    name = hub_name(text) if isinstance(source, str) else None
    if name is None:
        if not is_dataset_folder(text):
            raise MissingFile(f"{text} is not a LeRobot dataset: {os.path.join(text, INFO)} is missing")
        return LocalStore(os.path.abspath(text))
    from dltui.datasets import hub

    try:
        return hub.HubStore(name)
    except DatasetError as error:
        if isinstance(error, hub.Unreachable) and (cached := hub.cached_copy(name)):
            return cached
        raise (
            error if text.startswith("hf://") else DatasetError(f"no such folder: {text}; on the Hub, {error}")
        ) from None


def _say(text: str) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(f"\r{text}\x1b[K", end="\r", file=sys.stderr)


def downloaded(catalog: Catalog, allowed: bool, progress: Callable[[str], None] = _say, ask: bool = True) -> Catalog:
    """The same catalog on a local copy of just the files that it needs."""
    if not catalog.store.remote:
        return catalog
    from dltui.datasets.hub import HubStore

    store, files = catalog.store, catalog.files()
    assert isinstance(store, HubStore)
    if not allowed and (size := store.bytes_to_download(files)) > LARGE_DOWNLOAD_BYTES:
        what = f"{store.name} needs a download of {units.size(size)}"
        if not (ask and sys.stdin and sys.stdin.isatty() and input(f"{what}. Go on? [y/N] ").lower().startswith("y")):
            raise UsageError(
                f"{what}; allow it with download=True, choose fewer episodes, or stream it", code="needs_download"
            )
    catalog.store = store.download(files, progress)
    return catalog


def open_catalog(source: str | os.PathLike[str] | Catalog, episodes: Iterable[int] | None) -> Catalog:
    return source if isinstance(source, Catalog) else Catalog(open_store(source), episodes)
