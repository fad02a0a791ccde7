"""The files that a built-in kind reads."""

from __future__ import annotations

import codecs
import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from dltui.datasets.choosing import Chosen, Wishes, choose
from dltui.datasets.detection import contents_of
from dltui.datasets.file_words import in_words
from dltui.datasets.folders import first_few
from dltui.datasets.listing import keep, list_files
from dltui.datasets.one_table import of_one_table
from dltui.datasets.places import expanded
from dltui.datasets.splits import by_split, shared_folder, split_in_words
from dltui.workloads import Context, Kind, UsageError

ColumnsOf = Callable[[Chosen], set[str]]
_WORTH_KEEPING = 20_000
_MOST_NAMED = 3


def encoding_of(knobs: Mapping[str, Any]) -> str:
    """Its usual name, so that `UTF8` is read in place as `utf-8` is."""
    try:
        "".encode(knobs["text_encoding"])
    except (LookupError, ValueError):
        raise UsageError(
            f"unknown encoding '{knobs['text_encoding']}'; give one of Python's, such as cp1252, utf-16 or cp932"
        ) from None
    return codecs.lookup(knobs["text_encoding"]).name


def _wishes(knobs: Mapping[str, Any]) -> Wishes:
    wishes = Wishes(**{each.name: knobs[each.name] for each in fields(Wishes) if each.name in knobs})
    return replace(wishes, text_encoding=encoding_of(vars(wishes)))


def _kept_path(context: Context, about: object) -> Path | None:
    return context.cache and context.cache / f"choice-{hashlib.sha256(repr(about).encode()).hexdigest()[:16]}"


def kept(context: Context, paths: Sequence[str], question: object, work_out: Callable[[], Any]) -> Any:
    """An answer in JSON that takes a pass over these files, and holds for later trials unless they change."""
    stamps = [(path, os.path.getsize(path), os.path.getmtime(path)) for path in paths if os.path.isfile(path)]
    file = _kept_path(context, (stamps, question))
    if file and file.exists():
        return json.loads(file.read_bytes())
    answer = work_out()
    if file:
        keep(file, json.dumps(answer).encode())
    return answer


def _named(context: Context, kind: Kind, paths: list[str]) -> Chosen:
    """Files that the user has named are all read."""
    if absent := [path for path in paths if not os.path.isfile(path)]:
        raise UsageError(f"{len(absent):,} of the {len(paths):,} files are absent: {first_few(absent)}")
    root = shared_folder(paths)
    context.describe(passed_over=[])
    names = [path[len(root) :] for path in paths]
    splits = by_split(names, may_be_classes=False)
    split = next(iter(splits)) if len(splits) == 1 else ""
    return Chosen(os.path.dirname(root), names, contents_of(context.source).leading_format(kind.formats).name, split)


def _files_in(chosen: Chosen) -> list[str]:
    return [name for names in chosen.roles.values() for name in names] or chosen.names


def _where(chosen: Chosen) -> list[str]:
    phrases, names = [], _files_in(chosen)
    if os.path.basename(os.path.dirname(chosen.root)) == "snapshots":
        phrases.append(f"snapshot {os.path.basename(chosen.root)[:8]}")
    if chosen.split_by:
        phrases.append(f"{split_in_words(chosen.split)} by {first_few(chosen.split_by, 2)}")
    elif chosen.split and len(names) > _MOST_NAMED:
        phrases.append(split_in_words(chosen.split))
    if len(names) <= _MOST_NAMED:
        phrases.append(", ".join(names))
    elif folder := shared_folder(names):
        phrases.append(folder)
    return phrases + chosen.remarks


def _choice(context: Context, kind: Kind, columns_of: ColumnsOf | None) -> tuple[Chosen, list[str]]:
    """The files to read, and what is passed over, in words."""
    every = list_files(context.source, context.cache, context.progress)
    found = choose(context.source, every, kind.name, kind.formats, _wishes(context.knobs))
    chosen = found
    if columns_of:
        chosen = of_one_table(found, lambda name: columns_of(replace(found, names=[name])))
    read = {*_files_in(chosen), *chosen.masks.values(), *chosen.split_by}
    left = [name for name in every if name not in read]
    if not left:
        return chosen, []
    return chosen, [in_words(left, list(read))]


def _kept_choice(context: Context, kind: Kind, columns_of: ColumnsOf | None) -> tuple[Chosen, list[str]]:
    """Choosing among a million files takes seconds, which a change of other settings need not repeat."""
    file = _kept_path(context, (context.source, kind.name, _wishes(context.knobs)))
    if file and file.exists():
        stored, passed_over = json.loads(file.read_bytes())
        return Chosen(**stored), passed_over
    chosen, passed_over = _choice(context, kind, columns_of)
    if file and len(chosen.names) >= _WORTH_KEEPING:
        keep(file, json.dumps([vars(chosen), passed_over]).encode())
    return chosen, passed_over


def files_of(context: Context, kind: Kind, columns_of: ColumnsOf | None = None) -> Chosen:
    """`columns_of` gives those of one file, where a folder may hold several tables."""
    if not os.path.isdir(context.source):
        return _named(context, kind, expanded(context.source) or [context.source])
    chosen, passed_over = _kept_choice(context, kind, columns_of)
    context.describe(read=_where(chosen), passed_over=passed_over)
    for warning in chosen.warnings:
        context.warn(warning)
    return chosen
