"""The files that a built-in kind reads."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import replace

from dltui.datasets.choosing import Chosen, choose, in_words, of_one_table
from dltui.datasets.detection import contents_of
from dltui.datasets.folders import first_few
from dltui.datasets.listing import keep, list_files
from dltui.datasets.places import expanded
from dltui.datasets.splits import TRAINING, shared_folder
from dltui.workloads import Context, UsageError

ColumnsOf = Callable[[Chosen], set[str]]
_CHOOSING_KNOBS = ("files", "split", "masks")
_WORTH_KEEPING = 20_000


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


def _choice(context: Context, kind: str, columns_of: ColumnsOf | None) -> tuple[Chosen, list[str]]:
    """The files to read, and what is passed over, in words."""
    source, knobs = context.source, context.knobs
    every = list_files(source, context.cache, context.progress)
    found = choose(source, every, kind, knobs["files"], knobs["split"], knobs.get("masks", "none"))
    chosen = found
    if columns_of:
        chosen = of_one_table(found, lambda name: columns_of(replace(found, names=[name])))
    read = {*chosen.names, *chosen.masks.values()}
    left = [name for name in every if name not in read]
    return chosen, [in_words(left, list(read))] if left else []


def _kept_choice(context: Context, kind: str, columns_of: ColumnsOf | None) -> tuple[Chosen, list[str]]:
    """Choosing among a million files takes seconds, which a change of other settings need not repeat."""
    key = repr((context.source, kind, [context.knobs.get(name) for name in _CHOOSING_KNOBS]))
    kept = context.cache and context.cache / f"choice-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    if kept and kept.exists():
        fields, passed_over = json.loads(kept.read_bytes())
        return Chosen(**fields), passed_over
    chosen, passed_over = _choice(context, kind, columns_of)
    if kept and len(chosen.names) >= _WORTH_KEEPING:
        keep(kept, json.dumps([vars(chosen), passed_over]).encode())
    return chosen, passed_over


def files_of(context: Context, kind: str, columns_of: ColumnsOf | None = None) -> Chosen:
    """`columns_of` gives those of one file, where a folder may hold several tables."""
    if not os.path.isdir(context.source):
        return _named(context, kind, expanded(context.source) or [context.source])
    chosen, passed_over = _kept_choice(context, kind, columns_of)
    context.describe(read=_where(chosen), passed_over=passed_over)
    return chosen
