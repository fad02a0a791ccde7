"""Which table is meant, where a folder holds several."""

from __future__ import annotations

import fnmatch
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from dltui.datasets.choosing import Chosen, bytes_of
from dltui.datasets.folders import first_few
from dltui.datasets.splits import TRAINING, mark_of, shared_folder
from dltui.model.errors import UsageError

_MOST_COMPARED = 64
_ALIKE = 0.7
_CLEARLY_LARGER = 4
"""A table or a set of arrays with so many times the bytes of any other is the one that is meant."""


@dataclass
class _Sorted:
    tables: list[list[str]] = field(default_factory=list)
    """The files of each, the largest table first."""
    broken: list[str] = field(default_factory=list)
    """They gave no row, and are named as failures when they are read."""
    refused: list[str] = field(default_factory=list)


def _glob_of(names: Sequence[str], others: Sequence[str]) -> str:
    """A value of the knob `files` that gives these names and none of the others."""
    glob = os.path.commonprefix(list(names)) + "*"
    if len(names) > 1 and not fnmatch.filter(others, glob):
        return glob
    return "+".join(names)


def is_clearly_larger(amount: float, other: float) -> bool:
    return amount >= _CLEARLY_LARGER * other


def _series(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _by_columns(root: str, series: Sequence[list[str]], columns_of: Callable[[str], set[str]]) -> _Sorted:
    """Files are of one table if their columns are alike."""
    found = _Sorted()
    tables: list[tuple[set[str], list[str]]] = []
    for names in series:
        try:
            own = columns_of(names[0])
        except UsageError:
            found.refused += names
            continue
        alike = (kept for columns, kept in tables if len(own & columns) >= _ALIKE * len(own | columns))
        if not own:
            found.broken += names
        elif (table := next(alike, None)) is None:
            tables.append((own, list(names)))
        else:
            table += names
    found.tables = sorted((names for _, names in tables), key=lambda names: -bytes_of(root, names))
    return found


def _are_side_files(root: str, refused: Sequence[str], readable: Sequence[str]) -> bool:
    """Whether they are small, and no numbered parts of a table."""
    are_parts = not set(map(_series, readable)).isdisjoint(map(_series, refused))
    return not are_parts and is_clearly_larger(bytes_of(root, readable), bytes_of(root, refused))


def _plainly_training(tables: Sequence[list[str]], every: Sequence[str]) -> list[str] | None:
    """The only table that is called just `train`, if it lies at the top."""
    plain = [names for names in tables if mark_of(os.path.basename(names[0])) == (TRAINING, "", False)]
    if len(plain) == 1 and os.path.dirname(plain[0][0]) + "/" in ("/", shared_folder(every)):
        return plain[0]
    return None


def _is_first_meant(root: str, tables: Sequence[list[str]]) -> bool:
    """By its size. Tables that each have splits and a folder are configurations, of which any may be meant."""
    have_splits = all(mark_of(os.path.basename(names[0])) for names in tables)
    if have_splits and len({os.path.dirname(names[0]) for names in tables}) > 1:
        return False
    return is_clearly_larger(bytes_of(root, tables[0]), bytes_of(root, tables[1]))


def of_one_table(chosen: Chosen, columns_of: Callable[[str], set[str]]) -> Chosen:
    series: dict[str, list[str]] = {}
    for name in chosen.names:  # Of many files, one stands for all that differ from it only in their numbers.
        series.setdefault(name if len(chosen.names) <= _MOST_COMPARED else _series(name), []).append(name)
    if not 1 < len(series) <= _MOST_COMPARED:
        return chosen
    found = _by_columns(chosen.root, list(series.values()), columns_of)
    readable = [name for names in found.tables for name in names]
    if found.refused and not _are_side_files(chosen.root, found.refused, readable):
        return chosen  # They may be the data, and their reader says what is wrong.
    every = sorted(readable + found.broken)
    if len(found.tables) < 2:
        return replace(chosen, names=every)
    if training := _plainly_training(found.tables, every):
        return replace(chosen, names=sorted(training))
    if _is_first_meant(chosen.root, found.tables):
        return replace(chosen, names=sorted(found.tables[0] + found.broken))
    globs = [_glob_of(names, sorted(set(every) - set(names))) for names in found.tables]
    options = first_few([f"--set {shlex.quote(f'files={glob}')}" for glob in globs], 8)
    raise UsageError(f"{chosen.root} holds {len(globs)} tables with different columns; choose one: {options}")
