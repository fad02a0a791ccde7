"""Sources that stand for other paths: a dataset in the Hub's cache, and names with braces."""

from __future__ import annotations

import itertools
import os

from dltui.datasets.folders import first_few, is_junk
from dltui.model.errors import UsageError

_MOST_NAMES = 1_000_000


def snapshot_in(folder: str) -> str:
    """For a repository's folder in the Hub's cache, the snapshot that `refs/main` names. Any other is itself."""
    snapshots = os.path.join(folder, "snapshots")
    if not (os.path.basename(folder).startswith("datasets--") and os.path.isdir(snapshots)):
        return folder
    present = sorted(name for name in os.listdir(snapshots) if not is_junk(name))
    if os.path.isfile(ref := os.path.join(folder, "refs", "main")):
        with open(ref, "rb") as file:
            if (main := os.fsdecode(file.read(256).strip())) in present:
                return os.path.join(snapshots, main)
    if len(present) == 1:
        return os.path.join(snapshots, present[0])
    if not present:
        raise UsageError(f"{folder} holds no snapshot; download the dataset again")
    choices = first_few([os.path.join(snapshots, name) for name in present])
    raise UsageError(f"refs/main names none of the snapshots; name one as the source: {choices}")


def expanded(source: str) -> list[str]:
    """The paths that `shard-{000..009}.tar` stands for. Empty unless it has braces and one of them is a file."""
    if "{" not in source or os.path.exists(source):
        return []
    from braceexpand import braceexpand

    try:
        paths = list(itertools.islice(braceexpand(source), _MOST_NAMES + 1))
    except ValueError:  # its braces are unbalanced
        return []
    if len(paths) > _MOST_NAMES:
        raise UsageError(f"{source} stands for more than {_MOST_NAMES:,} files")
    if not any(map(os.path.isfile, paths)):
        return []
    return paths
