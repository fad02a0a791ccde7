"""What of a large dataset is unpacked for each way of reading it.

The rows are unpacked if they do not fit a process's own caches, or if there are some thousands of episodes. A stream
unpacks only the numbers of a large local dataset with large row groups. Without room, it warns and reads a whole row
group for each stretch, as it always does on the Hub.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from dltui.datasets.disk_cache import CacheError, Progress
from dltui.datasets.lerobot.catalog import Catalog
from dltui.datasets.lerobot.metadata import parquet_file
from dltui.datasets.lerobot.rows import Rows
from dltui.datasets.lerobot.unpacked_indexes import UnpackedIndexes, unpacked_indexes
from dltui.datasets.lerobot.unpacked_rows import unpacked_rows
from dltui.datasets.notices import show_progress, warn

_MOST_STREAMED_GROUP_ROWS = 20_000
"""A stream decodes a whole row group for each stretch. Beyond this, that costs more than the stretch's samples do."""


class Unpacked(NamedTuple):
    rows: Callable[[], Rows]
    indexes: UnpackedIndexes | None = None


def for_random_access(catalog: Catalog, progress: Progress = show_progress) -> Unpacked:
    return Unpacked(unpacked_rows(catalog, progress, with_images=True), unpacked_indexes(catalog, progress))


def for_streaming(catalog: Catalog, progress: Progress = show_progress) -> Unpacked:
    """Unpack only the numbers, and only of a local dataset with large row groups. Without room, a stream goes on."""
    if not catalog.store.remote and _has_large_groups(catalog):
        try:
            return Unpacked(unpacked_rows(catalog, progress, with_images=False))
        except CacheError as error:
            warn(f"The stream will be slower: {error}")
    return Unpacked(functools.partial(Rows, catalog))


def _has_large_groups(catalog: Catalog) -> bool:
    if not catalog.packed:
        return False
    with parquet_file(catalog.store, catalog.episodes[0].data) as file:
        return file.metadata.num_rows > _MOST_STREAMED_GROUP_ROWS * file.metadata.num_row_groups
