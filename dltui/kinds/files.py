"""The files that a built-in kind reads."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from dltui.datasets.choosing import Chosen, choose, in_words, of_one_table
from dltui.datasets.detection import contents_of
from dltui.datasets.folders import first_few
from dltui.datasets.listing import list_files
from dltui.datasets.places import expanded
from dltui.datasets.splits import TRAINING, shared_folder
from dltui.workloads import Context, UsageError


def _named(context: Context, kind: str, paths: list[str]) -> Chosen:
    """Files that the user has named are all read."""
    if absent := [path for path in paths if not os.path.isfile(path)]:
        raise UsageError(f"{len(absent):,} of the {len(paths):,} files are absent: {first_few(absent)}")
    root = shared_folder(paths)
    context.describe(passed_over=[])
    names = [path[len(root) :] for path in paths]
    return Chosen(os.path.dirname(root), names, contents_of(context.source).format_of(kind))


def _where(chosen: Chosen) -> list[str]:
    phrases = []
    if os.path.basename(os.path.dirname(chosen.root)) == "snapshots":
        phrases.append(f"snapshot {os.path.basename(chosen.root)[:8]}")
    if len(chosen.names) <= 3:
        return [*phrases, ", ".join(chosen.names)]
    if chosen.split:
        phrases.append(f"{'training' if chosen.split == TRAINING else chosen.split} split")
    if folder := shared_folder(chosen.names):
        phrases.append(folder)
    return phrases


def files_of(context: Context, kind: str, columns_of: Callable[[Chosen], set[str]] | None = None) -> Chosen:
    """`columns_of` gives those of one file, where a folder may hold several tables."""
    source, knobs = context.source, context.knobs
    if not os.path.isdir(source):
        return _named(context, kind, expanded(source) or [source])
    every = list_files(source, context.cache, context.progress)
    found = choose(source, every, kind, knobs["files"], knobs["split"], knobs.get("masks", "none"))
    chosen = found
    if columns_of:
        chosen = of_one_table(found, lambda name: columns_of(replace(found, names=[name])))
    read = {*chosen.names, *chosen.masks.values()}
    left = [name for name in every if name not in read]
    context.describe(read=_where(chosen), passed_over=[in_words(left, list(read))] if left else [])
    return chosen
